"""The planner: a photo's subject, then one concept after another, then each thing's looks.

Every choice has two probabilities: that it is *true* of the photo, and that a person describing the
photo would *mention* it. The graph always makes the same number of choices, and decoding keeps the
best: see `gatecap.decoding.plan`.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, cast

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from gatecap.decoding.phrases import NUMBERS
from gatecap_trainer.captioner.evidence import (
    CLASSES,
    SCALE,
    Candidates,
    Evidence,
    Photo,
    Signals,
    log,
    overlaps_of,
    stacked,
)
from gatecap_trainer.captioner.judge import Judge
from gatecap_trainer.captioner.pixels import PixelReader
from gatecap_trainer.captioner.regions import cell_boxes

CHOICES = 10
JUDGES = ("subject", "concept", "look")
_SUBJECTS, _CANDIDATES, _LOOKS, _RUNNERS_UP = 48, 96, 4, 5
_RULED_OUT = 100.0
_ALONE = 0.25  # with less sign of company, a second name for a person is the same person
_TIE = 1e-6  # so that every runtime breaks a tie alike
# Two concepts are names for one thing if they are this alike, in one place, and seldom said
# together; or if they are much more alike. People are all alike.
_ALIKE, _ALIKE_PEOPLE, _SAME, _SAME_PLACE, _SELDOM = 0.5, 0.25, 0.7, 0.1, 0.045
# A name that covers many others is surer and says less.
_BREADTH_PENALTY = 0.35
_BOX_SHARPNESS, _BOX_REACH = 6.0, 1.7
# A picture with less chroma, brightness or sharpness has these looks.
_DARK, _BLURRED, _GREY = 0.15, 0.04, 0.04
TONE_LOOKS = ("dark", "blurred", "black and white")
_UNMISTAKABLE, _ARTWORK = 2.8, 0.8  # scaled cosines
_TYPICAL_ODDS = 2.2  # the logit of a typical photo's familiarity, 0.9


class Decision(NamedTuple):
    """What a judge was asked, which is what calibration fits it on."""

    keys: Tensor  # concepts, or for looks their owners
    blocks: Sequence[Tensor]  # of signals, as `Judge.hear` takes them
    is_open: Tensor  # 0 for those that were ruled out
    chosen: Tensor | None = None  # its place among the keys


class Chosen(NamedTuple):
    """The concepts, before their looks."""

    concepts: Tensor
    maps: Tensor
    signals: Signals
    subjects: tuple[Tensor, Tensor]
    steps: list[Decision]


class Choices(NamedTuple):
    """The planner's outputs. Each begins with the batch, and most then with the choices."""

    concepts: Tensor
    scores: Tensor  # the probability that each is true
    mentions: Tensor
    boxes: Tensor
    looks: Tensor  # the numbers, and then the best of the others
    look_scores: Tensor
    look_mentions: Tensor
    usual_links: Tensor
    relations: Tensor  # of each choice to each other
    subjects: Tensor  # those that were considered, the likeliest first
    salience: Tensor


OUTPUT_NAMES = (*Choices._fields, "tones", "familiarity")


