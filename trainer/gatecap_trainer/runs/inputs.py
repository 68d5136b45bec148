"""The files that a user names for training."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from gatecap.bundle.manifest import Preprocessing
from gatecap.errors import SetupError
from gatecap_trainer.data.photos import Photos, list_photos
from gatecap_trainer.evaluation.references import read_references
from gatecap_trainer.runs.job import Referenced


@dataclass(frozen=True)
class Inputs:
    text: list[Path]
    column: str | None = None
    images: Path | None = None
    labels: Path | None = None
    val_images: Path | None = None
    val_captions: Path | None = None
    encoding: str | None = None  # of the text
    not_objects: Sequence[str] = ()


def read_referenced(images: Path, captions: Path, preprocessing: Preprocessing) -> Referenced:
    references = read_references(captions)
    found = {name: texts for name in list_photos(images) if (texts := references.for_photo(name))}
    if not found:
        raise SetupError(f"{captions} has a caption for none of the photos in {images}.")
    photos = Photos.read(images, list(found), preprocessing)
    return Referenced(photos, [found[name] for name in photos.names])
