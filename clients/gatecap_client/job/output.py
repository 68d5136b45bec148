"""What the job needs from wherever its results go."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from gatecap import Caption, SetupError
from gatecap.files import atomic_file
from gatecap_client.results import Photo, Result

ALREADY_DONE = "already captioned"
HELD_BACK = "held back by --min-confidence"


@dataclass(frozen=True, kw_only=True)
class RunFlags:
    overwrite: bool = False  # replace what people wrote in the output
    restart: bool = False  # reuse none of the model's captions
    dry_run: bool = False
    imports: bool = False  # the captions come from another output, and are worth a second look
    adopts: bool = False  # take over the output as it stands, and caption nothing


@dataclass(frozen=True)
class Outcome:
    """What is to become of a photo, or what became of it. Empty when all goes as usual."""

    skip: str | None = None
    error: str | None = None
    warning: str | None = None
    remark: str | None = None  # said like a warning, but not counted as one
    target: Path | None = None  # a file that is written for this photo alone
    later: bool = False  # ask again when every other photo has had its turn


class Output(Protocol):
    def plan(self, photo: Photo) -> Outcome:
        """Decide on a photo before it is captioned, which a skip or an error prevents."""

    def write(self, result: Result) -> Outcome: ...

    def finish(self) -> None:
        """Complete the output, once every photo has had its turn."""


def held_back(result: Result, min_confidence: float | None) -> Outcome | None:
    caption, review = result.caption, result.review
    is_vouched_for = review and (review.state != "kept" or review.is_from_file)
    if min_confidence is None or is_vouched_for or not caption or caption.confidence is None:
        return None
    remark = f"held back, with a confidence of {caption.confidence:.2f}: {caption.text}"
    return Outcome(skip=HELD_BACK, remark=remark) if caption.confidence < min_confidence else None


def require_confidence(caption: Caption | None) -> None:
    if caption and caption.text and caption.confidence is None:
        model = caption.model or "this model"
        raise SetupError(
            f"--min-confidence needs a confidence for each caption, and {model} gives none. "
            "Leave the flag out, or use a model that does."
        )


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Like `atomic_file`, but it writes through a link and keeps a file's permissions."""
    path = path.resolve()
    with atomic_file(path) as draft:
        yield draft
        with suppress(FileNotFoundError, PermissionError):
            shutil.copymode(path, draft)
