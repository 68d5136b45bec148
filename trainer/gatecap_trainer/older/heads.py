"""The naming method's graphs that score each label, choose the subject and judge each word."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from gatecap_trainer.captioner.regions import cell_boxes
from gatecap_trainer.older.memory import Settings
from gatecap_trainer.tensor_files import Tensors

_LEAST_SUPPORT = 0.01


def _regress(weights: Mapping[str, float], signals: Tensors) -> Tensor:
    """The weighted sum of the signals that `weights` names."""
    terms = [weights[name] * signal for name, signal in signals.items() if name in weights]
    return sum(terms[1:], terms[0]) + weights.get("bias", 0.0)


class _Head(nn.Module):
    photo_mean: Tensor
    region_mean: Tensor
    codes: Tensor  # (features or dimensions, labels or words), int8
    steps: Tensor

    def __init__(self, tensors: Tensors, recipe: Settings) -> None:
        super().__init__()
        self.recipe = recipe
        for name, tensor in tensors.items():
            self.register_buffer(name, tensor)

    def views(self, features: Tensor, regions: Tensor) -> Tensor:
        """(batch, 1 + cells, features): the whole photo and its regions, each centred."""
        whole = F.normalize(features, dim=1).unsqueeze(1) - self.photo_mean
        centred = torch.cat([whole, F.normalize(regions, dim=2) - self.region_mean], dim=1)
        return F.normalize(centred, dim=2)

    def similarities(self, vectors: Tensor) -> Tensor:
        return vectors @ self.codes.float() * self.steps


class RegionDetector(_Head):
    """For every label: whether it is there, whether the photo is about it, and where it is."""

    kinds: Tensor  # its broader kind, or itself

    def forward(self, features: Tensor, regions: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        recipe, found = self.recipe, self.similarities(self.views(features, regions))
        whole, maps = found[:, 0], found[:, 1:]
        fixed = ("frequency", "breadth", "backdrop", "length", "crowding")
        signals = {name: self.get_buffer(name) for name in fixed} | {
            "whole": whole,
            "best_region": maps.amax(dim=1),
            "mean_region": maps.mean(dim=1),
            "kind": whole[:, self.kinds],
        }
        boxes = cell_boxes(maps, recipe["regions"]["box_sharpness"], recipe["regions"]["box_reach"])
        return _regress(recipe["presence"], signals), _regress(recipe["salience"], signals), boxes


class SubjectChooser(_Head):
    """Decides which name, if any, fills the slot, and completes the decoder's condition."""

    ends: Tensor  # a label's narrower names are those from it up to here
    breadth: Tensor

    def forward(
        self,
        presence: Tensor,
        prominence: Tensor,
        support: Tensor,
        gist: Tensor,
        familiarity: Tensor,
    ) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        recipe, slot, said = self.recipe, self.recipe["slot"], (support + _LEAST_SUPPORT).log()
        chances = (prominence + recipe["salience"]["support"] * said).softmax(dim=1)
        totals = F.pad(chances.cumsum(dim=1), (1, 0))
        # The chance that the subject is this label or a kind of it.
        salience = (totals[:, self.ends] - totals[:, :-1]).clamp(0.0, 1.0)
        scores = _regress(recipe["score"], {"presence": presence, "support": said}).sigmoid()
        if recipe["names"]["use"] == "all":
            scores = scores.maximum(salience)

        narrowness = (-slot["breadth_penalty"] * self.breadth).exp()
        worth = narrowness * (1 + slot["support_bonus"] * support)
        best = (salience * worth).argmax(dim=1, keepdim=True)
        if not (slot["queries_a_name"] or slot["renamed_queries"]):
            return scores, salience, best * 0 - 1, gist
        needed = slot["least_salience"] + slot["familiar_salience"] * familiarity.square().square()
        is_sure = salience.gather(1, best) >= needed
        is_used = is_sure & (support.gather(1, best) < slot["said_above"])
        name = self.codes[best[:, 0]].float() * self.steps * is_used
        return scores, salience, torch.where(is_used, best, -1), torch.cat([gist, name], dim=1)


class WordVerifier(_Head):
    """For every word of the vocabulary, the chance that it is true if the decoder writes it."""

    axes: Tensor  # the memory's
    spread: Tensor
    frequency: Tensor
    is_judged: Tensor  # 0 for function words and special tokens, whose evidence is 1

    def forward(self, features: Tensor, regions: Tensor, gist: Tensor) -> Tensor:
        views = self.views(features, regions) @ self.axes
        gist = F.normalize(gist * self.spread, dim=1).unsqueeze(1)
        found = self.similarities(torch.cat([gist, views], dim=1))
        signals = {
            "gist": found[:, 0],
            "whole": found[:, 1],
            "best_region": found[:, 2:].amax(dim=1),
            "frequency": self.frequency,
        }
        evidence = _regress(self.recipe["evidence"], signals).sigmoid()
        return torch.maximum(evidence, 1 - self.is_judged)
