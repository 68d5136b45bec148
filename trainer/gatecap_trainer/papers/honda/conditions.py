"""What the decoder is given in the object recipes. Each is a bundle's condition graph."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

from gatecap_trainer.papers.honda.settings import HondaRecipe


class ImageFeatures(nn.Module):
    """The encoder's features, whole or as their first principal components."""

    mean: Tensor | None
    axes: Tensor

    def __init__(self, tensors: Mapping[str, Tensor]) -> None:
        super().__init__()
        for name in ("mean", "axes"):
            self.register_buffer(name, tensors.get(name))

    def forward(self, features: Tensor) -> Tensor:
        return features.clone() if self.mean is None else (features - self.mean) @ self.axes


class LabelShares(nn.Module):
    """The weights of a mean over the detected labels: the paper's model without the image."""

    def __init__(self, threshold: float) -> None:
        super().__init__()
        self.threshold = threshold

    def forward(self, scores: Tensor) -> Tensor:
        detected = (scores >= self.threshold).float()
        return detected / detected.sum(dim=1, keepdim=True).clamp(min=1)


def object_condition(recipe: HondaRecipe, tensors: Mapping[str, Tensor]) -> nn.Module:
    by_labels = recipe.decoder.sees == "labels"
    return LabelShares(recipe.detector.threshold) if by_labels else ImageFeatures(tensors)


def principal_components(features: Tensor, count: int) -> dict[str, Tensor]:
    """The map of `ImageFeatures`. Being linear, it changes only how fast W_a learns."""
    if not count:
        return {}
    variances, axes = torch.linalg.eigh(features.T.cov())
    variances, axes = variances.flip(0)[:count], axes.flip(1)[:, :count]
    return {"mean": features.mean(dim=0), "axes": axes / variances.mean().sqrt()}
