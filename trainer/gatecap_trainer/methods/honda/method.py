"""The recipes of Honda et al., from a corpus and labelled photos to a trained decoder."""

import logging
import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn

from gatecap import Caption
from gatecap.bundle.manifest import Manifest
from gatecap.text.labels import LabelTable
from gatecap.text.vocabulary import Vocabulary
from gatecap_trainer.loop.fit import Stage, fit
from gatecap_trainer.loop.validation import caption_conditions, cider, distinct_share
from gatecap_trainer.methods.honda.adversarial import Material, train_adversarially
from gatecap_trainer.methods.honda.conditions import (
    LabelShares,
    object_condition,
    principal_components,
)
from gatecap_trainer.methods.honda.detection import Detection, Seen, tag_matrix
from gatecap_trainer.methods.honda.mining import mine
from gatecap_trainer.methods.honda.pairs import PARTS, PairBatches
from gatecap_trainer.methods.honda.parser import AdjectiveParser
from gatecap_trainer.models.decoder import GatedDecoder
from gatecap_trainer.models.losses import caption_losses
from gatecap_trainer.runs.job import Job, Trained

log = logging.getLogger(__name__)

FIRST_STAGE = "pairs"
_MAX_HELD_OUT = 300


def train_on_objects(job: Job) -> Trained:
    recipe, labels, photos = job.recipe, job.labels.table, job.photos
    assert photos
    with job.world.leader_first():
        parser = AdjectiveParser(recipe.mining.parser)
        mined = mine(job.corpus.sentences, labels, recipe.mining, parser.described_nouns)
        detection = Detection.fit(job, photos)
        seen = detection.project_image(photos)
        scored = job.validation and detection.project_image(job.validation.photos)
    if (given := job.labels.given) and given.tags is not None:
        seen = Seen(seen.features, tag_matrix(job, given, photos))
    has = (seen.scores >= recipe.detector.threshold).numpy()
    components = principal_components(seen.features, recipe.photos.components)
    condition = object_condition(recipe, components)
    conditions = conditions_of(condition, seen)

    held = min(_MAX_HELD_OUT, len(photos) // 15 + 1)
    vocabulary = Vocabulary(job.corpus.words)
    sentences = job.corpus.sentences
    batches = PairBatches(mined, sentences, has[held:], conditions[held:], labels, vocabulary)
    log.info("Pseudo-captions for %d objects and %d pairs.", len(mined.singles), len(batches.pairs))

    def validate(decoder: GatedDecoder, manifest: Manifest) -> dict[str, float]:
        captions = caption_conditions(decoder, manifest, conditions[:held].numpy())
        scores = {"label F1": label_f1(captions, has[:held], labels)}
        if job.validation and scored:
            real = caption_seen(condition, decoder, manifest, scored)
            scores = {"CIDEr": cider(real, job.validation.references)} | scores
        return scores | {"distinct": distinct_share(captions)}

    torch.manual_seed(recipe.seed)
    decoder = GatedDecoder(recipe.decoder, conditions.shape[1], len(vocabulary))
    manifest, fitting = job.manifest(vocabulary, decoder), recipe.fitting
    stage = Stage(
        FIRST_STAGE,
        decoder,
        lambda turn: caption_losses(
            decoder, batches.batch(turn, fitting.batch_size), fitting, parts=PARTS
        ),
        max(math.ceil(len(batches.pairs) / fitting.batch_size), fitting.least_steps),
        fitting,
        lambda: validate(decoder, manifest),
    )
    scores = fit(stage, job.work_folder, recipe.seed, job.world)
    trained = Trained(manifest, decoder, condition, detection.linear, scores)
    if not recipe.adversarial.steps:
        return trained

    captions = caption_conditions(decoder, manifest, conditions[held:].numpy())
    concepts = seen.scores[held:] * torch.from_numpy(has[held:])
    material = Material(conditions[held:], concepts, captions, vocabulary)
    generator, scores = train_adversarially(
        job, material, lambda generator: validate(generator, job.manifest(vocabulary, generator))
    )
    manifest = job.manifest(vocabulary, generator)
    with_beam = replace(manifest.decoder, beam_width=recipe.adversarial.beam_width)
    manifest = replace(manifest, decoder=with_beam)
    return replace(trained, manifest=manifest, decoder=generator, scores=scores)


def conditions_of(condition: nn.Module, seen: Seen) -> Tensor:
    conditions: Tensor = condition(
        seen.scores if isinstance(condition, LabelShares) else seen.features
    )
    return conditions


def caption_seen(
    condition: nn.Module, decoder: GatedDecoder, manifest: Manifest, seen: Seen
) -> list[Caption]:
    conditions = conditions_of(condition, seen).numpy()
    return caption_conditions(decoder, manifest, conditions, seen.scores.numpy())


def label_f1(captions: Sequence[Caption], has: np.ndarray, labels: LabelTable) -> float:
    """A stopping rule that needs no pairs: the objects named, against the photos' labels."""
    named = np.zeros_like(has)
    for row, caption in zip(named, captions, strict=True):
        row[[mention.label for mention in labels.mentions(caption.text.split(" "))]] = True
    return float(2 * (named & has).sum() / max(named.sum() + has.sum(), 1))
