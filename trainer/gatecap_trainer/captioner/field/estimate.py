"""How long a writer will take on this machine, by a short trial."""

import time
from statistics import fmean

import torch
from torch import nn

from gatecap_trainer.captioner.field.building import field_fitting
from gatecap_trainer.captioner.settings import PlanningRecipe, Writing
from gatecap_trainer.captioner.writer import Writer
from gatecap_trainer.data.corpus import Corpus

_TRIALS, _JOINERS = 3, 50
_PADDING = 1.8  # the longest sentence of a batch, beside the mean


def writer_seconds(
    corpus: Corpus, recipe: PlanningRecipe, device: torch.device, more_steps: int = 0
) -> float:
    own, (steps, fitting) = recipe.field, field_fitting(sum(corpus.weights), recipe)
    length = round(_PADDING * fmean(len(x.tokens) for x in corpus.sentences)) + 1
    batch = fitting.batch_size, min(length, own.slots), length
    return (steps + more_steps) * _step_seconds(own.writing, *batch, device)


def builtin_writer_seconds(corpus: Corpus, recipe: PlanningRecipe, device: torch.device) -> float:
    size, length = recipe.fitting.batch_size, round(fmean(len(x.tokens) for x in corpus.sentences))
    steps = recipe.fitting.epochs * len(corpus.sentences) / size
    return steps * _step_seconds(recipe.writing, size, length // 2 + 1, length, device)


def _step_seconds(
    settings: Writing, size: int, slots: int, length: int, device: torch.device
) -> float:
    writer = Writer(nn.Embedding(2, settings.width), _JOINERS, slots, settings).to(device)
    plans, tokens = (torch.ones(size, x, dtype=torch.int64) for x in (slots, length))
    times = []
    for _ in range(_TRIALS + 1):  # the first warms up
        loss = writer.loss([(plans, plans, tokens, tokens)])
        loss.backward()
        loss.item()
        times.append(time.perf_counter())
    return (times[-1] - times[0]) / _TRIALS
