"""All that a job knows about one photo."""

import json
import os
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cached_property
from pathlib import Path

from gatecap import Caption
from gatecap.display import as_sentence
from gatecap_client.escaping import json_line
from gatecap_client.results import Photo, Result, Review


class Place(IntEnum):
    MISSING = -1  # It is not under its name, and no run has yet found out why.
    HERE = 0
    AWAY = 1  # A run has seen that its file is gone, perhaps only for now.
    DISPLACED = 2  # Another photo has taken its name.
    EARLIER_VERSION = 3  # The file of this name has been changed since.


@dataclass(frozen=True)
class Entry:
    name: str
    id: int | None = None
    stamp: str = ""  # This and the digest are of the file that the caption describes.
    digest: str = ""
    place: Place = Place.HERE

    record: bytes = b""  # the model's caption, as JSON, with the photo's own `prefix` if it had one
    thumbnail: bytes | None = None
    error: str | None = None
    outdated: bool = False  # made under other settings, or before a --restart
    review: Review | None = None
    deleted_keywords: tuple[str, ...] = ()

    listed: bool = False  # whether it belongs in the output
    pending: bool = False  # whether the output has yet to catch up with this entry
    # Every text that the output has had for it, the present one last. Any other there is an edit.
    known: tuple[str, ...] = ()
    written: frozenset[int] = frozenset()  # a checksum of each other cell that gatecap gave its row
    rank: float = 0  # its place in a gallery
    serial: int = 0  # higher if gatecap added its row later

    contents: tuple[bytes, ...] = ()  # what gatecap put in its sidecar
    sidecar: str = ""  # named as the photo is
    sidecar_stamp: str = ""
    owners_text: str = ""  # a description that the sidecar has in place of the caption
    keywords: tuple[str, ...] = ()  # the objects that the sidecar was last seen to list

    @cached_property
    def caption(self) -> Caption | None:
        return Caption.from_dict(json.loads(self.record)) if self.record else None

    @property
    def prefix(self) -> str:
        return str(json.loads(self.record).get("prefix", "")) if b'"prefix":' in self.record else ""

    @property
    def has_caption(self) -> bool:
        return bool(self.record or self.review)

    @property
    def is_persons(self) -> bool:
        """Whether a person wrote its text, rather than accepted the model's."""
        return bool(self.review and (self.review.state == "corrected" or not self.record))

    @property
    def has_name(self) -> bool:
        return self.place <= Place.AWAY

    @property
    def text(self) -> str:
        if self.review:
            return self.review.text
        return self.caption.text if self.caption else ""

    @property
    def sentence(self) -> str:
        caption = self.review.apply(self.caption) if self.review else self.caption
        return as_sentence(caption) if caption else ""

    def knowing(self, text: str) -> "Entry":
        return replace(self, known=(*(other for other in self.known if other != text), text))

    def result(self, origin: Path) -> Result:
        caption = self.caption
        if caption and self.deleted_keywords:
            objects = (x for x in caption.objects if x.label not in self.deleted_keywords)
            caption = replace(caption, objects=tuple(objects))
        photo = Photo(origin / self.name, self.name, self.stamp, prefix=self.prefix)
        return Result(photo, caption, self.error, self.thumbnail, self.digest, self.review)


def as_record(caption: Caption | None, prefix: str = "") -> bytes:
    return json_line(caption.to_dict() | ({"prefix": prefix} if prefix else {})) if caption else b""


def size_in(stamp: str) -> int | None:
    return int(stamp.split()[0]) if stamp else None


def base_of(name: str) -> bytes:
    return os.fsencode(name.rpartition("/")[2])
