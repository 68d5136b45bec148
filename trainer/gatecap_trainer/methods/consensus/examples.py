"""Training examples without pairs: simulated queries, their neighbours, and the consensus."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from gatecap.arrays import Ints
from gatecap_trainer.methods.consensus.agreement import Agreement, Neighbours
from gatecap_trainer.methods.consensus.memory import Memory
from gatecap_trainer.progress import track
from gatecap_trainer.recipes.schema import Consensus
from gatecap_trainer.tensor_files import read_tensors, write_tensors

# These make simulated queries as far from their neighbours, and as mixed, as real photos are.
_LOOSE_SHARE, _LOOSE_WEIGHT, _NOISE = 0.012, 0.7, 1.0
_LOOSE_POOL = 4096
# A real photo is a query at most this often, each time with fresh noise.
_PHOTO_REPEATS, _PHOTO_NOISE, _MAX_PHOTO_SHARE = 10, 0.6, 0.25
_QUERIES_AT_ONCE = 256


@dataclass(frozen=True)
class Examples:
    conditions: Tensor  # (queries, dimensions)
    rows: Tensor  # (queries, neighbours), int32
    weights: Tensor  # (queries, neighbours)
    targets: Tensor  # (queries, targets): memory rows, the most agreed first

    def __len__(self) -> int:
        return len(self.conditions)

    def neighbours(self, queries: Ints) -> Neighbours:
        return Neighbours(
            self.rows.numpy()[queries].astype(np.int64), self.weights.numpy()[queries]
        )

    def write(self, path: Path) -> None:
        write_tensors(path, {"examples": vars(self)})

    @classmethod
    def read(cls, path: Path) -> Self:
        return cls(**read_tensors(path)[0]["examples"])


def make_examples(
    memory: Memory,
    agreement: Agreement,
    photo_queries: Tensor | None,
    count: int,
    settings: Consensus,
    seed: int,
) -> Examples:
    generator = torch.Generator().manual_seed(seed)
    vectors = memory.vectors()
    directions = F.normalize(vectors, dim=1)
    candidates = min(settings.candidates, memory.neighbours)
    # In a small corpus the fifth best is already about something else.
    targets = min(settings.targets, max(1, memory.neighbours // 12), candidates)
    parts = []
    for start in track(range(0, count, _QUERIES_AT_ONCE), "Finding consensus"):
        size = min(_QUERIES_AT_ONCE, count - start)
        queries = _mix_sentences(directions, size, generator)
        noise = F.normalize(torch.randn(queries.shape, generator=generator) * memory.spread, dim=1)
        noise *= _NOISE
        if photo_queries is not None:
            real = int(size * min(_PHOTO_REPEATS * len(photo_queries) / count, _MAX_PHOTO_SHARE))
            picks = torch.randint(len(photo_queries), (real,), generator=generator)
            queries[:real], noise[:real] = photo_queries[picks], noise[:real] * _PHOTO_NOISE
        rows, weights = memory.search(F.normalize(queries + noise, dim=1), vectors)
        scores = agreement.of_nearest(candidates, Neighbours(rows.numpy(), weights.numpy()))
        nearness = settings.temperature * weights[:, :candidates].clamp(min=1e-30).log()
        ranking = torch.from_numpy(scores) + settings.nearness_weight * nearness
        best = rows.gather(1, ranking.topk(targets, dim=1).indices)
        parts.append((memory.blend(vectors[rows], weights), rows.int(), weights, best))
    return Examples(*map(torch.cat, zip(*parts, strict=True)))


def _mix_sentences(directions: Tensor, count: int, generator: torch.Generator) -> Tensor:
    """A photo shows more than one sentence says: add two that are loosely like it."""
    sentences = directions[torch.randint(len(directions), (count,), generator=generator)]
    pool = directions[torch.randperm(len(directions), generator=generator)[:_LOOSE_POOL]]
    loose = (sentences @ pool.T).topk(max(2, int(_LOOSE_SHARE * len(pool))), dim=1).indices
    picks = loose.gather(1, torch.randint(loose.shape[1], (count, 2), generator=generator))
    return F.normalize(sentences + _LOOSE_WEIGHT * pool[picks].sum(dim=1), dim=1)
