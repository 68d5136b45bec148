"""The processes that train together: one, or those that torchrun started."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta

import torch
from torch import distributed

from gatecap.errors import SetupError

# The others wait while the first process embeds a corpus, which can take hours.
_TIMEOUT = timedelta(days=2)


@dataclass(frozen=True)
class Processes:
    device: torch.device
    rank: int = 0
    count: int = 1

    @property
    def leads(self) -> bool:
        """Only the leader writes files and messages."""
        return self.rank == 0

    @contextmanager
    def leader_first(self) -> Iterator[None]:
        """The leader runs the block and fills the caches; then the others run it."""
        if not self.leads:
            self.wait()
        yield
        if self.leads:
            self.wait()

    def wait(self) -> None:
        if self.count > 1:
            distributed.barrier()

    def leaders(self, value: float) -> float:
        """The leader's value, so that all decide alike."""
        shared = torch.tensor(value, dtype=torch.float64, device=self.device)
        if self.count > 1:
            distributed.broadcast(shared, 0)
        return shared.item()


@contextmanager
def join_processes(device: str = "auto") -> Iterator[Processes]:
    if device == "cuda" and not torch.cuda.is_available():
        raise SetupError("--device cuda was asked for, but PyTorch finds no CUDA device.")
    torch.set_flush_denormal(True)  # saturated gates make denormals, which CPUs are very slow at
    chosen = torch.device("cpu")
    if device != "cpu" and torch.cuda.is_available():
        chosen = torch.device("cuda", int(os.environ.get("LOCAL_RANK", "0")))
        torch.cuda.set_device(chosen)
    if int(os.environ.get("WORLD_SIZE", "1")) == 1:
        yield Processes(chosen)
        return
    distributed.init_process_group("nccl" if chosen.type == "cuda" else "gloo", timeout=_TIMEOUT)
    try:
        yield Processes(chosen, distributed.get_rank(), distributed.get_world_size())
    finally:
        distributed.destroy_process_group()
