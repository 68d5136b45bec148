"""Photos with their own captions, split by photo."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, NamedTuple, TypeVar

from gatecap.bundle.manifest import Preprocessing
from gatecap.errors import SetupError
from gatecap_trainer.evaluation.references import read_references
from gatecap_trainer.readers.counts import Counts, read_counts
from gatecap_trainer.readers.photo_index import Photo
from gatecap_trainer.runs.inputs import read_referenced
from gatecap_trainer.vector_cache import key_of

T = TypeVar("T")

_MIN_PHOTOS = 20
_TEST_SHARE, _MAX_TEST = 0.15, 2000
_VALIDATION_SHARE, _MAX_VALIDATION = 0.05, 500
# Enough to learn which photos can be read.
_GLANCE = Preprocessing(32)


class Split(NamedTuple, Generic[T]):
    train: T
    validation: T
    test: T


@dataclass(frozen=True)
class Pairs:
    names: list[str]
    captions: list[list[str]]
    counts: list[Counts] | None = None
    folder: Path | None = None

    def split(self) -> Split[list[int]]:
        """By a hash of each name, so every row and seed is tested on the same photos."""
        total = len(self.names)
        if total < _MIN_PHOTOS:
            raise SetupError(
                f"the study has {total} photos with captions, and needs {_MIN_PHOTOS} or more."
            )
        order = sorted(range(total), key=lambda at: key_of(os.fsencode(self.names[at])))
        tested = min(round(_TEST_SHARE * total), _MAX_TEST)
        held_out = tested + min(round(_VALIDATION_SHARE * total), _MAX_VALIDATION)
        return Split(order[held_out:], order[tested:held_out], order[:tested])


def read_object_pairs(path: Path) -> Pairs:
    """From records of an "id", its "objects" and its "captions"."""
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
