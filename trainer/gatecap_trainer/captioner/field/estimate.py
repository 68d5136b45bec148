"""How long a field's writer will take on this machine, by a short trial."""

import time
from statistics import fmean

import torch
from torch import nn

from gatecap_trainer.captioner.field.building import field_fitting
from gatecap_trainer.captioner.settings import PlanningRecipe
from gatecap_trainer.captioner.writer import Writer
from gatecap_trainer.data.corpus import Corpus

_TRIALS, _JOINERS = 3, 50
_PADDING = 1.8  # the longest sentence of a batch, beside the mean


def writer_seconds(
    corpus: Corpus, recipe: PlanningRecipe, device: torch.device, more_steps: int = 0
) -> float:
    own, (steps, fitting) = recipe.field, field_fitting(sum(corpus.weights), recipe)
    length = round(_PADDING * fmean(len(x.tokens) for x in corpus.sentences)) + 1
    writer = Writer(nn.Embedding(2, own.width), _JOINERS, own.slots, own.writing).to(device)
    plans, tokens = (
        torch.ones(fitting.batch_size, x, dtype=torch.int64)
        for x in (min(length, own.slots), length)
    )
    times = []
    for _ in range(_TRIALS + 1):  # the first warms up
        loss = writer.loss([(plans, plans, tokens, tokens)])
        loss.backward()  # type: ignore[no-untyped-call]
        loss.item()
        times.append(time.perf_counter())
    return (steps + more_steps) * (times[-1] - times[0]) / _TRIALS
