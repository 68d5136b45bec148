"""Fitting the planner's judges on photos whose truth is known.

Each judge is fitted on the choices that the planner makes with the judges of the round before.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F
from torch.nn.utils.rnn import pad_sequence

from gatecap_trainer.captioner.evidence import MEANING, Evidence, Photo
from gatecap_trainer.captioner.judge import Judge
from gatecap_trainer.captioner.planner import JUDGES, Decision, Planner
from gatecap_trainer.captioner.settings import Topics
from gatecap_trainer.captioner.tables import Tables
from gatecap_trainer.captioner.verdicts import Verdicts
from gatecap_trainer.tensor_files import Tensors

_PHOTOS_AT_ONCE = 32
_ROWS, _RATE, _DECAY = 512, 0.01, 0.15
# The subjects' judge has one row for a whole photo, and so far fewer to learn from.
_SUBJECT_ROWS, _SUBJECT_DECAY = 32, 0.6
_DISSENT = 0.6  # beside 1 more for a reference that has the concept just chosen
_UNFAMILIAR_SHARE = 0.01
# A row whose weights are light is kept by lot, with a weight of this.
_LIGHTEST = 0.3


class Labelled(NamedTuple):
    """Photos as `Evidence.look_at` takes them."""

    encoded: Tensor
    colours: Tensor
    tones: Tensor
    verdicts: Sequence[Verdicts]


class _Rows(NamedTuple):
    signals: Tensor
    targets: Tensor
    weights: Tensor


def photo_statistics(tables: Tensors, settings: Topics, photos: Labelled) -> Tensors:
    """What the judges were fitted with, beside their weights.

    That is where photos and their cells lie, the main axes of the concepts' directions, and how
    near the topics a rare and a typical photo are.
    """
    units = F.normalize(photos.encoded, dim=2)
    means = {"photo_mean": units[:, 0].mean(dim=0), "cell_mean": units[:, 1:].mean(dim=(0, 1))}
    directions = Tables(tables).vectors("directions", torch.arange(len(tables["ends"])))
    spread = directions.T * (tables["frequency"] / 2).exp() @ directions
    means["meaning_axes"] = torch.linalg.eigh(spread)[1].flip(1)[:, :MEANING].contiguous()
    evidence = Evidence(tables | means, settings)
    batches = zip(*(x.split(_PHOTOS_AT_ONCE) for x in photos[:3]), strict=True)
    nearness = torch.cat([evidence.look_at(*x).overall["nearness"] for x in batches])
    low, typical = nearness.quantile(torch.tensor([_UNFAMILIAR_SHARE, 0.5]))
    return means | {"nearness_range": torch.stack([low, typical.clamp(min=low + 1e-3)])}


def calibrate(evidence: Evidence, photos: Labelled, rounds: int, steps: int) -> dict[str, Judge]:
    """`rounds` are those of the concepts' judge."""
    judges: dict[str, Judge] = dict.fromkeys(JUDGES, _Undecided(1, 1))

    def rows_of(ask: Callable[[Planner, Photo, Sequence[Verdicts]], _Rows]) -> _Rows:
        planner, parts = Planner(evidence, judges), []
        with torch.no_grad():
            for start in range(0, len(photos.verdicts), _PHOTOS_AT_ONCE):
                own = slice(start, start + _PHOTOS_AT_ONCE)
                photo = evidence.look_at(*(x[own] for x in photos[:3]))
                parts.append(ask(planner, photo, photos.verdicts[own]))
        return _joined(parts)

    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        judges["subject"] = _fit(
            rows_of(_subject_rows), _subject_loss, steps // 3, _SUBJECT_ROWS, _SUBJECT_DECAY
        )
        for _ in range(rounds):
            judges["concept"] = _fit(rows_of(_concept_rows), _verdict_loss, steps, _ROWS, _DECAY)
        judges["look"] = _fit(rows_of(_look_rows), _verdict_loss, steps, _ROWS, _DECAY)
    return judges


class _Undecided(Judge):
    """Finds everything as likely as not."""

    def hear(self, blocks: Sequence[Tensor], start: int = 0) -> Tensor:
        return blocks[0][..., :2] * 0

    def forward(self, heard: Tensor) -> Tensor:
        return heard


def _signals(asked: Decision, kept: Tensor) -> Tensor:
    """Those of the rows that are kept."""
    return torch.cat([x.expand(*asked.is_open.shape, -1)[kept] for x in asked.blocks], dim=-1)


def _joined(parts: Sequence[_Rows]) -> _Rows:
    return _Rows(*map(torch.cat, zip(*parts, strict=True)))


