"""What the decoder is given in the object recipes. Each is a bundle's condition graph."""

from torch import Tensor, nn

from gatecap_trainer.settings import Recipe


class ImageFeatures(nn.Module):
    def forward(self, features: Tensor) -> Tensor:
        return features.clone()


class LabelShares(nn.Module):
    """The weights of a mean over the detected labels: the paper's model without the image."""

    def __init__(self, threshold: float) -> None:
        super().__init__()
        self.threshold = threshold

    def forward(self, scores: Tensor) -> Tensor:
        detected = (scores >= self.threshold).float()
        return detected / detected.sum(dim=1, keepdim=True).clamp(min=1)


def object_condition(recipe: Recipe) -> nn.Module:
    by_labels = recipe.decoder.sees == "labels"
    return LabelShares(recipe.detector.threshold) if by_labels else ImageFeatures()
