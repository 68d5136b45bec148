"""A photo of a job, and what came of it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gatecap import Caption


@dataclass(frozen=True)
class Photo:
    path: Path
    name: str  # the record's `file_name`
    stamp: str = ""  # changes when the file does
    problem: str | None = None  # why there is no use in trying it


@dataclass(frozen=True)
class Result:
    """Either a caption or an error."""

    photo: Photo
    caption: Caption | None = None
    error: str | None = None
    thumbnail: bytes | None = None  # WebP

    def to_dict(self) -> dict[str, Any]:
        fields = self.caption.to_dict() if self.caption else {"error": self.error}
        return {"file_name": self.photo.name, **fields}