def _subject_rows(planner: Planner, photo: Photo, verdicts: Sequence[Verdicts]) -> _Rows:
    """One for each photo whose subject is among the candidates."""
    asked = planner.salience(photo)[1]
    credit = torch.from_numpy(np.stack([x.credit() for x in verdicts])).gather(1, asked.keys)
    credit *= asked.is_open
    kept = credit.amax(dim=1) > 0
    return _Rows(_signals(asked, kept), credit[kept], asked.is_open[kept])


def _concept_rows(planner: Planner, photo: Photo, verdicts: Sequence[Verdicts]) -> _Rows:
    steps, parts = planner.choose(photo).steps, []
    keys = steps[0].keys[..., None]
    known = zip(*(x.of_concepts() for x in verdicts), strict=True)
    targets, weights = (
        torch.from_numpy(np.stack(x)).gather(1, keys.expand(-1, -1, 2)) for x in known
    )
    said = pad_sequence(
        [torch.from_numpy(x.said())[:, own] for x, own in zip(verdicts, keys[..., 0], strict=True)],
        True,
    )
    agreement = said.amax(dim=2, keepdim=True)  # (photos, references, 1)
    has_references = agreement.amax(dim=1) > 0
    for step, asked in enumerate(steps):
        # Who says "street" does not also say "road", so those who agree with the plan count most.
        given = (agreement * said).sum(dim=1) / agreement.sum(dim=1).clamp(min=1e-9)
        mentions = torch.where(has_references, given, targets[..., 1])
        # The early choices are those that reach a caption.
        own = weights * asked.is_open[..., None] / (1 + step / 2)
        parts.append(_sampled(asked, torch.stack([targets[..., 0], mentions], 2), own))
        assert asked.chosen is not None
        agreement = agreement * (
            said.gather(2, asked.chosen[:, None].expand(-1, said.shape[1], -1)) + _DISSENT
        )
    return _joined(parts)


def _look_rows(planner: Planner, photo: Photo, verdicts: Sequence[Verdicts]) -> _Rows:
    asked = planner.looks(photo, planner.choose(photo))[2]
    known = [
        own.of_looks(thing)
        for own, things in zip(verdicts, asked.keys.tolist(), strict=True)
        for thing in things
    ]
    shape = (*asked.is_open.shape, 2)
    targets, weights = (torch.from_numpy(np.stack(x)).view(shape) for x in zip(*known, strict=True))
    return _sampled(asked, targets, weights * asked.is_open[..., None])


def _sampled(asked: Decision, targets: Tensor, weights: Tensor) -> _Rows:
    """Most rows are plain negatives, and a sample of those does as well."""
    importance = (weights * (targets > 0)).amax(dim=-1) + weights[..., 0]
    chances = ((importance + 0.05 * weights[..., 1]) / _LIGHTEST).clamp(max=1)
    kept = torch.rand(chances.shape) < chances
    return _Rows(_signals(asked, kept), targets[kept], weights[kept] / chances[kept, None])


def _fit(
    rows: _Rows,
    loss: Callable[[Tensor, Tensor, Tensor], Tensor],
    steps: int,
    batch: int,
    decay: float,
) -> Judge:
    flat = rows.signals.flatten(0, -2)
    judge = Judge(flat.shape[1], 1 if loss is _subject_loss else 2)
    judge.mean, judge.scale = flat.mean(dim=0), 1 / flat.std(dim=0).clamp(min=0.1)
    groups = [
        {"params": [judge.hidden.weight, judge.output], "weight_decay": decay},
        {"params": [judge.hidden.bias, *judge.linear.parameters()], "weight_decay": 0.01},
    ]
    optimiser = torch.optim.AdamW(groups, _RATE)
    schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1.0, 0.01, steps)
    for _ in range(steps):
        picked = torch.randint(len(rows.signals), (batch,))
        optimiser.zero_grad()
        logits = judge.members(rows.signals[picked])
        loss(logits, rows.targets[picked], rows.weights[picked]).backward()
        optimiser.step()
        schedule.step()
    return judge.requires_grad_(False)


def _subject_loss(logits: Tensor, credit: Tensor, is_open: Tensor) -> Tensor:
    """`logits` are (photos, candidates, members, 1)."""
    chances = (logits[..., 0] + (is_open[..., None] - 1) * 100).softmax(dim=1)
    return -((chances * credit[..., None]).sum(dim=1) + 1e-3).log().mean()


def _verdict_loss(logits: Tensor, targets: Tensor, weights: Tensor) -> Tensor:
    wanted = targets[:, None].expand_as(logits)
    return F.binary_cross_entropy_with_logits(logits, wanted, weights[:, None])
