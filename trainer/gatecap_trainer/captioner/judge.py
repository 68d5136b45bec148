"""The small networks that turn signals into probabilities."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from gatecap_trainer.tensor_files import Tensors

_MEMBERS, _WIDTH = 4, 24


class Judge(nn.Module):
    """The mean of a few networks, each a linear map and one hidden layer beside it."""

    mean: Tensor
    scale: Tensor

    def __init__(self, signals: int, verdicts: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(signals))
        self.register_buffer("scale", torch.ones(signals))
        self.linear = nn.Linear(signals, verdicts)
        self.hidden = nn.Linear(signals, _MEMBERS * _WIDTH)
        self.output = nn.Parameter(torch.zeros(_MEMBERS, _WIDTH, verdicts))

    @classmethod
    def of(cls, tensors: Tensors) -> "Judge":
        judge = cls(len(tensors["mean"]), len(tensors["linear.bias"]))
        judge.load_state_dict(tensors)
        return judge.requires_grad_(False)

    def hear(self, blocks: Sequence[Tensor], start: int = 0) -> Tensor:
        """What some of the signals add to each unit. Signals that stay the same are heard once.

        Each block is (..., signals), and the first begins at the signal `start`.
        """
        weights = torch.cat([self.hidden.weight, self.linear.weight]) * self.scale
        heard = torch.cat([self.hidden.bias, self.linear.bias]) - weights @ self.mean
        heard = heard * (start == 0)
        for block in blocks:
            heard = heard + block @ weights[:, start : (start := start + block.shape[-1])].T
        return heard

    def forward(self, heard: Tensor) -> Tensor:
        """From the sum of what it heard to logits, (..., verdicts)."""
        hidden, linear = heard.split(_MEMBERS * _WIDTH, dim=-1)
        logits: Tensor = linear + F.silu(hidden) @ (self.output.flatten(0, 1) / _MEMBERS)
        return logits

    def members(self, signals: Tensor) -> Tensor:
        """(..., members, verdicts). Each is fitted alone, so that their errors differ."""
        inputs = (signals - self.mean) * self.scale
        hidden = F.silu(self.hidden(inputs)).unflatten(-1, (_MEMBERS, _WIDTH))
        own = torch.einsum("...mw,mwv->...mv", hidden, self.output)
        logits: Tensor = self.linear(inputs).unsqueeze(-2) + own
        return logits
