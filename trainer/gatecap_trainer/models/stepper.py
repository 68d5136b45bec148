"""A PyTorch decoder as the `Stepper` that a pipeline decodes with."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from gatecap.arrays import Floats, Ints
from gatecap.backend import Step


@dataclass(frozen=True)
class TorchStepper:
    run: Callable[..., Sequence[Tensor]]
    device: torch.device | str = "cpu"

    @torch.inference_mode()
    def step(self, token: Ints, state: Floats, condition: Floats) -> Step:
        inputs = (torch.from_numpy(array).to(self.device) for array in (token, state, condition))
        return Step(*(output.cpu().numpy() for output in self.run(*inputs)))
