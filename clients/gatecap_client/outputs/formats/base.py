"""The two kinds of format: all photos in one file, or a file beside each photo."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from gatecap import Caption
from gatecap_client.results import Photo, Result

Contents = Callable[[], Iterator[bytes]]


class Format(ABC):
    """What is rendered is kept in the job's state, so changing it needs a new state version."""

    appends = True  # whether the file is just its header and each result's content in turn
    header = b""
    file_mark = b""  # starts a file, but not a pipe
    needs_photos = False  # whether the file is broken by a photo that is gone
    thumbnail_side: int | None = None

    @abstractmethod
    def render(self, result: Result) -> bytes:
        """One result's content, which is empty if the format has no place for it."""

    def rank(self, result: Result) -> float:
        """Lower comes first. Only a format that does not append can reorder."""
        return 0

    def objection(self, photo: Photo) -> str | None:
        """Why this format cannot list the photo."""
        return None

    def document(self, contents: Contents) -> Iterator[bytes]:
        """The whole file. Each call of `contents` goes through the results afresh."""
        yield self.header
        yield from contents()


class SidecarError(Exception):
    """One photo's sidecar cannot be written. Other photos are unaffected."""


class SidecarFormat(ABC):
    """`existing` is the sidecar as it stands. `ours` is what was rendered for it so far."""

    suffix: str

    def __init__(self, *, keep_suffix: bool = False) -> None:
        self._keep_suffix = keep_suffix

    def names(self, photo: Path) -> list[Path]:
        """Where the sidecar may go, best first."""
        long = photo.with_name(photo.name + self.suffix)
        return [long] if self._keep_suffix else [photo.with_suffix(self.suffix), long]

    @abstractmethod
    def render(
        self, caption: Caption, photo: Path, existing: bytes | None, ours: Sequence[bytes]
    ) -> bytes:
        """What gatecap has to add to the sidecar."""

    @abstractmethod
    def must_keep(self, existing: bytes, ours: Sequence[bytes]) -> bool:
        """Whether there is no room for a caption without replacing somebody's work."""

    def remark(self, existing: bytes | None, ours: Sequence[bytes]) -> str | None:
        """What the user should know about a merge into this sidecar."""
        return None

    @abstractmethod
    def merge(
        self, content: bytes, existing: bytes | None, ours: Sequence[bytes], *, overwrite: bool
    ) -> bytes | None:
        """The new sidecar, or None if there need not be one."""
