"""The map from text into the memory's space. A run keeps it, so that it can take more text."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import torch
from torch import Tensor

from gatecap_trainer.captioner.student import Student
from gatecap_trainer.tokens import Sentence


class Projection(NamedTuple):
    """From sentences' embeddings to their principal components, with lengths evened out."""

    centre: Tensor  # (features,)
    axes: Tensor  # (features, dimensions)
    mean_length: Tensor
    length_kept: Tensor

    @classmethod
    def fit(cls, embeddings: Tensor, dimensions: int, length_kept: float) -> Self:
        centre = embeddings.mean(dim=0)
        covariance = embeddings.T @ embeddings / len(embeddings) - centre.outer(centre)
        dimensions = min(dimensions, len(embeddings) // 2)
        axes = torch.linalg.eigh(covariance.double())[1].flip(1)[:, :dimensions].float()
        mean_length = _lengths(embeddings @ axes - centre @ axes).mean()
        return cls(centre, axes, mean_length, torch.tensor(length_kept, dtype=torch.float64))

    def __call__(self, embeddings: Tensor) -> Tensor:
        vectors = embeddings @ self.axes - self.centre @ self.axes
        lengths = _lengths(vectors)
        return vectors / lengths * (lengths / self.mean_length) ** self.length_kept.item()


@dataclass(frozen=True)
class TextMap:
    student: Student
    projection: Projection

    def __call__(self, sentences: Sequence[Sentence]) -> Tensor:
        """(sentences, dimensions): as `Memory.vectors` has them, before rounding to bytes."""
        return self.projection(torch.from_numpy(self.student.embed([x.plain for x in sentences])))


def _lengths(vectors: Tensor) -> Tensor:
    lengths: Tensor = vectors.norm(dim=1, keepdim=True)
    return lengths.clamp(min=1e-9)
