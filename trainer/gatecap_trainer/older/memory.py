"""The memory of a retired run: its sentences' vectors, and the search for a photo's neighbours."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from gatecap_trainer.tensor_files import Tensors

Settings = Mapping[str, Any]  # the run's recipe, as it was stored

_FORMAT_1 = {"nearest_one_in": 20, "typical_familiarity": 0.9}
_SHORTLIST = 2  # times the neighbours
_LEAST_SHARE = 0.03


class Memory(nn.Module):
    """The condition graph of the consensus method."""

    photo_mean: Tensor  # (features,)
    axes: Tensor  # (features, dimensions): the sentences' principal components
    whitening: Tensor  # (dimensions, dimensions), for photos
    codes: Tensor  # (sentences, dimensions), int8
    steps: Tensor  # (dimensions,): times a sentence's codes, these give its vector
    hubness: Tensor  # (sentences,): taken off the scores
    spread: Tensor  # (dimensions,): evens out the condition's components
    nearness_range: Tensor  # the nearness of an unfamiliar photo, and of a typical one

    def __init__(self, tensors: Tensors, recipe: Settings) -> None:
        super().__init__()
        self.settings = recipe.get("memory", _FORMAT_1)
        neighbours, self.temperature = tensors["search_settings"].tolist()
        self.neighbours = int(neighbours)
        for name in sorted(tensors.keys() - {"search_settings"}):
            self.register_buffer(name, tensors[name])

    def project(self, features: Tensor) -> Tensor:
        return F.normalize(F.normalize(features, dim=1) - self.photo_mean, dim=1) @ self.axes

    def nearest(self, features: Tensor, count: int) -> tuple[Tensor, Tensor]:
        """The scores and rows of each photo's nearest sentences."""
        queries = F.normalize(self.project(features) @ self.whitening, dim=1) * self.steps
        return (F.linear(queries, self.codes.float()) - self.hubness).topk(count, dim=1)

    def search(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """The rows of each photo's neighbours, best first, and their weights."""
        scores, rows = self.nearest(features, self.neighbours)
        return rows, (scores / self.temperature).softmax(dim=1)

    def blend(self, features: Tensor, rows: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
        """The neighbours' weighted mean, and the photo's familiarity."""
        neighbours = self.codes[rows].float() * self.steps  # (batch, neighbours, dimensions)
        mean = (weights.unsqueeze(1) @ neighbours).squeeze(1) / self.spread
        few = neighbours[:, : max(1, self.neighbours // self.settings["nearest_one_in"])]
        cosines = (F.normalize(few, dim=2) * self.project(features).unsqueeze(1)).sum(dim=2)
        low, typical = self.nearness_range[:1], self.nearness_range[1:]
        odds = torch.tensor(self.settings["typical_familiarity"]).logit().item()
        familiarity = ((cosines.mean(dim=1) - low) / (typical - low) * odds).sigmoid()
        return F.normalize(mean, dim=1) * mean.shape[1] ** 0.5, familiarity.unsqueeze(1)

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        return self.blend(features, *self.search(features))


class LabelledMemory(nn.Module):
    """The memory graph of the naming method, which prefers sentences whose objects are seen."""

    labels: Tensor  # (sentences, a few): each label once, and then the number of labels

    def __init__(self, parts: Mapping[str, Tensors], recipe: Settings) -> None:
        super().__init__()
        self.memory, self.settings = Memory(parts["memory"], recipe), recipe["reranking"]
        self.register_buffer("labels", parts["labels"]["labels"])

    def search(self, features: Tensor, presence: Tensor) -> tuple[Tensor, Tensor]:
        """The rows of each photo's neighbours, best first, and their weights."""
        memory = self.memory
        count = min(_SHORTLIST * memory.neighbours, len(self.labels))
        nearness, rows = memory.nearest(features, count)
        lack = (presence.sigmoid() / self.settings["below"]).clamp(_LEAST_SHARE, 1.0).log()
        lack = F.pad(lack, (0, 1)).gather(1, self.labels[rows].long().flatten(1))
        lack = self.settings["weight"] * lack.unflatten(1, (count, -1)).sum(dim=2)
        scores, order = (nearness + lack).topk(memory.neighbours, dim=1)
        return rows.gather(1, order), (scores / memory.temperature).softmax(dim=1)

    def forward(self, features: Tensor, presence: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The neighbours' mean, the share of them that name each label, and familiarity."""
        rows, weights = self.search(features, presence)
        labels = self.labels[rows].long()
        shares = weights.unsqueeze(2).expand_as(labels).flatten(1)
        support = F.pad(presence * 0, (0, 1)).scatter_add(1, labels.flatten(1), shares)
        gist, familiarity = self.memory.blend(features, rows, weights)
        return gist, support[:, :-1], familiarity
