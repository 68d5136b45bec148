"""The recipes of Honda et al., from a corpus and labelled photos to a trained decoder."""

import logging
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn

from gatecap import Caption
from gatecap.bundle.manifest import Manifest
from gatecap.errors import SetupError
from gatecap.text.labels import LabelTable
from gatecap.text.vocabulary import Vocabulary
from gatecap_trainer.data.corpus import Corpus
from gatecap_trainer.data.labels import LabelChoice
from gatecap_trainer.evaluation.scores import quick_cider
from gatecap_trainer.loop.fit import Stage, fit
from gatecap_trainer.papers.honda.adversarial import STAGES, Material, train_adversarially
from gatecap_trainer.papers.honda.conditions import (
    LabelShares,
    object_condition,
    principal_components,
)
from gatecap_trainer.papers.honda.decoder import GatedDecoder
from gatecap_trainer.papers.honda.detection import Detection, Seen, own_network, tag_matrix
from gatecap_trainer.papers.honda.detectors import label_prompts
from gatecap_trainer.papers.honda.gated import manifest_of
from gatecap_trainer.papers.honda.labels import choose_labels
from gatecap_trainer.papers.honda.losses import Batch, caption_losses
from gatecap_trainer.papers.honda.mining import mine
from gatecap_trainer.papers.honda.model import HondaModel
from gatecap_trainer.papers.honda.pairs import PARTS, PairBatches
from gatecap_trainer.papers.honda.parser import AdjectiveParser
from gatecap_trainer.papers.honda.settings import HondaRecipe
from gatecap_trainer.papers.honda.validation import caption_conditions
from gatecap_trainer.readers.labels import LabelFile
from gatecap_trainer.runs.estimate import (
    Cost,
    extrapolate,
    photo_costs,
    seconds_through,
    text_cost,
    timed,
)
from gatecap_trainer.runs.folder import Run
from gatecap_trainer.runs.inputs import Inputs
from gatecap_trainer.runs.job import Job
from gatecap_trainer.runs.method import Method
from gatecap_trainer.runs.trained import Saved
from gatecap_trainer.tensor_files import read_tensors, write_tensors
from gatecap_trainer.tokens import caption_tokens

log = logging.getLogger(__name__)

FIRST_STAGE, _COMPONENTS = "pairs", "components"
_MAX_HELD_OUT = 300
_TYPICAL_WORDS, _TYPICAL_CONDITION_SIZE = 12, 144


class HondaMethod(Method[HondaRecipe]):
    work_files: tuple[str, ...] = (_COMPONENTS, FIRST_STAGE, *STAGES)

    def check(self, recipe: HondaRecipe, inputs: Inputs) -> None:
        if inputs.images is None:
            raise SetupError(f"the recipe {recipe.name} learns from photos. Pass --images FOLDER.")

    def choose_labels(
        self, recipe: HondaRecipe, corpus: Corpus, given: LabelFile | None
    ) -> LabelChoice:
        return choose_labels(recipe, corpus, given)

    def choose_photos(self, names: list[str], inputs: Inputs, given: LabelFile | None) -> list[str]:
        if given is None or given.tags is None:
            return names
        tagged = [name for name in names if given.tags_for(name) is not None]
        if not tagged:
            raise SetupError(
                f"{inputs.labels} has tags for none of the photos in {inputs.images}, such as "
                f"{names[0]!r}. Name each photo by its path, its stem or its number."
            )
        if len(tagged) < len(names):
            log.warning("Skipping %d photos that have no tags.", len(names) - len(tagged))
        return tagged

    def estimate(self, job: Job[HondaRecipe]) -> Iterator[Cost]:
        recipe, photos, labels = job.recipe, job.photos, len(job.labels.table)
        if job.labels.detector == "tagger":
            prompts = label_prompts(job.labels.table.labels, job.corpus)
            yield text_cost(job.text_encoder(recipe.detector.tagger), prompts)
        yield from photo_costs(job)
        if photos and (detector := own_network(job)):
            yield "detecting", seconds_through(photos, *detector, job.processes.device)
        parsed = job.corpus.sentences[: 3 * labels * recipe.mining.most_for_object]
        yield "mining at most", extrapolate(AdjectiveParser(recipe.mining.parser).parse, parsed, 64)
        # COCO's 80 labels give about ten pairs each, and the paper's 500 about twenty.
        pairs = min(labels * (labels - 1) / 2, 15 * labels)
        pairs = max(pairs, recipe.fitting.least_steps * recipe.fitting.batch_size)
        seconds = _seconds_a_sentence(job, PARTS * recipe.fitting.batch_size)
        yield (
            "fitting at most",
            seconds * PARTS * pairs * recipe.fitting.epochs / job.processes.count,
        )

    def train(self, job: Job[HondaRecipe]) -> HondaModel:
        return _train_on_objects(job)

    def load(self, run: Run) -> HondaModel:
        return HondaModel.load(Saved.read(run))


