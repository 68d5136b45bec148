"""The two kinds of format: all photos in one file, or a file beside each photo."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from gatecap import Caption
from gatecap_client.escaping import json_line
from gatecap_client.results import Photo, Result

Contents = Callable[[], Iterator[bytes]]
Row = dict[str, Any]

NAME, SENTENCE, REVIEW_STATE, TAG = "file_name", "sentence", "review_state", "gatecap_id"
# A keyword has no score beside it, so it must be nearly always right, or in the caption too.
_KEYWORD_SCORE, _NAMED_KEYWORD_SCORE = 0.9, 0.7
_LONGEST_NAME = 255  # bytes


def keywords_of(caption: Caption) -> list[str]:
    named = {word.box for word in caption.words if word.box}  # a plural has its object's box
    return [
        found.label
        for found in caption.objects
        if found.score >= (_NAMED_KEYWORD_SCORE if found.box in named else _KEYWORD_SCORE)
    ]


class Format(ABC):
    appends = True  # whether the file is just its header and each result's content in turn
    file_mark = b""  # starts a file, but not a pipe
    thumbnail_side: int | None = None
    has_sentence = False  # whether it holds the sentence, or only the plain text

    @property
    def header(self) -> bytes:
        return b""

    @abstractmethod
    def render(self, result: Result) -> bytes:
        """One result's content, which is empty if the format has no place for it."""

    def rank(self, result: Result) -> float:
        """A result's place, lowest first. Only a format that does not append can reorder."""
        return 0

    def objection(self, photo: Photo) -> str | None:
        """Why this format cannot list the photo."""
        return None

    def remark(self, photo: Photo) -> str | None:
        """What the user should know about listing the photo."""
        return None

    def document(self, contents: Contents) -> Iterator[bytes]:
        """The whole file. Each call of `contents` goes through the results afresh."""
        yield self.header
        yield from contents()


class RowError(Exception):
    """Why a file cannot be read back."""


class RowFormat(Format):
    """A format that can be read back. The job's state keeps each row as a line of JSON."""

    name_key, text_key, review_key = NAME, "text", REVIEW_STATE
    tag_key = ""  # the cell by which a row is recognised, if the format has room for one
    other_keys: Sequence[str] = ()  # of the cells that gatecap writes beside the name and the text
    text_is_sentence = False
    lists_failures = False
    needs_photos = False  # whether the file is broken by a photo that is gone
    layout: Any = None  # what the rows do not say of a file that was read, as JSON

    def row(self, result: Result) -> Row:
        text = {self.text_key: result.caption.text} if result.caption else {}
        return {NAME: result.photo.name, **text}

    def encode(self, content: bytes, tag: str = "") -> bytes:
        """A row as the file has it, from its JSON."""
        if tag and self.tag_key:
            return content.removesuffix(b"}\n") + f', "{self.tag_key}": "{tag}"}}\n'.encode()
        return content

    def render(self, result: Result) -> bytes:
        rejected = result.review and result.review.state == "rejected"
        has_place = self.lists_failures or (result.caption and not rejected)
        return self.encode(json_line(self.row(result))) if has_place else b""

    def make_room_for(self, row: Row) -> bool:
        """Whether the layout had to change."""
        return False

    def without_review_column(self) -> Any:
        """The layout as it was before it gained a column for reviews, or None if it gained none."""
        return None

    @abstractmethod
    def read(self, data: bytes) -> Iterator[Row]:
        """Give a file's rows and take on its layout, or raise RowError."""

    def as_before(self, row: Row, stored: Row) -> Row:
        """The row that was read, without the differences that come only from reading it."""
        return row

    def name(self, row: Row) -> str:
        """The name of the row's photo, or empty if it has none."""
        return name if isinstance(name := row.get(self.name_key), str) and name.strip() else ""

    def text(self, row: Row) -> str | None:
        """The caption as the row spells it. None if the row has no place for one."""
        return str(row[self.text_key] or "").strip() if self.text_key in row else None

    def plain(self, text: str) -> str:
        """The text without what the format adds to a caption."""
        return " ".join(text.split())

    def caption(self, row: Row) -> Caption | None:
        """As much of the model's record as the row has."""
        return None

    def is_untouched(self, row: Row) -> bool:
        """Whether a row with a record shows by itself that its text is the model's."""
        return False


class SidecarError(Exception):
    """One photo's sidecar cannot be written. Other photos are unaffected."""


class SidecarFormat(ABC):
    """`existing` is the sidecar as it stands. `ours` is what was rendered for it so far."""

    suffix: str
    holds_only_the_caption = True
    has_sentence = False

    def __init__(self, *, keep_suffix: bool = False) -> None:
        self._keep_suffix = keep_suffix

    def names(self, photo: Path) -> list[Path]:
        """Where the sidecar may go, best first."""
        long = photo.with_name(photo.name + self.suffix)
        if len(os.fsencode(long.name)) > _LONGEST_NAME:
            return [photo.with_suffix(self.suffix)]
        return [long] if self._keep_suffix else [photo.with_suffix(self.suffix), long]

    def hides(self, sidecar: Path, photo: Path) -> Path | None:
        """The file that programs would stop reading if the photo had this sidecar."""
        return None

    def is_shared(self, sidecar: Path) -> bool:
        """Whether it also serves a file that is not one of the job's photos."""
        return False

    @abstractmethod
    def render(
        self,
        caption: Caption,
        photo: Path,
        existing: bytes | None,
        ours: Sequence[bytes],
        *,
        by_model: bool,
    ) -> bytes:
        """What gatecap has to add to the sidecar."""

    @abstractmethod
    def text(self, existing: bytes) -> str:
        """The caption that the sidecar shows, whoever wrote it."""

    def text_in(self, content: bytes) -> str:
        """What `text` would give for something that was rendered."""
        return self.text(content)

    def plain(self, text: str) -> str:
        """The text without what the format adds to a caption."""
        return " ".join(text.split())

    def keywords(self, existing: bytes) -> set[str]:
        """The sidecar's keywords, case-folded."""
        return set()

    @abstractmethod
    def as_ours(self, existing: bytes) -> bytes:
        """What to add to `ours` for the sidecar's text to be replaced."""

    def remark(self, existing: bytes | None, ours: Sequence[bytes]) -> str | None:
        """What the user should know about a merge into this sidecar."""
        return None

    @abstractmethod
    def merge(
        self, content: bytes, existing: bytes | None, ours: Sequence[bytes], *, overwrite: bool
    ) -> bytes | None:
        """The new sidecar, or None if there need not be one."""
