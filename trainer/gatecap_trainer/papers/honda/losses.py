"""The losses of Honda et al. (Eq. 10 to 12)."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from gatecap_trainer.loop.fit import Losses
from gatecap_trainer.papers.honda.decoder import GatedDecoder, Mixed
from gatecap_trainer.papers.honda.settings import Fitting
from gatecap_trainer.tokens import PAD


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
    decoder: GatedDecoder, batch: Batch, fitting: Fitting, *, parts: int = 1
) -> Losses:
    """Means over tokens, summed over `parts` equal parts of the batch."""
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
        labels, alpha = (
            batch.gate_labels[:, :time].float(),
            log_probs.new_tensor(fitting.gate_alpha),
        )
        each = F.binary_cross_entropy_with_logits(
            mixed.gate_logits, labels, pos_weight=alpha, reduction="none"
        )
        losses["gate"] = mean(fitting.gate_weight * each)
    return losses
