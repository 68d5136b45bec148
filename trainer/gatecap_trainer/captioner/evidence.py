"""What a photo says for and against a concept or a look, as named signals.

No signal belongs to a word, so the weights that judge them serve any vocabulary. The encoder sees
some sorts of word better than others, so a judge is also told roughly what each means.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from gatecap.decoding.links import RELATIONS
from gatecap.decoding.phrases import NUMBERS
from gatecap_trainer.captioner.directions import PROBES
from gatecap_trainer.captioner.pixels import TONES
from gatecap_trainer.captioner.settings import Topics
from gatecap_trainer.captioner.tables import Tables, from_shares
from gatecap_trainer.tensor_files import Tensors

Signals = dict[str, Tensor]

# The broad classes of concept, each by the names or roots that it covers.
CLASSES = {
    "person": ("person",),
    "animal": ("animal",),
    "place": ("place", "nature", "setting", "structure"),
    "worn": ("clothing", "accessory"),
    "part": ("body part", "part"),
    "picture": ("picture",),
    "page": ("chart", "diagram", "map", "screenshot", "document", "logo", "text", "infographic"),
    "abstract": ("amount", "activity", "setting", "photo", "close up"),
    "action": ("",),
}
# Cosines are multiplied by this, so that every signal is of about unit size.
SCALE = 10.0
# A rough logit that a thing is there, from its best cell's cosine and its log frequency.
_PRESENCE, _COMMONEST = (2.0, 1.2, -0.5), -2.3
_CELL_GAIN = 0.6  # only common things are sought cell by cell, and this stands in for the others
# A cell is shared out among the common things by these weights on cosine and log frequency.
_CELL_SHARPNESS, _CELL_PRIOR = 2.0, 0.5
MEANING, _LOOK_MEANING, _OWNER_MEANING = 64, 24, 16  # axes
_RIVAL_COSINE = 0.3  # two concepts nearer than this may be names for one thing


class Photo(NamedTuple):
    """All that is known before any concept is chosen. Each tensor begins with the batch."""

    views: Tensor  # unit vectors: the whole photo, its parts that show no text, then each cell
    cosines: Tensor  # (2, concepts): of the first two views
    best: Tensor  # (concepts,): the cosine of each one's best cell
    claims: Tensor  # (cells,): how strongly the common things claim each
    topics: Tensor  # the nearest
    weights: Tensor  # (topics,)
    uses: Tensor  # (topics, concepts): the share of each topic's sentences
    shares: Tensor  # (concepts,): of all the neighbours
    colours: Tensor  # (cells, basic colours)
    overall: Signals  # each (1,)


class Candidates(NamedTuple):
    concepts: Tensor
    vectors: Tensor  # (candidates, features)
    maps: Tensor  # (candidates, cells): where each is
    similarities: Tensor  # (candidates, candidates)
    related: Tensor  # (candidates, candidates): 1 where one is a kind of the other, or itself
    signals: Signals
    meanings: Tensor  # (candidates, MEANING)


class Evidence(nn.Module):
    def __init__(self, tensors: Tensors, settings: Topics) -> None:
        super().__init__()
        self.tables, self.settings = Tables(tensors), settings

    def look_at(self, encoded: Tensor, colours: Tensor, tones: Tensor) -> Photo:
        """`encoded` has the encoder's vector for the whole photo, and then those of its cells."""
        tables, units = self.tables, F.normalize(encoded, dim=2)
        whole = F.normalize(units[:, :1] - tables["photo_mean"], dim=2)
        cells = F.normalize(units[:, 1:] - tables["cell_mean"], dim=2)
        # The encoder reads, and takes a label that says "pizza" for a pizza.
        text = SCALE * cells @ tables["probes"][0]
        textless = F.normalize((-2 * text).softmax(dim=1).unsqueeze(1) @ cells, dim=2)
        views = torch.cat([whole, textless, cells], dim=1)
        cosines = SCALE * tables.dot("directions", views[:, :2])

        query = F.normalize((views[:, 0] + 0.3 * views[:, 1]) @ tables["axes"], dim=1)
        common = tables["common"]
        by_cell = SCALE * cells @ tables.vectors("directions", common).T
        claims = _claim(by_cell, tables["frequency"][common]).logsumexp(dim=2)
        in_cells = by_cell.amax(dim=1)
        best = (cosines[:, 0] + _CELL_GAIN).scatter(1, common + 0 * in_cells.long(), in_cells)
        topics, weights, nearness = self._neighbours(query, best)
        uses = spread(*tables.entries("topic_concepts", topics), cosines.shape[2])
        probes = SCALE * views[:, 0] @ tables["probes"].T
        overall = dict(zip(PROBES, probes.split(1, dim=1), strict=True))
        overall |= dict(zip(TONES, tones.split(1, dim=1), strict=True))
        overall |= {
            "most_text": text.amax(dim=1, keepdim=True),
            "nearness": SCALE * nearness[:, :3].mean(dim=1, keepdim=True),
            "best_cosine": cosines[:, 0].amax(dim=1, keepdim=True),
            "plain_border": (_grid(colours.shape[1])[:, 0] @ colours).amax(dim=1, keepdim=True),
        }
        shares = (weights.unsqueeze(1) @ uses).squeeze(1)
        return Photo(views, cosines, best, claims, topics, weights, uses, shares, colours, overall)

    def _neighbours(self, query: Tensor, best: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The nearest topics, their weights and their cosines.

        A topic loses by each thing that it names and that no cell shows. `best` has each concept's
        highest cosine to a cell.
        """
        tables, settings = self.tables, self.settings
        nearness = tables.dot("topics", query)
        merit = nearness - settings.crowding_penalty * tables["topic_crowding"]
        merit, topics = merit.topk(min(3 * settings.neighbours, merit.shape[1]), dim=1)
        cosine, frequency, bias = _PRESENCE
        presence = cosine * best + frequency * tables["frequency"].clamp(max=_COMMONEST) + bias
        is_thing = 1 - tables["classes"][:, list(CLASSES).index("action")].float()
        absence = F.pad(F.logsigmoid(presence) * is_thing, (0, 1))
        named, shares = tables.entries("topic_concepts", topics)
        losses = (absence.gather(1, named.flatten(1)).view_as(shares) * shares).sum(dim=2)
        merit = merit + settings.absence_penalty * losses
        merit, places = merit.topk(min(settings.neighbours, merit.shape[1]), dim=1)
        topics = topics.gather(1, places)
        return topics, (merit / settings.temperature).softmax(dim=1), nearness.gather(1, topics)

    def weigh(self, photo: Photo, concepts: Tensor) -> Candidates:
        """The signals of these concepts that do not depend on what else is chosen."""
        tables = self.tables
        vectors = tables.vectors("directions", concepts)
        found = SCALE * vectors @ photo.views.transpose(1, 2)
        whole, maps = found[:, :, 0], found[:, :, 2:]
        projected = F.normalize(photo.views @ tables["axes"], dim=2)
        in_context = SCALE * tables.vectors("contexts", concepts) @ projected.transpose(1, 2)
        similarities = vectors @ vectors.transpose(1, 2)
        narrower = (concepts[:, None] >= concepts[..., None]) & (
            concepts[:, None] < tables["ends"][concepts][..., None]
        )
        related = (narrower | narrower.transpose(1, 2)).float()
        is_rival = (similarities > _RIVAL_COSINE).float() * (1 - related)
        rivals = (whole[:, None] * is_rival).amax(dim=2)
        kinds, opposites = tables["kinds"][concepts], tables["opposites"][concepts]
        is_sibling = (kinds[:, None] == kinds[..., None]).float() * (1 - related)
        shares = photo.shares.gather(1, concepts)
        classes = tables["classes"][concepts].float().unbind(dim=2)
        won = _claim(maps, tables["frequency"][concepts][..., None]) - photo.claims[:, None]
        area = (won.clamp(max=0) / 2).exp()
        at_border, at_centre, at_top, at_foot = (maps @ _grid(maps.shape[2])).unbind(dim=2)
        signals = {
            "cosine": whole,
            "behind_best": whole - photo.overall["best_cosine"],
            "textless": found[:, :, 1],
            "only_as_text": whole - found[:, :, 1],
            "best_cell": maps.amax(dim=2),
            "best_cells": maps.topk(min(8, maps.shape[2]), dim=2).values.mean(dim=2),
            "mean_cell": maps.mean(dim=2),
            "worst_cell": maps.amin(dim=2),
            "at_border": at_border,
            "at_centre": at_centre,
            "at_top": at_top,
            "at_foot": at_foot,
            "won": won.amax(dim=2),
            "most_area": area.amax(dim=2),
            "area": 3 * area.mean(dim=2),
            # Centring takes from a word what every photo has of it.
            "in_every_photo": SCALE * vectors @ tables["photo_mean"],
            "in_every_cell": SCALE * vectors @ tables["cell_mean"],
            "over_rivals": whole - rivals,
            "over_siblings": whole - (whole[:, None] * is_sibling).amax(dim=2),
            "kind": photo.cosines[:, 0].gather(1, tables["broader"][concepts]),
            "has_opposite": (opposites != concepts).float(),
            "over_opposite": 3 * (whole - photo.cosines[:, 0].gather(1, opposites)),
            "narrower": (whole[:, None] * narrower).amax(dim=2),
            "in_context": in_context[:, :, 0],
            "in_context_cell": in_context[:, :, 2:].amax(dim=2),
            "share": shares,
            "log_share": log(shares),
            "log_share_of_kind": log(self.with_narrower(photo.shares).gather(1, concepts)),
            **{x: tables[x][concepts] for x in ("frequency", "breadth", "lengths", "crowding")},
            **{f"is_{name}": flags for name, flags in zip(CLASSES, classes, strict=True)},
        }
        is_person, is_page = signals["is_person"], signals["is_page"]
        signals |= {
            "people_seen": is_person * photo.overall["people"],
            "page_seen": (2 * is_page - 1) * F.relu(photo.overall["page"]),
            "page_flat": (2 * is_page - 1) * photo.overall["flatness"],
            **photo.overall,
        }
        meanings = SCALE * vectors @ tables["meaning_axes"]
        return Candidates(concepts, vectors, maps, similarities, related, signals, meanings)

    def with_narrower(self, values: Tensor) -> Tensor:
        """(batch, concepts): each concept's value and those of all its narrower names."""
        totals = F.pad(values.cumsum(dim=1), (1, 0))
        return (totals[:, self.tables["ends"]] - totals[:, :-1]).clamp(0.0, 1.0)

    def companions(self, concepts: Tensor) -> Tensor:
        """For each, the share of its sentences that have each other concept."""
        return spread(*self.tables.entries("companions", concepts), len(self.tables["ends"]))

    def weigh_pairs(self, photo: Photo, concepts: Tensor, maps: Tensor) -> tuple[Tensor, Tensor]:
        """What `gatecap.decoding.links` is told of these concepts: each alone, and each pair."""
        vectors, count = self.tables.vectors("directions", concepts), concepts.shape[1]
        together = self.companions(concepts).gather(2, concepts[:, None].expand(-1, count, -1))
        uses = photo.uses.gather(2, concepts[:, None].expand(-1, photo.uses.shape[1], -1))
        relations = {
            "alike": 4 * vectors @ vectors.transpose(1, 2),
            "overlap": 2 * overlaps_of(maps),
            "together": log(together) / 2,
            "together_nearby": log((uses * photo.weights[..., None]).transpose(1, 2) @ uses) / 2,
        }
        usual = from_shares(self.tables["usual_links"][concepts])
        return usual, stacked({name: relations[name] for name in RELATIONS})

    def weigh_looks(self, photo: Photo, things: Tensor, maps: Tensor, own: Signals) -> list[Tensor]:
        """Blocks of (batch, things, looks, signals). `own` are signals of the things themselves."""
        tables = self.tables
        directions, count = tables["look_directions"], len(tables["look_directions"])
        inside, outside = (2 * maps).softmax(dim=2), (-2 * maps).softmax(dim=2)
        cells = photo.views[:, 2:]
        cosines = {
            "cosine": SCALE * photo.views[:, :1] @ directions.T,
            "inside": SCALE * F.normalize(inside @ cells, dim=2) @ directions.T,
            "outside": SCALE * F.normalize(outside @ cells, dim=2) @ directions.T,
        }
        # What the neighbours say of this very thing, and of any.
        keys, shares = (x.flatten(1) for x in tables.entries("topic_looks", photo.topics))
        shares = shares * photo.weights.repeat_interleave(tables["topic_looks"].shape[1], dim=1)
        owners = (keys // count)[:, None]
        said = F.one_hot(keys % count, count).float() * shares[..., None]
        is_own = (owners >= things[..., None]) & (owners < tables["ends"][things][..., None])
        of_own = is_own.float() @ said
        named = self.with_narrower(photo.shares).gather(1, things)[..., None]
        priors = log(from_shares(tables["look_priors"][things]))
        needed = tables["look_colours"]  # (looks, basic colours)

        def shown(weights: Tensor) -> Tensor:
            """The least share of any colour that a look needs."""
            shares = (weights @ photo.colours).sqrt()[:, :, None]
            return (shares + 1 - needed).amin(dim=3) * needed.amax(dim=1)

        signals = cosines | {
            "prior": priors,
            "share": log(of_own / (named + 0.02)),
            "share_of_any": log(said.sum(dim=1, keepdim=True)),
            "pixels_inside": shown(inside),
            "pixels_outside": shown(outside),
        }
        in_photo = {
            "pixels_anywhere": shown(inside[:, :1] * 0 + 1 / maps.shape[2]),
            "pixels_at_border": shown(inside[:, :1] * 0 + _grid(maps.shape[2])[:, 0]),
            "pixels_at_centre": shown(inside[:, :1] * 0 + _grid(maps.shape[2])[:, 1]),
        }
        groups = tables["look_groups"]  # (looks, groups)
        for name, value in (*cosines.items(), ("both", cosines["cosine"] + cosines["inside"])):
            odds = (3 * value + 0.3 * priors).clamp(max=30).exp()
            signals[f"{name}_in_group"] = log(odds / (odds @ groups @ groups.T))
        shared = ("company", "monochrome", "artwork", "product", "chroma", "nearness")
        own = own | {name: photo.overall[name] for name in (*shared, "flatness", "plain_border")}
        axes = SCALE * tables["meaning_axes"]
        return [
            stacked(signals),
            stacked(in_photo),
            cosines["cosine"][:, :, None, :NUMBERS],
            stacked(own)[:, :, None],
            tables["look_flags"],
            directions @ axes[:, :_LOOK_MEANING],
            (tables.vectors("directions", things) @ axes[:, :_OWNER_MEANING])[:, :, None],
        ]


def overlaps_of(maps: Tensor) -> Tensor:
    """The correlation of each concept's map with each other's."""
    where = F.normalize(maps - maps.mean(dim=2, keepdim=True), dim=2)
    return where @ where.transpose(1, 2)


def _claim(cosines: Tensor, frequency: Tensor) -> Tensor:
    return _CELL_SHARPNESS * cosines + _CELL_PRIOR * frequency


def _grid(cells: int) -> Tensor:
    """(cells, 4): weights for the means over the border, the centre, the top and the foot."""
    side = round(cells**0.5)
    steps = (torch.arange(side) + 0.5) / side - 0.5
    down, across = torch.cartesian_prod(steps, steps).unbind(dim=1)
    out = down.abs().maximum(across.abs())
    parts = torch.stack([out > 0.4, out < 0.2, down < -0.2, down > 0.2], dim=1).float()
    return parts / parts.sum(dim=0).clamp(min=1)


def spread(columns: Tensor, values: Tensor, width: int) -> Tensor:
    """Sparse rows as dense ones. A column of `width` is padding."""
    zeros = (values[..., :1] * 0).expand(*values.shape[:-1], width + 1)
    return zeros.scatter(-1, columns, values)[..., :width]


def log(share: Tensor) -> Tensor:
    return (share + 0.002).log()


def stacked(signals: Signals) -> Tensor:
    """With the signals along a new last axis."""
    return torch.stack(torch.broadcast_tensors(*signals.values()), dim=-1)
