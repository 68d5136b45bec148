"""From the files that a user names to a job, with every check that can be made early."""

import logging
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

from gatecap.bundle.manifest import Preprocessing
from gatecap.errors import SetupError
from gatecap_trainer.data.corpus import build_corpus
from gatecap_trainer.data.labels import choose_labels
from gatecap_trainer.data.photos import Photos, list_photos
from gatecap_trainer.evaluation.references import read_references
from gatecap_trainer.loop.distributed import World
from gatecap_trainer.models.image_encoder import load_image_encoder
from gatecap_trainer.readers.labels import LabelFile, read_labels
from gatecap_trainer.readers.sentences import read_sentences
from gatecap_trainer.recipes.schema import Recipe
from gatecap_trainer.runs.job import Job, Referenced

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Inputs:
    text: list[Path]
    column: str | None = None
    images: Path | None = None
    labels: Path | None = None
    val_images: Path | None = None
    val_captions: Path | None = None


def prepare_job(recipe: Recipe, inputs: Inputs, folder: Path, world: World) -> Job:
    if recipe.method == "objects" and inputs.images is None:
        raise SetupError(f"the recipe {recipe.name} learns from photos. Pass --images FOLDER.")
    if (inputs.val_images is None) != (inputs.val_captions is None):
        raise SetupError("--val-images and --val-captions go together.")
    given = read_labels(inputs.labels) if inputs.labels else None
    names = _training_photos(recipe, inputs, given)
    sentences = chain.from_iterable(read_sentences(path, inputs.column) for path in inputs.text)
    corpus = build_corpus(sentences, recipe.text)
    labels = choose_labels(recipe, corpus, given)

    encoder = load_image_encoder(recipe.encoder)
    photos = validation = None
    if inputs.images:
        photos = Photos.read(inputs.images, names, encoder.preprocessing)
    if inputs.val_images and inputs.val_captions:
        validation = read_referenced(inputs.val_images, inputs.val_captions, encoder.preprocessing)
    text_names = [path.name for path in inputs.text]
    return Job(recipe, text_names, corpus, labels, encoder, photos, validation, folder, world)


def read_referenced(images: Path, captions: Path, preprocessing: Preprocessing) -> Referenced:
    references = read_references(captions)
    found = {name: texts for name in list_photos(images) if (texts := references.for_photo(name))}
    if not found:
        raise SetupError(f"{captions} has a caption for none of the photos in {images}.")
    photos = Photos.read(images, list(found), preprocessing)
    return Referenced(photos, [found[name] for name in photos.names])


def _training_photos(recipe: Recipe, inputs: Inputs, given: LabelFile | None) -> list[str]:
    if inputs.images is None:
        return []
    names = list_photos(inputs.images, recipe.photos.shuffle_seed)
    if recipe.method == "objects" and given and given.tags is not None:
        tagged = [name for name in names if given.tags_for(name) is not None]
        if not tagged:
            raise SetupError(
                f"{inputs.labels} has tags for none of the photos in {inputs.images}, such as "
                f"{names[0]!r}. Name each photo by its path, its stem or its number."
            )
        if len(tagged) < len(names):
            log.warning("Skipping %d photos that have no tags.", len(names) - len(tagged))
        names = tagged
    return names[: recipe.photos.most or None]
