"""The losses of Honda et al. (Eq. 10 to 12)."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from gatecap_trainer.models.decoder import GatedDecoder, Mixed
from gatecap_trainer.recipes.schema import Fitting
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


def caption_losses(
    decoder: GatedDecoder, batch: Batch, fitting: Fitting, *, parts: int = 1, graded: bool = False
) -> Losses:
    """Means over tokens.

    Args:
        parts: Sum the means of this many equal parts of the batch.
        graded: Label the gate of other words than objects with their `dependence`, and not with 0.
    """
    real = batch.targets != PAD
    time = int(real.sum(dim=1).max())
    targets, real = batch.targets[:, :time], real[:, :time]

    def mean(losses: Tensor) -> Tensor:
        totals = (losses * real).reshape(parts, -1).sum(dim=1)
        return (totals / real.reshape(parts, -1).sum(dim=1)).sum()

    mixed = decoder(batch.condition, targets)
    log_probs = word_log_probs(decoder, mixed, targets)
    losses = {"words": mean(-log_probs)}
    if decoder.settings.gate != "none" and fitting.gate_weight:
        labels = batch.gate_labels[:, :time].float()
        if graded:
            others = batch.condition.roll(1, 0)
            labels = labels.maximum(dependence(decoder, others, targets, log_probs, fitting))
        losses["gate"] = mean(gate_losses(mixed.gate_logits, labels, fitting))
    return losses


def gate_losses(gate_logits: Tensor, labels: Tensor, fitting: Fitting) -> Tensor:
    alpha = gate_logits.new_tensor(fitting.gate_alpha)
    return fitting.gate_weight * F.binary_cross_entropy_with_logits(
        gate_logits, labels.float(), pos_weight=alpha, reduction="none"
    )


@torch.no_grad()
def dependence(
    decoder: GatedDecoder, others: Tensor, rows: Tensor, log_probs: Tensor, fitting: Fitting
) -> Tensor:
    """From 0 to 1, how much less likely each word is under the conditions of other photos."""
    drops = log_probs - word_log_probs(decoder, decoder(others, rows), rows)
    return 1 - (-drops.clamp(min=0) / fitting.typical_drop).exp()
