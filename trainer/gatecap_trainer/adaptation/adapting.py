"""From the files that a user names to an adapted bundle."""

import logging
import re
from dataclasses import replace
from pathlib import Path

import torch

from gatecap.bundle.folder import Bundle
from gatecap.bundle.manifest import Manifest
from gatecap.errors import SetupError
from gatecap.files import absolute, atomic_folder
from gatecap.text.vocabulary import split_words
from gatecap_trainer.adaptation import report
from gatecap_trainer.adaptation.base import Base
from gatecap_trainer.adaptation.embedding import Embedder
from gatecap_trainer.adaptation.field import LearntField, learn_field
from gatecap_trainer.adaptation.graphs import OwnNames
from gatecap_trainer.adaptation.material import Material
from gatecap_trainer.adaptation.name_spelling import with_spellings
from gatecap_trainer.adaptation.names import learn_names
from gatecap_trainer.adaptation.writing import write_bundle
from gatecap_trainer.captioner.names import regular_plural
from gatecap_trainer.loop.distributed import World

log = logging.getLogger(__name__)


def adapt(base: Base, material: Material, output: Path, world: World) -> Bundle:
    name = re.sub(r"[^A-Za-z0-9._-]+", "-", absolute(output).name).strip("._-") or "adapted"
    provenance = base.manifest.provenance
    history = [*provenance.get("adaptations", ()), material.provenance(base)]
    try:
        with atomic_folder(output) as draft:  # first, so that a bad place wastes no time
            manifest, names, field = _learn(base, material, world)
            manifest = replace(
                manifest, name=name, provenance=provenance | {"adaptations": history}
            )
            return replace(write_bundle(draft, base, manifest, names, field), folder=output)
    except OSError as error:
        raise SetupError(f"cannot write {output}: {error}.") from error


def _learn(
    base: Base, material: Material, world: World
) -> tuple[Manifest, OwnNames | None, LearntField | None]:
    manifest, embedder = base.manifest, Embedder(base, world.device)
    features = embedder.photos(material.photos) if material.photos else torch.empty(0)
    names = field = None
    if material.names:
        examples = {name: features[rows] for name, rows in material.examples.items()}
        manifest, names = learn_names(base, material.names, examples, material.proper, embedder)
        built_in = manifest.labels[: len(base.directions)]
        common = {*manifest.vocabulary, *(x for label in built_in for x in split_words(label.name))}
        manifest = with_spellings(manifest, material.written, common)
    if corpus := material.corpus:
        photos = features if material.has_field_photos(base.recipe) else None
        forms = (form for x in material.not_objects for form in (x, regular_plural(x)))
        removed = {tuple(corpus.tokenizer.split(form)) for form in forms}
        field = learn_field(base, manifest, corpus, photos, removed, embedder, world)
        log.info("%s", "\n".join(report.describe_field(field.section, corpus, manifest)))
    return manifest, names, field