class Planner(nn.Module):
    def __init__(self, evidence: Evidence, judges: Mapping[str, Judge]) -> None:
        super().__init__()
        self.evidence, self.judges = evidence, nn.ModuleDict(judges)

    def forward(self, photo: Photo) -> Choices:
        chosen = self.choose(photo)
        looks, of_looks, _ = self.looks(photo, chosen)
        boxes = cell_boxes(chosen.maps.transpose(1, 2) / SCALE, _BOX_SHARPNESS, _BOX_REACH)
        true, mention = chosen.signals["true"], chosen.signals["mention"]
        pairs = self.evidence.weigh_pairs(photo, chosen.concepts, chosen.maps)
        figures = of_looks[..., 0], of_looks[..., 1], *pairs
        return Choices(chosen.concepts, true, mention, boxes, looks, *figures, *chosen.subjects)

    def choose(self, photo: Photo) -> Chosen:
        salience = self.salience(photo)[0]
        tables = self.evidence.tables
        worth = log(salience) - _BREADTH_PENALTY * tables["breadth"] + photo.shares.log1p()
        likely = worth.topk(min(_RUNNERS_UP, worth.shape[1]), dim=1).indices
        with_subject = self.evidence.companions(likely[:, :1])[:, 0]
        promise = (
            (photo.cosines.amax(dim=1) + photo.best) / 2
            + log(photo.shares)
            + 0.5 * log(with_subject)
        )
        promise = promise + 2 * log(salience) - _RULED_OUT * tables["is_photo"].float()
        count = min(_CANDIDATES, promise.shape[1])
        found = self.evidence.weigh(photo, promise.topk(count, dim=1).indices)
        own = salience.gather(1, found.concepts)
        found.signals.update(salience=own, log_salience=log(own))

        places, chances, steps = self._choose(photo, found, worth.gather(1, found.concepts))
        concepts = found.concepts.gather(1, places)
        maps = _take(found.maps, places)
        shown: tuple[str, ...] = ("log_salience", "cosine", "best_cell", "mean_cell", "frequency")
        shown += ("area", "at_border", "at_centre")
        shown += tuple(f"is_{name}" for name in CLASSES if name != "action")
        of_things = {name: found.signals[name].gather(1, places) for name in shown}
        of_things |= {"true": chances[..., 0], "mention": chances[..., 1]}
        of_things["first"] = (torch.arange(places.shape[1]) == 0).float().unsqueeze(0)
        return Chosen(concepts, maps, of_things, (likely, salience.gather(1, likely)), steps)

    def salience(self, photo: Photo) -> tuple[Tensor, Decision]:
        """The probability that the photo's subject is each name, or a kind of it."""
        can_lead = self.evidence.tables["can_lead"].float()
        promise = photo.cosines.mean(dim=1) + 0.25 * log(photo.shares)
        count = min(_SUBJECTS, promise.shape[1])
        concepts = (promise - _RULED_OUT * (1 - can_lead)).topk(count, dim=1).indices
        # No meanings here, or it would learn which names the calibration photos are of.
        blocks, judge = (
            [stacked(self.evidence.weigh(photo, concepts).signals)],
            self._judge("subject"),
        )
        is_open = can_lead[concepts]
        logits = judge(judge.hear(blocks))[..., 0] - _RULED_OUT * (1 - is_open)
        chances = (promise * 0).scatter(1, concepts, logits.softmax(dim=1))
        return self.evidence.with_narrower(chances), Decision(concepts, blocks, is_open)

    def _choose(
        self, photo: Photo, found: Candidates, worth: Tensor
    ) -> tuple[Tensor, Tensor, list[Decision]]:
        """Places among the candidates, and the two probabilities of each."""
        fixed, zeros, judge = stacked(found.signals), worth * 0, self._judge("concept")
        later = fixed.shape[2] + found.meanings.shape[2]
        heard = judge.hear([found.meanings, fixed])
        classes = self.evidence.tables["classes"][found.concepts].float()
        overlaps = overlaps_of(found.maps)
        uses = photo.uses.gather(2, found.concepts[:, None].expand(-1, photo.uses.shape[1], -1))
        is_open, weights, unexplained = zeros + 1, photo.weights, photo.views[:, 0]
        names: tuple[str, ...] = ("similar", "overlap", "rival", "substitute", "same_class")
        names += ("with_subject", "with_any", "lift", "on_subject", "like_subject")
        of_subject = classes[:, :1] * 0
        context: Signals = dict.fromkeys(names, zeros)
        places, chances, steps = [], [], []
        for step in range(min(CHOICES, worth.shape[1])):
            share = (weights.unsqueeze(1) @ uses).squeeze(1)
            changing = context | {
                "with_subject": log(context["with_subject"]) * (step > 0),
                "with_any": log(context["with_any"]) * (step > 0),
                "unexplained": SCALE * (found.vectors @ unexplained.unsqueeze(2)).squeeze(2),
                "share_given": share,
                "log_share_given": log(share),
                "another_person": context["same_class"].clamp(max=1)
                * found.signals["is_person"]
                * (photo.overall["company"] - 1),
                "first": zeros + (step == 0),
                "step": zeros + step**0.5,
            }
            blocks = [found.meanings, fixed, stacked(changing), of_subject]
            logits = judge(heard + judge.hear(blocks[2:], later))
            true, mention = F.logsigmoid(logits).unbind(dim=2)
            # The subject is the most telling name that is probably true.
            merit = mention + 2 * true if step else worth + F.logsigmoid(4 * logits[..., 0] - 2)
            place = (merit - _RULED_OUT * (1 - is_open)).argmax(dim=1, keepdim=True)
            steps.append(Decision(found.concepts, blocks, is_open, place))
            places.append(place)
            chances.append(_take(logits.sigmoid() * is_open[..., None], place))

            similar, overlap = (_take(x, place)[:, 0] for x in (found.similarities, overlaps))
            together = self.evidence.companions(found.concepts.gather(1, place))[:, 0]
            together = together.gather(1, found.concepts)
            frequency, is_person = found.signals["frequency"], found.signals["is_person"]
            either = together * (frequency.gather(1, place) - frequency).exp().clamp(min=1)
            are_people = is_person * is_person.gather(1, place)
            is_alike = ((similar > _ALIKE) & (overlap > _SAME_PLACE)).float() + are_people * (
                similar > _ALIKE_PEOPLE
            )
            is_same = is_alike * (either < _SELDOM) + (1 - are_people) * (similar > _SAME)
            is_same = is_same + are_people * (photo.overall["company"] < _ALONE)
            same_class = (classes * _take(classes, place)).amax(dim=2)
            context = {
                "similar": context["similar"].maximum(similar),
                "overlap": context["overlap"].maximum(overlap),
                "rival": context["rival"].maximum(F.relu(similar) * overlap),
                "substitute": context["substitute"].maximum(F.relu(similar) / (1 + 20 * either)),
                "same_class": context["same_class"] + same_class,
                "with_subject": context["with_subject"] if step else together,
                "with_any": context["with_any"].maximum(together),
                "on_subject": context["on_subject"] if step else overlap,
                "like_subject": context["like_subject"] if step else similar,
                "lift": (
                    context["lift"] * step + log(together) - log(found.signals["frequency"].exp())
                )
                / (step + 1),
            }
            of_subject = of_subject if step else _take(classes, place)
            is_open = is_open * (1 - _take(found.related, place)[:, 0]) * (is_same == 0)
            vector = _take(found.vectors, place)[:, 0]
            unexplained = unexplained - (unexplained * vector).sum(1, keepdim=True) * vector
            weights = weights * (_take(uses.transpose(1, 2), place)[:, 0] + 0.15)
            weights = weights / weights.sum(dim=1, keepdim=True)
        return torch.cat(places, dim=1), torch.cat(chances, dim=1), steps

    def looks(self, photo: Photo, chosen: Chosen) -> tuple[Tensor, Tensor, Decision]:
        tables, things = self.evidence.tables, chosen.concepts
        blocks = self.evidence.weigh_looks(photo, things, chosen.maps, chosen.signals)
        is_grey = (photo.overall["chroma"] < _GREY).float()[..., None]
        # A thing has only the looks that the text gives it or its kind: nobody is "a blue man".
        is_open = (tables["look_priors"][things] > 0).float() * (1 - is_grey * tables["look_hues"])
        is_open = torch.cat([is_open[..., :NUMBERS] * 0 + 1, is_open[..., NUMBERS:]], dim=2)
        judge = self._judge("look")
        chances = judge(judge.hear(blocks)).sigmoid() * is_open[..., None]
        merit = chances[..., 0] ** 2 * chances[..., 1].sqrt()
        merit = merit - _TIE * torch.arange(merit.shape[2])
        best = merit[..., NUMBERS:].topk(_LOOKS, dim=2).indices + NUMBERS
        looks = torch.cat([best[..., :1] * 0 + torch.arange(NUMBERS), best], dim=2)
        kept = chances.gather(2, looks[..., None].expand(-1, -1, -1, 2))
        return looks, kept, Decision(things, blocks, is_open)

    def _judge(self, name: str) -> Judge:
        return cast(Judge, self.judges[name])


