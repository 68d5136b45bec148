"""A field's memory: its sentences as vectors, and where its photos lie."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional as F

from gatecap_trainer.adaptation.base import Base
from gatecap_trainer.adaptation.embedding import Embedder
from gatecap_trainer.adaptation.graphs import FieldMemory
from gatecap_trainer.adaptation.settings import AdaptRecipe
from gatecap_trainer.captioner.student import Student, choose_teachers
from gatecap_trainer.data.corpus import Corpus
from gatecap_trainer.methods.consensus.agreement import Agreement
from gatecap_trainer.methods.consensus.building import remember
from gatecap_trainer.tokens import Sentence

_SENTENCES_FOR_TOPICS = 5000


def teach_student(
    sentences: Sequence[Sentence], corpus: Corpus, base: Base, embedder: Embedder
) -> Student:
    recipe = base.recipe
    count = max(round(recipe.field.teacher_share * len(sentences)), recipe.field.least_teachers)
    teachers = choose_teachers(sentences, min(count, recipe.consensus.teachers))
    texts = [corpus.tokenizer.join(x.tokens) for x in teachers]
    taught = embedder.texts(texts, "Embedding sentences").numpy()
    return Student.fit([x.plain for x in teachers], taught, recipe.student)


def field_memory(
    sentences: Sequence[Sentence],
    corpus: Corpus,
    student: Student,
    agreement: Agreement,
    photos: Tensor | None,
    base: Base,
) -> FieldMemory:
    """`photos` are the features of enough of the field's own."""
    recipe, settings = base.recipe, base.recipe.field
    embeddings = torch.from_numpy(student.embed([x.plain for x in sentences]))
    memory, projection = remember(embeddings, corpus.weights, agreement, recipe)
    text_mean = student.tensors["mean"] + projection.centre
    lengths = ((embeddings - projection.centre) @ projection.axes).norm(dim=1)
    if photos is None:
        everyday = settings.photo_mean_share * base.means["photo_mean"]
        memory.photo_mean = settings.text_mean_share * text_mean + everyday
    else:
        memory.adapt(photos, recipe.consensus.hub_penalty)
    axes, spread = base.memory_axes
    more = {
        "text_mean": text_mean,
        "lengths": lengths,
        "gist_spread": spread,
        "from_gist": axes.T @ projection.axes,
    }
    return FieldMemory(memory.state_dict() | more, recipe.memory)


def topics(memory: FieldMemory, base: Base, embedder: Embedder) -> Tensor:
    """(built-in labels, 1): the mean cosine of each to its nearest few sentences."""
    centred = (memory.vectors() * memory.lengths.unsqueeze(1))[:_SENTENCES_FOR_TOPICS]
    sentences = F.normalize(centred @ memory.axes.T + memory.text_mean - embedder.prompt_mean)
    nearest = (base.directions @ sentences.T).topk(base.recipe.field.nearest, dim=1).values
    return nearest.mean(dim=1, keepdim=True)


def with_allowances(
    recipe: AdaptRecipe, memory: FieldMemory, photos: Tensor | None, is_english: bool
) -> AdaptRecipe:
    """Familiarity for a text that is further than most from its own photos."""
    settings, bias = recipe.field, recipe.in_field.bias
    if photos is not None:
        no_gist = torch.zeros(len(photos), len(memory.gist_spread))
        nearness = memory.recall(photos, no_gist, torch.zeros(1), settings.nearest)[1]
        bias += recipe.in_field.nearness * max(
            settings.typical_nearness - nearness.median().item(), 0
        )
    else:
        shortfall = max(math.log(settings.full_text / len(memory.lengths)), 0.0)
        bias += settings.short_text_bonus * shortfall
        bias += 0.0 if is_english else settings.other_language_bonus
    return recipe.model_copy(update={"in_field": recipe.in_field.model_copy(update={"bias": bias})})
