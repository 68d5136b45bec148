"""The default recipe, from a corpus to a trained decoder."""

import math
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from gatecap.errors import SetupError
from gatecap.text.vocabulary import Vocabulary
from gatecap_trainer.data.photo_statistics import MIN_PHOTOS, PhotoStatistics, shipped_statistics
from gatecap_trainer.loop.fit import Stage, fit
from gatecap_trainer.loop.validation import caption_conditions, cider, distinct_share
from gatecap_trainer.methods.consensus.agreement import Agreement
from gatecap_trainer.methods.consensus.examples import Examples, make_examples
from gatecap_trainer.methods.consensus.lessons import Lessons
from gatecap_trainer.methods.consensus.memory import FAMILIARITY_THRESHOLD, Memory
from gatecap_trainer.methods.consensus.student import Student, choose_teachers
from gatecap_trainer.models.decoder import GatedDecoder
from gatecap_trainer.models.detectors import LinearDetector, label_prompts, naming_matrix
from gatecap_trainer.runs.job import Job, Trained
from gatecap_trainer.tokens import token_rows

EXAMPLES_FILE = "examples.safetensors"
_MAX_HELD_OUT = 1000


def texts_to_embed(job: Job) -> tuple[list[str], list[str]]:
    """The teachers, and the labels' prompts."""
    teachers = choose_teachers(job.corpus.sentences, job.recipe.consensus.teachers)
    return teachers, label_prompts(job.labels.table.labels)


def query_count(job: Job) -> int:
    settings = job.recipe.consensus
    return min(settings.queries, settings.queries_a_sentence * len(job.corpus.sentences))


def train_by_consensus(job: Job) -> Trained:
    recipe, world = job.recipe, job.world
    sentences = job.corpus.sentences[: recipe.consensus.memory_size]
    corpus_vocabulary = Vocabulary(job.corpus.words)
    rows = token_rows(sentences, corpus_vocabulary)
    with world.leader_first():
        agreement = Agreement(rows)
        memory, detector, photo_queries = build_memory(job, sentences, agreement)
        held_out = min(_MAX_HELD_OUT, query_count(job) // 20 + 1)
        path = job.work_folder / EXAMPLES_FILE
        if not path.exists():
            count, seed = query_count(job) + held_out, recipe.seed
            make_examples(memory, agreement, photo_queries, count, recipe.consensus, seed).write(
                path
            )
        examples = Examples.read(path)
        scored = torch.from_numpy(job.features(job.validation.photos)) if job.validation else None

    lessons = Lessons(recipe, examples, rows, corpus_vocabulary, agreement, job.labels.table)
    torch.manual_seed(recipe.seed)
    decoder = GatedDecoder(recipe.decoder, examples.conditions.shape[1], len(lessons.vocabulary))
    manifest = job.manifest(lessons.vocabulary, decoder)
    manifest = replace(manifest, familiarity_threshold=FAMILIARITY_THRESHOLD)
    trained_on = len(examples) - held_out

    def validate() -> dict[str, float]:
        queries = np.arange(trained_on, len(examples))
        captions = caption_conditions(decoder, manifest, examples.conditions.numpy()[queries])
        scores = {"agreement": lessons.agreement(captions, queries)}
        if job.validation and scored is not None:
            conditions = torch.cat([memory(part)[0] for part in scored.split(256)]).numpy()
            real = caption_conditions(decoder, manifest, conditions, detector(scored).numpy())
            scores = {"CIDEr": cider(real, job.validation.references)} | scores
        return scores | {"distinct": distinct_share(captions)}

    fitting, critical = recipe.fitting, recipe.self_critical
    stages = [
        Stage(
            "imitation",
            decoder,
            lambda turn: lessons.imitation_loss(
                decoder, turn.batch(trained_on, fitting.batch_size), turn
            ),
            max(math.ceil(trained_on / fitting.batch_size), fitting.least_steps),
            fitting,
            validate,
        ),
        Stage(
            "self-critical",
            decoder,
            lambda turn: lessons.self_critical_loss(
                decoder, turn.batch(trained_on, critical.batch_size), turn
            ),
            math.ceil(critical.share * trained_on / critical.batch_size / fitting.epochs),
            fitting.model_copy(update={"learning_rate": critical.learning_rate}),
            validate,
        ),
    ]
    scores = [fit(stage, job.work_folder, recipe.seed, world) for stage in stages if stage.steps]
    return Trained(manifest, decoder, memory, detector, scores[-1], sentences)


def build_memory(
    job: Job, sentences: list[str], agreement: Agreement
) -> tuple[Memory, LinearDetector, Tensor | None]:
    """The memory, the tagger, and the training photos as queries."""
    settings, labels = job.recipe.consensus, job.labels.table
    shipped = shipped_statistics(job.recipe.encoder)
    if job.photos is None and shipped is None:
        raise SetupError(
            f"nothing is known of where {job.recipe.encoder.name} puts photos. Pass --images with "
            "a folder of photos; they need no captions."
        )
    teachers, prompts = texts_to_embed(job)
    taught = job.text_encoder.embed(teachers, "Embedding sentences")
    prompted = job.text_encoder.embed(prompts, "Embedding labels")
    # The prompts teach the student the objects that few sentences name.
    student = Student(teachers + prompts, np.concatenate([taught, prompted]))
    # A small corpus has few sentences about any one thing.
    neighbours = max(2, min(settings.neighbours, round(0.7 * len(sentences) ** 0.5)))
    embeddings = torch.from_numpy(student.embed(sentences))
    memory = Memory.of_sentences(embeddings, settings.dimensions, neighbours, settings.temperature)
    memory.add_bias(settings.typicality * torch.from_numpy(agreement.typicality()))

    queries = None
    if job.photos and (len(job.photos) >= MIN_PHOTOS or shipped is None):
        features = torch.from_numpy(job.features(job.photos))
        memory.adapt(features, settings.hub_penalty)
        queries = memory.queries(memory.project(features))
        if job.world.leads:
            measured = PhotoStatistics(memory.photo_mean, memory.nearness_range)
            measured.write(job.work_folder, job.recipe.encoder)
    elif shipped:
        memory.photo_mean, memory.nearness_range = shipped
    named = naming_matrix(labels, sentences)
    detector = LinearDetector.tagger(
        torch.from_numpy(prompted), memory.photo_mean, named, embeddings
    )
    return memory, detector, queries