def _take(rows: Tensor, places: Tensor) -> Tensor:
    """From (batch, candidates, width) and (batch, count) to (batch, count, width)."""
    return rows.gather(1, places[..., None].expand(-1, -1, rows.shape[2]))


class PlannerGraph(nn.Module):
    """The bundle's graph: from the pixels and the encoder's outputs to `OUTPUT_NAMES`."""

    def __init__(self, planner: Planner) -> None:
        super().__init__()
        self.planner, self.pixels = planner, PixelReader()

    def forward(self, pixels: Tensor, features: Tensor, regions: Tensor) -> tuple[Tensor, ...]:
        colours, tones = self.pixels(pixels, round(regions.shape[1] ** 0.5))
        return self.plan(torch.cat([features[:, None], regions], dim=1), colours, tones)

    def plan(self, encoded: Tensor, colours: Tensor, tones: Tensor) -> tuple[Tensor, ...]:
        evidence = self.planner.evidence
        photo = evidence.look_at(encoded, colours, tones)
        choices, overall = self.planner(photo), photo.overall
        is_dark = (_DARK - overall["brightness"]) / _DARK
        is_blurred = ((_BLURRED - overall["sharpness"]) / _BLURRED).minimum(overall["blurred"])
        # A black thing on white has no hue either, and is no black and white photo.
        is_grey = ((_GREY - overall["chroma"]) / _GREY).minimum(0.7 - overall["product"])
        is_grey = is_grey.minimum(overall["monochrome"] - 0.2).minimum(-is_dark)
        is_artwork = overall["artwork"].maximum(overall["page"]) - _ARTWORK
        shown = (8 * torch.cat([is_dark, is_blurred, is_grey, is_artwork], dim=1)).sigmoid()
        # Nothing can be made out in a murky photo, unless the encoder is very sure of it.
        is_lost = (is_dark.maximum(is_blurred) > 0) & (overall["best_cosine"] < _UNMISTAKABLE)
        unfamiliar, typical = evidence.tables["nearness_range"].unbind()
        familiarity = (overall["nearness"] - unfamiliar) / (typical - unfamiliar) * _TYPICAL_ODDS
        choices = choices._replace(scores=choices.scores * (1 - is_lost.float()))
        return *choices, shown, familiarity.sigmoid()
