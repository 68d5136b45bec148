"""The memory: sentence vectors, and the search that turns a photo into the decoder's condition."""

from collections.abc import Mapping
from typing import Self

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from gatecap_trainer.methods.consensus.byte_matrix import ByteMatrix
from gatecap_trainer.methods.consensus.settings import MemorySettings

_ROWS_AT_ONCE = 8192
_CLIPPED_AT = 2.5  # standard deviations

FAMILIARITY_THRESHOLD = 0.5


class Memory(nn.Module):
    """`forward` is the bundle's condition graph."""

    photo_mean: Tensor  # (features,)
    axes: Tensor  # (features, dimensions): the sentences' principal components
    whitening: Tensor  # (dimensions, dimensions), for photos
    codes: Tensor  # (sentences, dimensions), int8: times `steps`, these are the vectors
    steps: Tensor  # (dimensions,)
    hubness: Tensor  # (sentences,): taken off the scores; high if near every photo, or oddly worded
    spread: Tensor  # (dimensions,): evens out the condition's components
    nearness_range: Tensor  # the nearness of an unfamiliar photo, and of a typical one

    def __init__(self, tensors: Mapping[str, Tensor], settings: MemorySettings) -> None:
        super().__init__()
        self.settings = settings
        self.neighbours, self.temperature = (
            int(tensors["search_settings"][0]),
            float(tensors["search_settings"][1]),
        )
        for name, tensor in tensors.items():
            self.register_buffer(name, tensor)
        self._packed = ByteMatrix(self.codes)

    @classmethod
    def of_vectors(
        cls,
        vectors: Tensor,
        axes: Tensor,
        neighbours: int,
        temperature: float,
        settings: MemorySettings,
        bits: int = 8,
    ) -> Self:
        """From what a `Projection` with these axes makes of the sentences. Then `adapt` it."""
        largest = 2 ** (bits - 1) - 1
        # With few levels, clipping the rare large values loses less than coarse steps would.
        ranges = vectors.abs().amax(dim=0) if bits == 8 else _CLIPPED_AT * vectors.std(dim=0)
        steps = ranges.clamp(min=1e-9) / largest
        spread = vectors.std(dim=0).clamp(min=1e-6).sqrt()
        return cls(
            {
                "search_settings": torch.tensor([neighbours, temperature]),
                "photo_mean": torch.zeros(len(axes)),
                "axes": axes.contiguous(),
                "whitening": torch.eye(axes.shape[1]),
                "codes": (vectors / steps).round().clamp(-largest - 1, largest).to(torch.int8),
                "steps": steps,
                "hubness": torch.zeros(len(vectors)),
                "spread": spread,
                "nearness_range": torch.tensor([0.0, 1.0]),
            },
            settings,
        )

    def add_bias(self, bonuses: Tensor) -> None:
        """Add to each sentence's score, whatever the query."""
        self.hubness = self.hubness - bonuses

    def adapt(self, features: Tensor, hub_penalty: float) -> None:
        """Learn from unpaired photos where they lie, how they vary, and what is near them all."""
        self.photo_mean = F.normalize(features, dim=1).mean(dim=0)
        projected = self.project(features)
        variances, axes = torch.linalg.eigh(projected.T @ projected / len(projected))
        floor = self.settings.whitening_floor * variances.mean() + 1e-9
        self.whitening = axes * (variances + floor) ** -self.settings.whitening_power @ axes.T
        queries, vectors = self.queries(projected), self.vectors()
        nearest = [
            (part @ queries.T).topk(min(self.settings.hub_photos, len(queries))).values.mean(dim=1)
            for part in vectors.split(_ROWS_AT_ONCE)
        ]
        self.add_bias(-hub_penalty * torch.cat(nearest))
        nearness = torch.cat(
            [
                self._nearness(part, vectors[self.search(self.queries(part), vectors)[0]])
                for part in projected.split(256)
            ]
        )
        low, typical = nearness.quantile(torch.tensor([self.settings.unfamiliar_share, 0.5]))
        self.nearness_range = torch.stack([low, typical.clamp(min=low + 1e-3)])

    def vectors(self) -> Tensor:
        return self.codes.float() * self.steps

    def project(self, features: Tensor) -> Tensor:
        """Photos among the sentences. What the sentences cannot express is lost from the length."""
        return F.normalize(F.normalize(features, dim=1) - self.photo_mean, dim=1) @ self.axes

    def queries(self, projected: Tensor) -> Tensor:
        return F.normalize(projected @ self.whitening, dim=1)

    def search(self, queries: Tensor, vectors: Tensor) -> tuple[Tensor, Tensor]:
        """The rows of each query's neighbours, nearest first, and their weights."""
        return self._nearest(queries @ vectors.T)

    def _nearest(self, similarities: Tensor) -> tuple[Tensor, Tensor]:
        scores, rows = (similarities - self.hubness).topk(self.neighbours, dim=1)
        return rows, (scores / self.temperature).softmax(dim=1)

    def blend(self, neighbours: Tensor, weights: Tensor) -> Tensor:
        """The condition: the neighbours' weighted mean, with components of about unit size."""
        mean = (weights.unsqueeze(1) @ neighbours).squeeze(1) / self.spread
        condition: Tensor = F.normalize(mean, dim=1) * mean.shape[1] ** 0.5
        return condition

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        projected = self.project(features)
        rows, weights = self._nearest(self._packed.dot(self.queries(projected) * self.steps))
        neighbours = self._packed.take(rows) * self.steps  # (batch, neighbours, dimensions)
        return self.blend(neighbours, weights), self.familiarity(projected, neighbours)

    def familiarity(self, projected: Tensor, neighbours: Tensor) -> Tensor:
        low, typical = self.nearness_range[:1], self.nearness_range[1:]
        odds = torch.tensor(self.settings.typical_familiarity).logit().item()
        nearness = self._nearness(projected, neighbours)
        return ((nearness - low) / (typical - low) * odds).sigmoid().unsqueeze(1)

    def _nearness(self, projected: Tensor, neighbours: Tensor) -> Tensor:
        """The mean cosine to the nearest few of the neighbours."""
        few = max(1, self.neighbours // self.settings.nearest_one_in)
        nearest = F.normalize(neighbours[:, :few], dim=2)
        return (nearest * projected.unsqueeze(1)).sum(dim=2).mean(dim=1)
