"""From the files that a user names to an adapted bundle."""

import logging
import re
from dataclasses import replace
from pathlib import Path

from gatecap.bundle.folder import Bundle
from gatecap.errors import SetupError
from gatecap.files import absolute, atomic_folder, cause_of
from gatecap.text.vocabulary import split_words
from gatecap_trainer.adaptation import report
from gatecap_trainer.adaptation.base import Base
from gatecap_trainer.adaptation.embedding import Embedder
from gatecap_trainer.adaptation.field import learn_field
from gatecap_trainer.adaptation.material import Material
from gatecap_trainer.adaptation.name_spelling import with_spellings
from gatecap_trainer.adaptation.names import learn_names
from gatecap_trainer.adaptation.writing import write_bundle
from gatecap_trainer.loop.distributed import World

log = logging.getLogger(__name__)


def adapt(base: Base, material: Material, output: Path, world: World) -> Bundle:
    manifest, embedder = base.manifest, Embedder(base, world.device)
    features = embedder.photos(material.photos) if material.photos else None
    names = field = None
    if material.names:
        examples = (
            {} if features is None else {k: features[x] for k, x in material.examples.items()}
        )
        manifest, names = learn_names(base, material.names, examples, material.proper, embedder)
        built_in = manifest.labels[: len(base.directions)]
        common = {*manifest.vocabulary, *(x for label in built_in for x in split_words(label.name))}
        manifest = with_spellings(manifest, material.written, common)
    if corpus := material.corpus:
        photos = features if material.has_field_photos(base.recipe) else None
        removed = {tuple(corpus.tokenizer.split(x)) for x in material.not_objects}
        field = learn_field(base, manifest, corpus, photos, removed, embedder, world)
        log.info("%s", "\n".join(report.describe_field(field.section, corpus)))

    history = [*manifest.provenance.get("adaptations", ()), material.provenance(base)]
    manifest = replace(
        manifest,
        name=re.sub(r"[^A-Za-z0-9._-]+", "-", absolute(output).name).strip("._-") or "adapted",
        provenance={**manifest.provenance, "adaptations": history},
    )
    try:
        with atomic_folder(output) as draft:
            return replace(write_bundle(draft, base, manifest, names, field), folder=output)
    except OSError as error:
        raise SetupError(f"cannot write {output}: {cause_of(error, output)}.") from error
