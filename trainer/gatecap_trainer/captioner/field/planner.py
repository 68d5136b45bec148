"""A field's planner: the words and n-grams that the photo's nearest topics use."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from gatecap.decoding.field import OUTPUTS
from gatecap_trainer.captioner.regions import cell_boxes
from gatecap_trainer.captioner.tables import Tables
from gatecap_trainer.tensor_files import Tensors

OUTPUT_NAMES = (*OUTPUTS, "scores", "familiarity")
SLOTS = 64  # the most words in a plan

_NEIGHBOURS, _NGRAMS, _THEMES = 40, 384, 3
_BOX_SHARPNESS, _BOX_REACH = 6.0, 1.7
_TIE_BREAK = 2e-6  # for each place in a table: words that always come together have equal shares
_SCALE = 10.0  # of cosines, so that every signal is of about unit size


class Weights(NamedTuple):
    """None belongs to a word. They were chosen on four fields and three languages at once."""

    temperature: float = 0.05
    # An n-gram's log share gains this much for the cosine of each of its words.
    cosine: float = 0.12
    colour: float = 1.5  # the same among colours, where a caption has only one
    # An n-gram counts for less the more sentences have it, from this share on.
    rare: float = 0.003
    least_rarity: float = 0.15  # or "bird" would be left out, as what every caption has
    # The share of a word's log odds against the whole text that the writer takes.
    lift: float = 0.5
    # The logit that a word is true.
    true: float = 3.0
    true_share: float = 1.6
    # The logit that the photo is of the field.
    in_field: float = -8.0
    plain_nearness: float = 1.4
    centred_nearness: float = 1.6
    mean_nearness: float = 2.4
    photo_nearness: float = 1.5


class FieldPlanner(nn.Module):
    """From the encoder's outputs to `OUTPUT_NAMES`."""

    def __init__(self, tensors: Tensors) -> None:
        super().__init__()
        self.tables, self.weights = Tables(tensors), Weights()
        self._parts = {*tensors}
        self._planned = slice(int(tensors["first_planned"]), len(tensors["directions"]))

    def forward(self, features: Tensor, regions: Tensor) -> tuple[Tensor, ...]:
        tables, weights, photo = self.tables, self.weights, F.normalize(features, dim=1)
        centred = F.normalize(photo - tables["field_mean"], dim=1)
        shares, length = self.expect(centred)
        frequency = tables["frequency"]
        rarities = ((frequency + weights.rare).log() / torch.tensor(weights.rare).log()).abs()
        rarities = rarities.clamp(min=weights.least_rarity)
        gains = weights.cosine * _SCALE * tables.dot("directions", centred)
        if "colours" in self._parts:
            gains = self._with_colours(gains, shares, centred)
        shares = shares * gains[:, tables["ngrams"].long()].sum(dim=2).exp()
        ngrams = _places_of_best(shares * rarities, _NGRAMS)
        expected = (shares * rarities).gather(1, ngrams)

        words = _places_of_best(shares[:, self._planned], SLOTS) + self._planned.start
        shares = shares.gather(1, words)
        lifts = weights.lift * ((shares + weights.rare) / (frequency[words] + weights.rare)).log()
        true = weights.true + weights.true_share * (shares + weights.rare).log()
        maps = F.normalize(regions, dim=2) @ tables.vectors("directions", words).transpose(1, 2)
        return (
            *(words, lifts, cell_boxes(maps, _BOX_SHARPNESS, _BOX_REACH)),
            *(tables["ngrams"][ngrams].long(), expected, rarities[ngrams], length),
            *(true.sigmoid(), self.in_field(photo).sigmoid()),
        )

    def expect(self, centred: Tensor) -> tuple[Tensor, Tensor]:
        """The share of this photo's captions that would have each n-gram, and their length."""
        tables = self.tables
        query = F.normalize(centred @ tables["axes"], dim=1)
        nearness, topics = _best(tables.dot("topics", query), _NEIGHBOURS)
        fit = (nearness / self.weights.temperature + tables["topic_sizes"][topics]).softmax(dim=1)
        columns, uses = tables.entries("topic_ngrams", topics)
        zeros = (fit[:, :1] * 0).expand(-1, len(tables["frequency"]) + 1)
        shares = zeros.scatter_add(1, columns.flatten(1), (uses * fit[..., None]).flatten(1))
        if "learnt" in self._parts:
            learnt = (tables.dot("learnt", centred) + tables["learnt_bias"]).clamp(0.0, 1.0)
            learnt = zeros.scatter(1, tables["learnt_ngrams"].expand_as(learnt), learnt)
            shares = shares + tables["trust_in_examples"] * (learnt - shares)
        return shares[:, :-1], (fit * tables["topic_lengths"][topics]).sum(dim=1, keepdim=True)

    def _with_colours(self, gains: Tensor, shares: Tensor, centred: Tensor) -> Tensor:
        """The topics say how many colours to give, and the photo has more say in which."""
        tokens = self.tables["colour_tokens"]
        own = shares[:, tokens] + self.weights.rare
        count = own.sum(dim=1, keepdim=True)
        cosines = _SCALE * centred @ self.tables["colours"].T
        logits = own.log() + self.weights.colour * cosines / count.clamp(min=1) ** 2
        changes = logits.log_softmax(dim=1) - (own / count).log()
        return gains.scatter(1, tokens.expand_as(changes), changes)

    def in_field(self, photo: Tensor) -> Tensor:
        """(batch, 1) of logits."""
        tables, weights = self.tables, self.weights
        centred = photo - tables["photo_mean"]
        plain = tables.dot("themes", centred)
        apart = tables.dot("centred_themes", F.normalize(centred))
        nearness = (
            weights.plain_nearness * _best(plain, _THEMES)[0].mean(dim=1)
            + weights.centred_nearness * _best(apart, _THEMES)[0].mean(dim=1)
            + weights.mean_nearness * apart.mean(dim=1)
        )
        if "own_photos" in self._parts:
            nearness += weights.photo_nearness * F.normalize(centred) @ tables["own_photos"]
        return weights.in_field + _SCALE * nearness[:, None] + tables["allowance"]


def _best(values: Tensor, count: int) -> tuple[Tensor, Tensor]:
    best = values.topk(min(count, values.shape[1]), dim=1)
    return best.values, best.indices


def _places_of_best(shares: Tensor, count: int) -> Tensor:
    """By place and not by rank, so that every runtime gives the same, however it rounds."""
    handicaps = 1 - _TIE_BREAK * torch.arange(shares.shape[1])
    places = _best((shares + 1e-9) * handicaps, count)[1]
    return _best(places.float(), count)[0].long()