METHOD = HondaMethod()


def _seconds_a_sentence(job: Job[HondaRecipe], batch_size: int) -> float:
    """The time to learn from one sentence."""
    device, words = job.processes.device, len(job.corpus.words) + 3
    decoder = GatedDecoder(job.recipe.decoder, _TYPICAL_CONDITION_SIZE, words).to(device)
    targets = torch.ones(batch_size, _TYPICAL_WORDS, dtype=torch.long, device=device)
    conditions = torch.ones(batch_size, decoder.condition_size, device=device)

    def step() -> float:
        loss = caption_losses(decoder, Batch(conditions, targets, targets), job.recipe.fitting)
        loss["words"].backward()
        return loss["words"].item()

    return min(timed(step), timed(step)) / batch_size


def _train_on_objects(job: Job[HondaRecipe]) -> HondaModel:
    recipe, labels, photos = job.recipe, job.labels.table, job.photos
    assert photos
    with job.processes.leader_first():
        parser = AdjectiveParser(recipe.mining.parser)
        mined = mine(job.corpus.sentences, labels, recipe.mining, parser.described_nouns)
        detection = Detection.fit(job, photos)
        seen = detection.perceive(photos)
        scored = job.validation and detection.perceive(job.validation.photos)
        # Kept, since a run may resume on a CPU that gives an axis the other sign.
        if not (kept := job.work_folder / f"{_COMPONENTS}.safetensors").exists():
            components = principal_components(seen.features, recipe.photos.components)
            write_tensors(kept, {_COMPONENTS: components})
    if (given := job.labels.given) and given.tags is not None:
        seen = Seen(seen.features, tag_matrix(job, given, photos))
    has = (seen.scores >= recipe.detector.threshold).numpy()
    condition = object_condition(recipe, read_tensors(kept)[0].get(_COMPONENTS, {}))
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
            ciders = quick_cider([x.text for x in real], job.validation.references)
            scores = {"CIDEr": float(ciders.mean())} | scores
        return scores | {"distinct": len({x.text for x in captions}) / len(captions)}

    torch.manual_seed(recipe.seed)
    decoder = GatedDecoder(recipe.decoder, conditions.shape[1], len(vocabulary))
    manifest, fitting = manifest_of(job, vocabulary, decoder), recipe.fitting
    stage = Stage(
        FIRST_STAGE,
        decoder,
        lambda context: caption_losses(
            decoder, batches.batch(context, fitting.batch_size), fitting, parts=PARTS
        ),
        max(math.ceil(len(batches.pairs) / fitting.batch_size), fitting.least_steps),
        fitting,
        lambda: validate(decoder, manifest),
    )
    scores = fit(stage, job.work_folder, recipe.seed, job.processes)
    trained = HondaModel(
        recipe=recipe,
        manifest=manifest,
        decoder=decoder,
        scores=scores,
        condition=condition,
        detector_kind=job.labels.detector,
        linear=detection.linear,
    )
    if not recipe.adversarial.steps:
        return trained

    captions = caption_conditions(decoder, manifest, conditions[held:].numpy())
    concepts = seen.scores[held:] * torch.from_numpy(has[held:])
    material = Material(conditions[held:], concepts, captions, vocabulary)

    def manifest_for(generator: GatedDecoder) -> Manifest:
        shape = replace(manifest.decoder, state_size=generator.state_size, gated=False)
        return replace(manifest, decoder=shape)

    generator, scores = train_adversarially(job, material, lambda x: validate(x, manifest_for(x)))
    manifest = manifest_for(generator)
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
        row[[mention.label for mention in labels.mentions(caption_tokens(caption))]] = True
    return float(2 * (named & has).sum() / max(named.sum() + has.sum(), 1))
