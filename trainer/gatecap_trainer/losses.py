"""The losses of Honda et al. (Eq. 10 to 12)."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from gatecap_trainer.model import GatedDecoder, Mixed
from gatecap_trainer.settings import Fitting
from gatecap_trainer.tokens import PAD

Losses = dict[str, Tensor]


class Batch(NamedTuple):
    condition: Tensor  # (batch, condition size)
    targets: Tensor  # (batch, time)
    gate_labels: Tensor  # (batch, time), true on object words


def word_log_probs(decoder: GatedDecoder, mixed: Mixed, targets: Tensor) -> Tensor:
    """(batch, time), and 0 on padding, which the costly output layer never sees."""
    real = targets != PAD
    losses = F.cross_entropy(decoder.output(mixed.states[real]), targets[real], reduction="none")
    return torch.zeros_like(mixed.gate_logits).masked_scatter(real, -losses)


def caption_losses(decoder: GatedDecoder, batch: Batch, fitting: Fitting, parts: int = 1) -> Losses:
    """Means over tokens. With `parts`, the sum of the means of that many equal parts."""
    real = batch.targets != PAD
    time = int(real.sum(dim=1).max())
    targets, real = batch.targets[:, :time], real[:, :time]

    def mean(losses: Tensor) -> Tensor:
        totals = (losses * real).reshape(parts, -1).sum(dim=1)
        return (totals / real.reshape(parts, -1).sum(dim=1)).sum()

    mixed = decoder(batch.condition, targets)
    losses = {"words": mean(-word_log_probs(decoder, mixed, targets))}
    if decoder.settings.gate != "none" and fitting.gate_weight:
        losses["gate"] = mean(gate_losses(mixed.gate_logits, batch.gate_labels[:, :time], fitting))
    return losses


def gate_losses(gate_logits: Tensor, labels: Tensor, fitting: Fitting) -> Tensor:
    alpha = gate_logits.new_tensor(fitting.gate_alpha)
    return fitting.gate_weight * F.binary_cross_entropy_with_logits(
        gate_logits, labels.float(), pos_weight=alpha, reduction="none"
    )
