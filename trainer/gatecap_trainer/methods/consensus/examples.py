"""Training examples without pairs: simulated queries, their neighbours, and the consensus."""

from collections.abc import Iterable, Iterator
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
from gatecap_trainer.methods.consensus.settings import ConsensusRecipe, Simulation
from gatecap_trainer.progress import track
from gatecap_trainer.tensor_files import read_tensors, write_tensors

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
    recipe: ConsensusRecipe,
) -> Examples:
    enough = max(1, memory.neighbours // recipe.simulation.neighbours_a_target)
    queries, batches = (
        _simulate(memory, photo_queries, count, recipe),
        -(-count // _QUERIES_AT_ONCE),
    )
    targets = min(recipe.consensus.targets, enough)
    return find_consensus(queries, batches, memory, agreement, recipe, targets)


def find_consensus(
    queries: Iterable[Tensor],
    batches: int,
    memory: Memory,
    agreement: Agreement,
    recipe: ConsensusRecipe,
    targets: int,
) -> Examples:
    """`queries` come in this many batches, of which the first is the largest."""
    settings, vectors = recipe.consensus, memory.vectors()
    candidates = min(settings.candidates, memory.neighbours)
    columns: list[Tensor] = []
    done = 0
    for _, batch in zip(track(range(batches), "Finding consensus"), queries, strict=True):
        rows, weights = memory.search(batch, vectors)
        scores = agreement.of_nearest(candidates, Neighbours(rows.numpy(), weights.numpy()))
        nearness = settings.temperature * weights[:, :candidates].clamp(min=1e-30).log()
        ranking = torch.from_numpy(scores) + settings.nearness_weight * nearness
        best = rows.gather(1, ranking.topk(min(targets, candidates), dim=1).indices)
        found = memory.blend(vectors[rows], weights), rows.int(), weights, best
        # Kept apart, each batch's few results would pin the heap that its search had freed.
        columns = columns or [x.new_empty(batches * len(x), x.shape[1]) for x in found]
        for column, part in zip(columns, found, strict=True):
            column[done : done + len(batch)] = part
        done += len(batch)
    return Examples(*(column[:done] for column in columns))


def _simulate(
    memory: Memory, photo_queries: Tensor | None, count: int, recipe: ConsensusRecipe
) -> Iterator[Tensor]:
    simulation, generator = recipe.simulation, torch.Generator().manual_seed(recipe.seed)
    directions = F.normalize(memory.vectors(), dim=1)
    for start in range(0, count, _QUERIES_AT_ONCE):
        size = min(_QUERIES_AT_ONCE, count - start)
        queries = _mix_sentences(directions, size, simulation, generator)
        noise = F.normalize(torch.randn(queries.shape, generator=generator) * memory.spread, dim=1)
        noise *= simulation.noise
        if photo_queries is not None:
            share = simulation.photo_repeats * len(photo_queries) / count
            real = int(size * min(share, simulation.max_photo_share))
            picks = torch.randint(len(photo_queries), (real,), generator=generator)
            queries[:real], noise[:real] = (
                photo_queries[picks],
                noise[:real] * simulation.photo_noise,
            )
        yield F.normalize(queries + noise, dim=1)


def _mix_sentences(
    directions: Tensor, count: int, settings: Simulation, generator: torch.Generator
) -> Tensor:
    """A photo shows more than one sentence says: add two that are loosely like it."""
    sentences = directions[torch.randint(len(directions), (count,), generator=generator)]
    pool = directions[torch.randperm(len(directions), generator=generator)[: settings.loose_pool]]
    loose = (sentences @ pool.T).topk(max(2, int(settings.loose_share * len(pool))), dim=1).indices
    picks = loose.gather(1, torch.randint(loose.shape[1], (count, 2), generator=generator))
    return F.normalize(sentences + settings.loose_weight * pool[picks].sum(dim=1), dim=1)
