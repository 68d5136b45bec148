"""A field's planner: the words that the photo's nearest topics use, and that go together."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from gatecap_trainer.captioner.regions import cell_boxes
from gatecap_trainer.captioner.tables import Tables
from gatecap_trainer.tensor_files import Tensors

# A field has no looks: its colours and numbers are concepts too.
OUTPUTS = ("concepts", "mentions", "boxes")
OUTPUT_NAMES = (*OUTPUTS, "scores", "familiarity")

_NEIGHBOURS, _CANDIDATES, _CHOICES, _THEMES = 64, 48, 20, 3
_BOX_SHARPNESS, _BOX_REACH = 6.0, 1.7
_TIE_BREAK = 2e-5  # words that always come together have equal signals
_SCALE = 10.0  # of cosines, so that every signal is of about unit size


class Weights(NamedTuple):
    """None belongs to a word. They were fitted on four fields and three languages at once."""

    temperature: float = 0.06
    # The logit that a person would use a word, from its own signals.
    bias: float = -0.1
    share: float = 0.9
    cosine: float = 0.45
    frequency: float = 0.1
    rarity: float = -1.0
    # A topic gains for each word that is likelier than `likely`, and loses for each other.
    likely: float = 0.2
    agreement: float = 2.0
    # What is then added to the logit.
    agreed: float = 1.0
    rivals: float = -0.35
    # People leave out much that is true.
    unsaid: float = 1.0
    # The logit that the photo is of the field.
    in_field: float = -9.1
    plain_nearness: float = 1.55
    centred_nearness: float = 2.9


class FieldPlanner(nn.Module):
    """From the encoder's outputs to `OUTPUT_NAMES`."""

    def __init__(self, tensors: Tensors, weights: Weights | None = None) -> None:
        super().__init__()
        self.tables, self.weights = Tables(tensors), weights or Weights()
        self._has_examples = "learnt" in tensors

    def forward(self, features: Tensor, regions: Tensor) -> tuple[Tensor, ...]:
        photo = F.normalize(features, dim=1)
        candidates, logits = self.weigh(photo)
        logits, places = _best(logits - _TIE_BREAK * candidates, _CHOICES)
        concepts = candidates.gather(1, places)
        vectors = self.tables.vectors("directions", concepts)
        maps = F.normalize(regions, dim=2) @ vectors.transpose(1, 2)
        boxes = cell_boxes(maps, _BOX_SHARPNESS, _BOX_REACH)
        true = (logits + self.weights.unsaid).sigmoid()
        return concepts, logits.sigmoid(), boxes, true, self.in_field(photo).sigmoid()

    def weigh(self, photo: Tensor) -> tuple[Tensor, Tensor]:
        """The candidates, and the logit that a caption of this photo has each."""
        tables, weights = self.tables, self.weights
        centred = F.normalize(photo - tables["field_mean"], dim=1)
        query = F.normalize(centred @ tables["axes"], dim=1)
        nearness, topics = _best(tables.dot("topics", query), _NEIGHBOURS)
        columns, shares = tables.entries("topic_concepts", topics)
        zeros = (shares[..., :1] * 0).expand(-1, -1, len(tables["frequency"]) + 1)
        uses = zeros.scatter(2, columns, shares)[..., :-1]
        fit = nearness / weights.temperature + tables["topic_sizes"][topics]
        of_text = (fit.softmax(dim=1)[:, None] @ uses)[:, 0]
        shares = of_text
        if self._has_examples:
            learnt = (tables.dot("learnt", centred) + tables["learnt_bias"]).clamp(0.0, 1.0)
            shares = of_text + tables["trust_in_examples"] * (learnt - of_text)
        concepts = _best(shares - _TIE_BREAK / 20 * torch.arange(shares.shape[1]), _CANDIDATES)[1]
        shares = shares.gather(1, concepts)
        cosines = (tables.vectors("directions", concepts) * centred[:, None]).sum(dim=2)
        logits = (
            weights.bias
            + weights.share * _logit(shares)
            + weights.cosine * _SCALE * cosines
            + weights.frequency * tables["frequency"][concepts]
            + weights.rarity * tables["rarity"][concepts]
        )

        # Each word's own odds know nothing of the others: a shirt may come out both red and blue.
        chances = logits.sigmoid()
        uses = uses.gather(2, concepts[:, None].expand(-1, uses.shape[1], -1))
        agreement = (uses * (chances - weights.likely)[:, None]).sum(dim=2)
        agreed = ((fit + weights.agreement * agreement).softmax(dim=1)[:, None] @ uses)[:, 0]
        rows = tables["pair_rows"][concepts]
        pairs = tables["pairs"].flatten()[rows[..., None] * len(tables["pairs"]) + rows[:, None]]
        pairs = (
            pairs * chances[:, None] * (_SCALE * (logits[:, None] - logits[..., None])).sigmoid()
        )
        return concepts, (
            logits
            + weights.agreed * (_logit(agreed) - _logit(of_text.gather(1, concepts)))
            + weights.rivals * F.relu(-pairs).amax(dim=2)
        )

    def in_field(self, photo: Tensor) -> Tensor:
        """(batch, 1) of logits."""
        tables, weights = self.tables, self.weights
        centred = photo - tables["photo_mean"]
        cosines = tables.dot("themes", centred), tables.dot("centred_themes", F.normalize(centred))
        plain, apart = (_SCALE * _best(x, _THEMES)[0].mean(dim=1, keepdim=True) for x in cosines)
        nearness = weights.plain_nearness * plain + weights.centred_nearness * apart
        return weights.in_field + nearness + tables["allowance"]


def _best(values: Tensor, count: int) -> tuple[Tensor, Tensor]:
    best = values.topk(min(count, values.shape[1]), dim=1)
    return best.values, best.indices


def _logit(share: Tensor) -> Tensor:
    return ((share + 0.01) / (1.05 - share)).log()
