"""Photos with their own captions, split by photo."""

import math
import os
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from gatecap.bundle.manifest import Preprocessing
from gatecap.errors import SetupError
from gatecap_trainer.evaluation.references import read_references
from gatecap_trainer.readers.by_photo import read_by_photo
from gatecap_trainer.readers.fields import TAG_FIELDS, field, quoted
from gatecap_trainer.readers.photo_index import Photo, PhotoIndex
from gatecap_trainer.readers.text import tidy
from gatecap_trainer.runs.inputs import read_referenced
from gatecap_trainer.vector_cache import key_of

Counts = dict[str, float]

_MIN_PHOTOS = 20
_TEST_SHARE, _MAX_TEST = 0.15, 2000
_VALIDATION_SHARE, _MAX_VALIDATION = 0.05, 500
# Enough to learn which photos can be read.
_GLANCE = Preprocessing(32)


class Split(NamedTuple):
    train: list[int]
    validation: list[int]
    test: list[int]


@dataclass(frozen=True)
class Pairs:
    names: list[str]
    captions: list[list[str]]
    counts: list[Counts] | None = None
    folder: Path | None = None

    def split(self) -> Split:
        """Split by a hash of each name, so every row and seed is tested on the same photos."""
        total = len(self.names)
        if total < _MIN_PHOTOS:
            raise SetupError(
                f"the study has {total} photos with captions, and needs {_MIN_PHOTOS} or more."
            )
        order = sorted(range(total), key=lambda at: key_of(os.fsencode(self.names[at])))
        tested = min(round(_TEST_SHARE * total), _MAX_TEST)
        held_out = tested + min(round(_VALIDATION_SHARE * total), _MAX_VALIDATION)
        return Split(order[held_out:], order[tested:held_out], order[:tested])


def read_counts(path: Path) -> PhotoIndex[Counts]:
    """How many of each object a photo shows. Of two entries for one photo, the later stands."""
    counts = {}
    for photo, record in read_by_photo(path, TAG_FIELDS):
        if (value := field(record, *TAG_FIELDS)) is None:
            raise SetupError(f'{path}, photo "{photo}": no "objects" among {quoted(record)}.')
        counts[photo] = _counts(f'{path}, photo "{photo}"', value)
    if not any(counts.values()):
        raise SetupError(f"{path} names no object. Give each photo's objects with their counts.")
    return PhotoIndex(path, counts)


def _counts(where: str, value: Any) -> Counts:
    if isinstance(value, list) and all(isinstance(name, str) for name in value):
        value = Counter(value)
    if not isinstance(value, dict) or not all(
        isinstance(x, int | float) and 0 <= x < math.inf for x in value.values()
    ):
        raise SetupError(
            f'{where}: {str(value)[:60]} is not counts of objects, such as {{"dog": 2, "boat": 1}}.'
        )
    counts: Counts = {}
    for written, count in value.items():
        if count and (name := tidy(written).lower()):
            counts[name] = counts.get(name, 0) + count
    return counts


def read_object_pairs(path: Path) -> Pairs:
    """Read records of an "id", its "objects" and its "captions"."""
    counts, captions = read_counts(path).values, read_references(path).index.values
    photos = [photo for photo in counts if photo in captions]
    return Pairs(list(map(str, photos)), [captions[x] for x in photos], [counts[x] for x in photos])


def read_photo_pairs(images: Path, captions: Path, counts: Path | None = None) -> Pairs:
    index = read_counts(counts) if counts else None
    found = read_referenced(images, captions, _GLANCE)
    names, counted = found.photos.names, None
    if index:
        if missing := [name for name in names if index.find(Photo(name)) is None]:
            raise SetupError(
                f"{counts} lacks {len(missing)} of the captioned photos, such as {missing[0]!r}. "
                "List each, with {} if it shows no object."
            )
        counted = [index.get(Photo(name)) or {} for name in names]
    return Pairs(names, found.references, counted, images)
