"""What is computed before any fitting: the text map, the memory and the tagger."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor

from gatecap.text.tokenizer import WORD_TOKENIZER
from gatecap_trainer.captioner.student import Student, choose_teachers
from gatecap_trainer.data.photo_statistics import MIN_PHOTOS, PhotoStatistics, shipped_statistics
from gatecap_trainer.methods.consensus.agreement import Agreement
from gatecap_trainer.methods.consensus.memory import Memory
from gatecap_trainer.methods.consensus.settings import ConsensusRecipe
from gatecap_trainer.methods.consensus.text_map import Projection, TextMap
from gatecap_trainer.models.detectors import LinearDetector, naming_matrix
from gatecap_trainer.runs.job import Job
from gatecap_trainer.tokens import Sentence

C = TypeVar("C", bound=ConsensusRecipe)


@dataclass(frozen=True)
class Remembered:
    text_map: TextMap
    memory: Memory
    embeddings: Tensor  # the sentences', by the student
    prompts: Tensor  # the labels', by the text tower
    photo_queries: Tensor | None  # the training photos


def teachers_of(job: Job[C]) -> list[str]:
    """As the text tower reads them, which is with no spaces in Chinese."""
    chosen = choose_teachers(job.corpus.sentences, job.recipe.consensus.teachers)
    return [job.corpus.tokenizer.join(x.tokens) for x in chosen]


def build_memory(
    job: Job[C],
    sentences: Sequence[Sentence],
    agreement: Agreement,
    prompts: list[str],
    bits: int = 8,
) -> Remembered:
    recipe, teachers = job.recipe, teachers_of(job)
    taught = job.text_encoder(recipe.encoder).embed(teachers, "Embedding sentences")
    prompted = job.text_encoder(recipe.encoder).embed(prompts, "Embedding labels")
    # The prompts teach the student the objects that few sentences name.
    texts = teachers + prompts
    if (tokenizer := job.corpus.tokenizer) is not WORD_TOKENIZER:  # the student splits on spaces
        texts = [Sentence.of(text, tokenizer).plain for text in texts]
    student = Student.fit(texts, np.concatenate([taught, prompted]), recipe.student)
    embeddings = torch.from_numpy(student.embed([x.plain for x in sentences]))
    memory, projection = remember(embeddings, job.corpus.weights, agreement, recipe, bits)
    queries = adapt_to_photos(job, memory)
    text_map = TextMap(student, projection)
    return Remembered(text_map, memory, embeddings, torch.from_numpy(prompted), queries)


def remember(
    embeddings: Tensor,
    weights: Sequence[int],
    agreement: Agreement,
    recipe: ConsensusRecipe,
    bits: int = 8,
) -> tuple[Memory, Projection]:
    """The memory of these sentences, before it knows anything of photos."""
    settings, count = recipe.consensus, len(embeddings)
    projection = Projection.fit(embeddings, settings.dimensions, recipe.memory.length_kept)
    enough = round(recipe.memory.neighbours_a_root * count**0.5)
    neighbours = max(2, min(settings.neighbours, enough, count))
    vectors = projection(embeddings)
    memory = Memory.of_vectors(
        vectors, projection.axes, neighbours, settings.temperature, recipe.memory, bits
    )
    memory.add_bias(settings.typicality * torch.from_numpy(agreement.typicality()))
    # In the softmax over the neighbours, this equals having the sentence that many times.
    repeats = torch.tensor(weights[:count]).log()
    memory.add_bias(settings.repeat_weight * settings.temperature * repeats)
    return memory, projection


def build_tagger(job: Job[C], sentences: Sequence[Sentence], built: Remembered) -> LinearDetector:
    settings = job.recipe.tagging
    named = naming_matrix(job.labels.table, sentences[: settings.sampled_sentences])
    mean = built.memory.photo_mean
    return LinearDetector.tagger(built.prompts, mean, named, settings, built.embeddings)


def stand_in_statistics(job: Job[C]) -> PhotoStatistics | None:
    """The shipped ones, if they suit the encoder and the job has too few photos of its own."""
    return shipped_statistics(job.recipe.encoder) if len(job.photos or ()) < MIN_PHOTOS else None


def adapt_to_photos(job: Job[C], memory: Memory) -> Tensor | None:
    """To the job's photos, which are returned as queries; or else to the shipped statistics."""
    if shipped := stand_in_statistics(job):
        memory.photo_mean, memory.nearness_range = shipped
        return None
    assert job.photos
    features = torch.from_numpy(job.features(job.photos))
    memory.adapt(features, job.recipe.consensus.hub_penalty)
    if job.world.leads:
        measured = PhotoStatistics(memory.photo_mean, memory.nearness_range)
        measured.write(job.work_folder, job.recipe.encoder)
    return memory.queries(memory.project(features))
