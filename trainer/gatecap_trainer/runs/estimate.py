"""Short trials on this machine, from which a method tells how long its steps will take."""

import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import torch
from torch import nn

from gatecap_trainer.data.photos import Photos
from gatecap_trainer.models.image_encoder import identity
from gatecap_trainer.models.text_encoder import TextEncoder
from gatecap_trainer.runs.job import Job

T = TypeVar("T")
Cost = tuple[str, float]  # a step, and its seconds


def text_cost(encoder: TextEncoder, texts: Sequence[str]) -> Cost:
    """The time to embed the texts that the cache lacks."""
    return "embedding text", extrapolate(encoder.compute, encoder.missing(texts), 8)


def photo_costs(job: Job[Any]) -> Iterator[Cost]:
    if photos := job.photos:
        network = job.encoder, identity(job.recipe.encoder)
        yield "embedding photos", seconds_through(photos, *network, job.processes.device)


def seconds_through(photos: Photos, network: nn.Module, name: str, device: torch.device) -> float:
    """The time that `Photos.through` will take."""
    return extrapolate(lambda x: photos.compute(network, x, device), photos.missing(name), 2)


def extrapolate(work: Callable[[list[T]], object], items: Sequence[T], trial: int) -> float:
    if not items:
        return 0
    sample = list(items[:trial])
    work(sample[:1])  # loads the model
    return timed(lambda: work(sample)) * len(items) / len(sample)


def timed(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started
