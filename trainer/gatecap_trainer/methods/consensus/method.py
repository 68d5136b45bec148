"""The consensus method, from a corpus to a trained decoder."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
import torch

from gatecap.errors import SetupError
from gatecap.text.vocabulary import Vocabulary
from gatecap_trainer.data.photo_statistics import MIN_PHOTOS, shipped_statistics
from gatecap_trainer.data.text_report import describe_vocabulary
from gatecap_trainer.loop.fit import Stage, StepContext, fit
from gatecap_trainer.loop.validation import caption_conditions, cider, distinct_share
from gatecap_trainer.methods.base import Method
from gatecap_trainer.methods.consensus.agreement import Agreement
from gatecap_trainer.methods.consensus.building import (
    C,
    Remembered,
    build_memory,
    build_tagger,
    stand_in_statistics,
    teachers_of,
)
from gatecap_trainer.methods.consensus.examples import Examples, make_examples
from gatecap_trainer.methods.consensus.imitation import imitation_loss
from gatecap_trainer.methods.consensus.memory import FAMILIARITY_THRESHOLD
from gatecap_trainer.methods.consensus.model import ConsensusModel
from gatecap_trainer.methods.consensus.reward import Reward
from gatecap_trainer.methods.consensus.self_critical import self_critical_loss
from gatecap_trainer.methods.consensus.settings import ConsensusRecipe
from gatecap_trainer.methods.consensus.targets import Targets
from gatecap_trainer.models.decoder import GatedDecoder
from gatecap_trainer.models.losses import Losses
from gatecap_trainer.runs.estimate import Cost, photo_costs, seconds_a_sentence, text_cost
from gatecap_trainer.runs.folder import Run
from gatecap_trainer.runs.inputs import Inputs
from gatecap_trainer.runs.job import Job
from gatecap_trainer.runs.trained import Saved
from gatecap_trainer.tokens import caption_tokens, token_rows

# Measured against the time to learn from one sentence, on a CPU.
_COST_OF_A_QUERY, _COST_OF_A_SAMPLE = 1.4, 2.0


class ConsensusMethod(Method[ConsensusRecipe]):
    work_files: tuple[str, ...] = ("examples", "imitation", "self-critical")

    def check(self, recipe: ConsensusRecipe, inputs: Inputs) -> None:
        check_photos(recipe, inputs)

    def describe(self, job: Job[ConsensusRecipe]) -> Iterator[str]:
        return describe_limits(job)

    def estimate(self, job: Job[ConsensusRecipe]) -> Iterator[Cost]:
        return costs(job, job.label_prompts(), query_count(job))

    def train(self, job: Job[ConsensusRecipe]) -> ConsensusModel:
        recipe, path = job.recipe, job.work_folder / "examples.safetensors"
        sentences = job.corpus.sentences[: recipe.consensus.memory_size]
        corpus_vocabulary = Vocabulary(job.corpus.words)
        rows = token_rows([x.tokens for x in sentences], corpus_vocabulary)
        trained_on = query_count(job)
        with job.world.leader_first():
            agreement = Agreement(rows, recipe.agreement)
            built = build_memory(job, sentences, agreement, job.label_prompts())
            tagger, examples = (
                build_tagger(job, sentences, built),
                stored_examples(job, built, agreement),
            )
            scored = None
            if job.validation:
                scored = torch.from_numpy(job.features(job.validation.photos))

        chosen, max_vocabulary = examples.targets.numpy(), recipe.consensus.vocabulary
        targets = Targets(rows, chosen, corpus_vocabulary, job.labels.table, max_vocabulary)
        reward = Reward(targets, agreement, recipe.self_critical)
        torch.manual_seed(recipe.seed)
        vocabulary = targets.vocabulary
        decoder = GatedDecoder(recipe.decoder, examples.conditions.shape[1], len(vocabulary))
        manifest = job.manifest(vocabulary, decoder)
        manifest = replace(manifest, familiarity_threshold=FAMILIARITY_THRESHOLD)

        def validate() -> dict[str, float]:
            queries = np.arange(trained_on, len(examples))
            captions = caption_conditions(decoder, manifest, examples.conditions.numpy()[queries])
            written = token_rows(list(map(caption_tokens, captions)), vocabulary)
            scores = {"agreement": float(reward(written, examples.neighbours(queries))[0].mean())}
            if job.validation and scored is not None:
                conditions = torch.cat([built.memory(x)[0] for x in scored.split(256)]).numpy()
                found = tagger(scored).numpy()
                real = caption_conditions(decoder, manifest, conditions, found)
                scores = {"CIDEr": cider(real, job.validation.references)} | scores
            return scores | {"distinct": distinct_share(captions)}

        scores = fit_decoder(job, decoder, examples, reward, validate)
        if job.world.leads:
            path.unlink()
        return ConsensusModel(
            recipe=recipe,
            manifest=manifest,
            decoder=decoder,
            scores=scores,
            sentences=[x.plain for x in sentences],
            memory=built.memory,
            tagger=tagger,
            text_map=built.text_map,
        )

    def load(self, run: Run) -> ConsensusModel:
        return ConsensusModel.load(Saved.read(run))


METHOD = ConsensusMethod()


def check_photos(recipe: ConsensusRecipe, inputs: Inputs) -> None:
    if inputs.images is None and shipped_statistics(recipe.encoder) is None:
        raise SetupError(
            f"nothing is known of where {recipe.encoder.name} puts photos. Pass --images with "
            "a folder of photos; they need no captions."
        )


def describe_limits(job: Job[C]) -> Iterator[str]:
    settings, corpus = job.recipe.consensus, job.corpus
    yield describe_vocabulary(corpus, settings.vocabulary)
    if len(corpus.sentences) > settings.memory_size:
        yield f"Only {settings.memory_size:,} sentences are used. Raise consensus.memory_size."
    if max(corpus.weights) > 1:
        counts = "as weight" if settings.repeat_weight else "once: consensus.repeat_weight is 0"
        yield f"Repeated sentences count {counts}."
    if job.photos and stand_in_statistics(job):
        yield f"Photos: {len(job.photos):,}, too few to be used. Give {MIN_PHOTOS} or more."
    elif job.photos:
        yield f"Photos: {len(job.photos):,}."


def costs(job: Job[C], prompts: list[str], queries: int) -> Iterator[Cost]:
    recipe, critical = job.recipe, job.recipe.self_critical
    yield text_cost(job.text_encoder(recipe.encoder), teachers_of(job) + prompts)
    yield from photo_costs(job)
    each = recipe.fitting.epochs + critical.share * (critical.samples * _COST_OF_A_SAMPLE + 1)
    share_of_memory = min(len(job.corpus.sentences) / recipe.consensus.memory_size, 1)
    seconds = seconds_a_sentence(job, recipe.fitting.batch_size, recipe.consensus.vocabulary)
    yield (
        "fitting",
        seconds * queries * (each / job.world.size + _COST_OF_A_QUERY * share_of_memory),
    )


def stored_examples(job: Job[C], built: Remembered, agreement: Agreement) -> Examples:
    """Those to train on, and then a few to hold out."""
    recipe, path, count = job.recipe, job.work_folder / "examples.safetensors", query_count(job)
    if not path.exists():
        count += min(recipe.simulation.max_held_out, count // 20 + 1)
        make_examples(built.memory, agreement, built.photo_queries, count, recipe).write(path)
    return Examples.read(path)


def query_count(job: Job[C]) -> int:
    """Of those that are trained on. A few more are held out."""
    settings = job.recipe.consensus
    return min(settings.queries, settings.queries_a_sentence * len(job.corpus.sentences))


def fit_decoder(
    job: Job[C],
    decoder: GatedDecoder,
    examples: Examples,
    reward: Reward,
    validate: Callable[[], dict[str, float]],
    only_imitated: int = 0,
) -> dict[str, float]:
    """The `only_imitated` examples, after the usual ones, have no reward."""
    fitting, critical, count = job.recipe.fitting, job.recipe.self_critical, query_count(job)

    def imitation(context: StepContext) -> Losses:
        queries = context.batch(count + only_imitated, fitting.batch_size)
        return imitation_loss(decoder, examples, reward.targets, fitting, queries, context)

    def self_critical(context: StepContext) -> Losses:
        queries = context.batch(count, critical.batch_size)
        losses = self_critical_loss(decoder, examples, reward, fitting, queries, context)
        if only_imitated:  # or they would be forgotten
            others = count + context.batch(only_imitated, critical.batch_size)
            kept = imitation_loss(decoder, examples, reward.targets, fitting, others, context)
            losses["rehearsal"] = critical.likelihood_weight * (kept["words"] + kept.get("gate", 0))
        return losses

    steps = max(math.ceil((count + only_imitated) / fitting.batch_size), fitting.least_steps)
    stages = [Stage("imitation", decoder, imitation, steps, fitting, validate)]
    if steps := math.ceil(critical.share * count / critical.batch_size / fitting.epochs):
        slower = fitting.model_copy(update={"learning_rate": critical.learning_rate})
        stages.append(Stage("self-critical", decoder, self_critical, steps, slower, validate))
    for stage in stages:
        scores = fit(stage, job.work_folder, job.recipe.seed, job.world)
    return scores
