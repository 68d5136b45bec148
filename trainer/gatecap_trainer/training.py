"""Run a job in its folder, and store the result."""

import json
import logging
from contextlib import ExitStack
from dataclasses import asdict, replace
from typing import Any

from gatecap.files import write_text
from gatecap_trainer.data.photos import Photos
from gatecap_trainer.methods.consensus.method import EXAMPLES_FILE, train_by_consensus
from gatecap_trainer.methods.honda.method import train_on_objects
from gatecap_trainer.runs.folder import MODEL, SENTENCES, WEIGHTS, claim, is_finished
from gatecap_trainer.runs.job import Job, Trained
from gatecap_trainer.tensor_files import write_tensors
from gatecap_trainer.vector_cache import key_of

log = logging.getLogger(__name__)

_COLLAPSED = 0.1  # the share of distinct captions


def train(job: Job, *, overwrite: bool = False) -> None:
    folder, world = job.work_folder, job.world
    with ExitStack() as held:
        if world.leads:
            held.enter_context(claim(folder, job.recipe, digests(job), overwrite=overwrite))
        if world.leaders(is_finished(folder)):
            log.info("%s has already finished.", folder)
            return
        method = train_by_consensus if job.recipe.method == "consensus" else train_on_objects
        trained = method(job)
        if trained.scores["distinct"] < _COLLAPSED:
            log.warning(
                "Warning: the captions have collapsed to a few. Only %.0f%% of held-out examples "
                "got one of their own. Give more varied text, or raise fitting.epochs.",
                100 * trained.scores["distinct"],
            )
        if world.leads:
            _store(job, trained)


def _store(job: Job, trained: Trained) -> None:
    folder, decoder = job.work_folder, trained.decoder
    parts = {"decoder": decoder, "condition": trained.condition, "detector": trained.detector}
    groups = {name: part.state_dict() for name, part in parts.items() if part is not None}
    note = {
        "decoder": decoder.settings.model_dump(),
        "condition_size": decoder.condition_size,
        "detector": job.labels.detector,
    }
    write_tensors(folder / WEIGHTS, groups, note)
    if trained.memory_sentences:
        write_text(folder / SENTENCES, "\n".join(trained.memory_sentences) + "\n")
    replace(trained.manifest, provenance=_provenance(job, trained)).write(folder / MODEL)
    (folder / EXAMPLES_FILE).unlink(missing_ok=True)


def _provenance(job: Job, trained: Trained) -> dict[str, Any]:
    recipe, detector = job.recipe, job.recipe.detector
    pretrained = {"tagger": detector.tagger, "box": detector.box}.get(job.labels.detector)
    if recipe.method == "consensus":
        pretrained = None
    return {
        "recipe": recipe.model_dump(),
        "text": {"files": job.text_names, "sentences": len(job.corpus.sentences)},
        "photos": len(job.photos or ()),
        "validation_pairs": len(job.validation.photos) if job.validation else 0,
        "detector": job.labels.detector,
        "pretrained": sorted({x.name for x in (recipe.encoder, pretrained) if x}),
        "digests": digests(job),
        "validation": {name: round(score, 4) for name, score in trained.scores.items()},
    }


def digests(job: Job) -> dict[str, str | None]:
    """Of content, so that a run resumes after its files have moved or been saved again."""

    def of(value: Any) -> str:
        return key_of(json.dumps(value).encode()).hex()

    def of_photos(photos: Photos) -> str:
        return key_of(b"".join(photos.keys)).hex()

    given, photos, validation = job.labels.given, job.photos, job.validation
    tags = [given.tags_for(name) for name in photos.names] if given and photos else None
    return {
        "text": job.corpus.digest(),
        "labels": of([[asdict(label) for label in job.labels.table.labels], tags]),
        "photos": of_photos(photos) if photos else None,
        "validation": of([of_photos(validation.photos), validation.references])
        if validation
        else None,
    }
