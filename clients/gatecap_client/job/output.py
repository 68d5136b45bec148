"""What the job needs from wherever its results go."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from gatecap.files import atomic_file
from gatecap_client.results import Photo, Result

ALREADY_DONE = "already captioned"


@dataclass(frozen=True, kw_only=True)
class Policy:
    overwrite: bool = False  # replace files that gatecap did not write
    restart: bool = False  # reuse nothing from earlier runs
    dry_run: bool = False


@dataclass(frozen=True)
class Verdict:
    """What is to become of a photo, or what became of it. Empty when all goes as usual."""

    skip: str | None = None
    error: str | None = None
    warning: str | None = None
    target: Path | None = None  # a file that is written for this photo alone


class Output(Protocol):
    def plan(self, photo: Photo) -> Verdict:
        """Asked before a photo is captioned, which a skip or an error prevents."""

    def write(self, result: Result) -> Verdict: ...

    def finish(self) -> None:
        """Called only if every photo had its turn."""


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Like `atomic_file`, but it writes through a link and keeps a file's permissions."""
    path = path.resolve()
    with atomic_file(path) as draft:
        yield draft
        with suppress(FileNotFoundError, PermissionError):
            shutil.copymode(path, draft)
