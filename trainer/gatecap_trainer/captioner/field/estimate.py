"""How long a writer will take on this machine, by a short trial."""

import time
from collections.abc import Callable
from statistics import fmean

import torch
from torch import Tensor, nn

from gatecap.text.vocabulary import SPECIAL_TOKENS, UNKNOWN
from gatecap_trainer.captioner.field.building import field_fitting
from gatecap_trainer.captioner.field.writer import FieldWriter
from gatecap_trainer.captioner.settings import PlanningRecipe
from gatecap_trainer.captioner.writer import Writer
from gatecap_trainer.data.corpus import Corpus

_TRIALS, _JOINERS = 3, 50
_PADDING = 1.3  # the longest sentence of a batch, beside the mean


def writer_seconds(
    corpus: Corpus, recipe: PlanningRecipe, device: torch.device, more_steps: int = 0
) -> float:
    steps, fitting = field_fitting(sum(corpus.weights), recipe)
    length = round(_PADDING * fmean(len(x.tokens) for x in corpus.sentences))
    # Many of a text's words are in one sentence only, and are left out.
    tokens = min(len(corpus.words) // 2, recipe.field.most_words) + len(SPECIAL_TOKENS)
    writer = FieldWriter(tokens, 0, recipe.field).to(device)
    rows = [[UNKNOWN] * length] * fitting.batch_size
    return (steps * fitting.epochs + more_steps) * _step_seconds(lambda: writer.loss(rows))


def builtin_writer_seconds(corpus: Corpus, recipe: PlanningRecipe, device: torch.device) -> float:
    size, length = recipe.fitting.batch_size, round(fmean(len(x.tokens) for x in corpus.sentences))
    steps = recipe.fitting.epochs * len(corpus.sentences) / size
    settings, slots = recipe.writing, length // 2 + 1
    writer = Writer(nn.Embedding(2, settings.width), _JOINERS, slots, settings).to(device)
    plans, tokens = (torch.ones(size, x, dtype=torch.int64) for x in (slots, length))
    return steps * _step_seconds(lambda: writer.loss([(plans, plans, tokens, tokens)]))


def _step_seconds(step: Callable[[], Tensor]) -> float:
    times = []
    for _ in range(_TRIALS + 1):  # the first warms up
        loss = step()
        loss.backward()
        loss.item()
        times.append(time.perf_counter())
    return (times[-1] - times[0]) / _TRIALS
