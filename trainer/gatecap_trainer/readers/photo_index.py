"""Looking up what a file says about a photo, by the photo's path or its image id."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Generic, NamedTuple, TypeVar

from gatecap.errors import SetupError
from gatecap_trainer.readers.fields import ID_FIELDS, NAME_FIELDS, PHOTO_SUFFIX, field, quoted

Value = TypeVar("Value")


class Photo(NamedTuple):
    """How a file refers to a photo: by name, by image id, or both."""

    name: str | None = None
    image_id: str | None = None

    @classmethod
    def from_key(cls, key: object) -> "Photo":
        """A lone key, which may be a path, a stem or an image id."""
        text = _id_text(key)
        return cls(image_id=text) if text.isdecimal() else cls(name=text)

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> "Photo | None":
        name, image_id = field(record, *NAME_FIELDS), field(record, *ID_FIELDS)
        if name in (None, ""):
            return None if image_id in (None, "") else cls.from_key(image_id)
        if image_id in (None, ""):
            return cls.from_key(name)
        return cls(str(name).strip(), _id_text(image_id))

    def __str__(self) -> str:
        return self.name or self.image_id or ""


def _id_text(key: object) -> str:
    text = str(key).strip()
    number = re.fullmatch(r"0*(\d+)(\.0+)?", text)
    return number[1] if number else text


class _Name(NamedTuple):
    parts: tuple[str, ...]  # the folders, then the stem
    extension: str

    @classmethod
    def parse(cls, name: str) -> "_Name":
        path = unicodedata.normalize("NFC", name).casefold().replace("\\", "/")
        extension = found[0] if (found := PHOTO_SUFFIX.search(path)) else ""
        parts = path.removesuffix(extension).split("/")
        return cls(tuple(part for part in parts if part not in ("", ".")) or ("",), extension)

    def agrees_with(self, other: "_Name") -> bool:
        """Whether the two differ only by what one of them leaves out."""
        depth = min(len(self.parts), len(other.parts))
        extensions = {self.extension, other.extension} - {""}
        return self.parts[-depth:] == other.parts[-depth:] and len(extensions) < 2

    @property
    def number(self) -> str | None:
        digits = re.search(r"\d+$", self.parts[-1])
        return _id_text(digits[0]) if digits else None


class PhotoIndex(Generic[Value]):
    """Names are matched first. Numbers decide only where they cannot join two different names."""

    def __init__(self, source: Path, values: Mapping[Photo, Value]) -> None:
        self.source = source
        self.values = dict(values)
        self._names = {photo: _Name.parse(photo.name) for photo in values if photo.name}
        self._by_name: dict[str, list[Photo]] = defaultdict(list)
        self._by_stem: dict[str, list[Photo]] = defaultdict(list)
        self._by_id: dict[str, list[Photo]] = defaultdict(list)
        self._by_number: dict[str, list[Photo]] = defaultdict(list)
        for photo in values:
            if photo.image_id is not None:
                self._by_id[photo.image_id].append(photo)
            if name := self._names.get(photo):
                self._by_name[str(photo)].append(photo)
                self._by_stem[name.parts[-1]].append(photo)
                if photo.image_id is None and name.number is not None:
                    self._by_number[name.number].append(photo)

    def get(self, photo: Photo) -> Value | None:
        entry = self.find(photo)
        return None if entry is None else self.values[entry]

    def find(self, photo: Photo) -> Photo | None:
        """The file's own entry for this photo."""
        if photo.name:
            same_id = self._by_id.get(photo.image_id or "", [])
            found = self._named(photo.name) or [entry for entry in same_id if not entry.name]
        else:
            found = self._by_id.get(str(photo)) or self._by_number.get(str(photo), [])
        if len(found) > 1:
            raise SetupError(
                f'"{photo}" could be any of {quoted(map(str, found), 4)} in {self.source}. '
                "Name each photo by the same path in both places."
            )
        return found[0] if found else None

    def _named(self, text: str) -> list[Photo]:
        if text in self._by_name:
            return self._by_name[text]
        name = _Name.parse(text)
        stem = name.parts[-1]
        alike = [e for e in self._by_stem.get(stem, []) if self._names[e].agrees_with(name)]
        if alike:
            closest = max(self._overlap(entry, name) for entry in alike)
            return [entry for entry in alike if self._overlap(entry, name) == closest]
        if not text.isdecimal() and text in self._by_id:
            return self._by_id[text]
        # "COCO_val2014_000000000139" is "000000000139", but "cat_1" is not "dog_1".
        return [
            entry
            for entry in self._by_id.get(name.number or "", [])
            if (other := self._names.get(entry)) is None
            or (other.number == name.number and _same_but_for_prefix(stem, other.parts[-1]))
        ]

    def _overlap(self, entry: Photo, name: _Name) -> tuple[int, bool, bool]:
        other = self._names[entry]
        depth = min(len(other.parts), len(name.parts))
        return depth, other.parts == name.parts, other.extension == name.extension


def _same_but_for_prefix(stem: str, other: str) -> bool:
    short, long = sorted((stem, other), key=len)
    return short != long and short.isdecimal() and bool(re.search(rf"(^|_)0*{short}$", long))
