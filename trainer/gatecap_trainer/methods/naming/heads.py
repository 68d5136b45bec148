"""The graphs that weigh a photo's evidence: for each label, for the subject, and for each word."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from gatecap_trainer.captioner.regions import cell_boxes
from gatecap_trainer.methods.naming.settings import NamingRecipe
from gatecap_trainer.recipes.schema import Section

Signals = dict[str, Tensor]

# Cosines are multiplied by this, so that every signal is of about unit size.
COSINE_SCALE = 10.0
_LEAST_SUPPORT = 0.01


def regress(weights: Section, signals: Signals) -> Tensor:
    """The weighted sum of the signals that `weights` names."""
    values = weights.model_dump()
    terms = [values[name] * signal for name, signal in signals.items() if name in values]
    total: Tensor = sum(terms[1:], terms[0]) + values.get("bias", 0.0)
    return total


def as_bytes(directions: Tensor) -> dict[str, Tensor]:
    """Unit rows in int8, as `Head.similarities` reads them."""
    directions = F.normalize(directions, dim=1)
    steps = directions.abs().amax(dim=1).clamp(min=1e-9) / 127
    codes = (directions.T / steps).round().to(torch.int8)
    return {"codes": codes.contiguous(), "steps": steps * COSINE_SCALE}


class Head(nn.Module):
    photo_mean: Tensor
    region_mean: Tensor
    codes: Tensor  # (features or dimensions, labels or words)
    steps: Tensor
    frequency: Tensor  # the log share of the sentences that use each

    def __init__(self, tensors: Mapping[str, Tensor], recipe: NamingRecipe) -> None:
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


class RegionDetector(Head):
    """For every label: whether it is there, whether the photo is about it, and where it is."""

    breadth: Tensor  # the log of how many names it covers
    backdrop: Tensor  # 1 for people and places, which the memory describes well enough
    length: Tensor  # of its centred prompt: a long one is specific
    crowding: Tensor  # its mean cosine to the most similar names
    kinds: Tensor  # its broader kind, or itself

    def signals(self, features: Tensor, regions: Tensor) -> tuple[Signals, Tensor]:
        """And each region's similarity to each label."""
        found = self.similarities(self.views(features, regions))
        whole, maps = found[:, 0], found[:, 1:]
        fixed = ("frequency", "breadth", "backdrop", "length", "crowding")
        return {name: self.get_buffer(name) for name in fixed} | {
            "whole": whole,
            "best_region": maps.amax(dim=1),
            "mean_region": maps.mean(dim=1),
            "kind": whole[:, self.kinds],
        }, maps

    def forward(self, features: Tensor, regions: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        (signals, maps), recipe = self.signals(features, regions), self.recipe
        boxes = cell_boxes(maps, recipe.regions.box_sharpness, recipe.regions.box_reach)
        return regress(recipe.presence, signals), regress(recipe.salience, signals), boxes


class SubjectChooser(Head):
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
        recipe, slot = self.recipe, self.recipe.slot
        chances = (prominence + recipe.salience.support * log_support(support)).softmax(dim=1)
        totals = F.pad(chances.cumsum(dim=1), (1, 0))
        # The chance that the subject is this label or a kind of it.
        salience = (totals[:, self.ends] - totals[:, :-1]).clamp(0.0, 1.0)
        seen = regress(recipe.score, {"presence": presence, "support": log_support(support)})
        # Among a few names one is always the likeliest subject, whether it is there or not.
        scores = seen.sigmoid().maximum(salience) if recipe.names.use == "all" else seen.sigmoid()

        # A broader name is surer and says less. One that the neighbours use is safer.
        worth = (-slot.breadth_penalty * self.breadth).exp() * (1 + slot.support_bonus * support)
        best = (salience * worth).argmax(dim=1, keepdim=True)
        if not recipe.has_slot:
            return scores, salience, best * 0 - 1, gist
        # The neighbours describe a familiar photo well, so there a name must be surer.
        needed = slot.least_salience + slot.familiar_salience * familiarity.square().square()
        is_sure = salience.gather(1, best) >= needed
        is_used = is_sure & (support.gather(1, best) < slot.said_above)
        condition = torch.cat([gist, self.name_codes(best[:, 0]) * is_used], dim=1)
        return scores, salience, torch.where(is_used, best, -1), condition

    def name_codes(self, labels: Tensor) -> Tensor:
        """What the decoder is told of a name: its meaning, and its number."""
        return self.codes[labels].float() * self.steps


class WordVerifier(Head):
    """For every word of the vocabulary, the chance that it is true if the decoder writes it."""

    axes: Tensor  # the memory's
    spread: Tensor
    is_judged: Tensor  # 0 for function words and special tokens, whose evidence is 1

    def signals(self, features: Tensor, regions: Tensor, gist: Tensor) -> Signals:
        views = self.views(features, regions) @ self.axes
        gist = F.normalize(gist * self.spread, dim=1).unsqueeze(1)
        found = self.similarities(torch.cat([gist, views], dim=1))
        return {
            "gist": found[:, 0],
            "whole": found[:, 1],
            "best_region": found[:, 2:].amax(dim=1),
            "frequency": self.frequency,
        }

    def forward(self, features: Tensor, regions: Tensor, gist: Tensor) -> Tensor:
        evidence = regress(self.recipe.evidence, self.signals(features, regions, gist)).sigmoid()
        return torch.maximum(evidence, 1 - self.is_judged)


def log_support(support: Tensor) -> Tensor:
    return (support + _LEAST_SUPPORT).log()
