"""Fitting the planner's judges on photos whose truth is known.

Each judge is fitted on the choices that the planner makes with the judges of the round before.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from gatecap_trainer.captioner.evidence import Evidence
from gatecap_trainer.captioner.judge import Judge
from gatecap_trainer.captioner.planner import JUDGES, Decision, Planner
from gatecap_trainer.captioner.settings import Topics
from gatecap_trainer.captioner.verdicts import Verdicts
from gatecap_trainer.tensor_files import Tensors

_PHOTOS_AT_ONCE = 32
_STEPS, _ROWS, _RATE, _DECAY = 700, 1024, 0.01, 0.3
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
    """Where photos and their cells lie, and how near the topics a rare and a typical photo are."""
    units = F.normalize(photos.encoded, dim=2)
    means = {"photo_mean": units[:, 0].mean(dim=0), "cell_mean": units[:, 1:].mean(dim=(0, 1))}
    evidence = Evidence(tables | means, settings)
    batches = zip(*(x.split(_PHOTOS_AT_ONCE) for x in photos[:3]), strict=True)
    nearness = torch.cat([evidence.look_at(*x).overall["nearness"] for x in batches])
    low, typical = nearness.quantile(torch.tensor([_UNFAMILIAR_SHARE, 0.5]))
    return means | {"nearness_range": torch.stack([low, typical.clamp(min=low + 1e-3)])}


def calibrate(
    evidence: Evidence, photos: Labelled, rounds: int = 3, start: dict[str, Judge] | None = None
) -> dict[str, Judge]:
    judges = dict(start or dict.fromkeys(JUDGES, _Undecided(1, 1)))
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        for done in range(rounds):
            rows = _collect(Planner(evidence, judges), photos)
            if not done:
                judges["subject"] = _fit(rows["subject"], _subject_loss, _ROWS // 16)
            if done or start:
                judges["concept"] = _fit(rows["concept"], _verdict_loss, _ROWS)
        if len(rows["look"].signals):
            judges["look"] = _fit(rows["look"], _verdict_loss, _ROWS)
    return judges


class _Undecided(Judge):
    """Finds everything as likely as not."""

    def forward(self, signals: Tensor) -> Tensor:
        return signals[..., :2] * 0


@torch.no_grad()
def _collect(planner: Planner, photos: Labelled) -> dict[str, _Rows]:
    parts: dict[str, list[_Rows]] = {name: [] for name in JUDGES}
    for start in range(0, len(photos.verdicts), _PHOTOS_AT_ONCE):
        own = slice(start, start + _PHOTOS_AT_ONCE)
        tensors = (x[own] for x in (photos.encoded, photos.colours, photos.tones))
        asked, verdicts = planner(planner.evidence.look_at(*tensors))[1], photos.verdicts[own]
        parts["subject"].append(_subject_rows(asked["subject"][0], verdicts))
        parts["concept"] += _concept_rows(asked["concept"], verdicts)
        parts["look"].append(_look_rows(asked["look"][0], verdicts))
    return {name: _Rows(*map(torch.cat, zip(*rows, strict=True))) for name, rows in parts.items()}


def _subject_rows(asked: Decision, verdicts: Sequence[Verdicts]) -> _Rows:
    """One for each photo whose subject is among the candidates."""
    credit = torch.from_numpy(np.stack([x.credit() for x in verdicts])).gather(1, asked.keys)
    credit *= asked.is_open
    kept = credit.amax(dim=1) > 0
    return _Rows(asked.signals[kept], credit[kept], asked.is_open[kept])


def _concept_rows(steps: Sequence[Decision], verdicts: Sequence[Verdicts]) -> Iterator[_Rows]:
    places = steps[0].keys[..., None].expand(-1, -1, 2)
    known = zip(*(x.of_concepts() for x in verdicts), strict=True)
    targets, weights = (torch.from_numpy(np.stack(x)).gather(1, places) for x in known)
    for step, asked in enumerate(steps):
        # The early choices are those that reach a caption.
        own = weights * asked.is_open[..., None] / (1 + step / 2)
        yield _sampled(_Rows(asked.signals, targets, own))


def _look_rows(asked: Decision, verdicts: Sequence[Verdicts]) -> _Rows:
    known = [
        own.of_looks(thing)
        for own, things in zip(verdicts, asked.keys.tolist(), strict=True)
        for thing in things
    ]
    shape = (*asked.is_open.shape, 2)
    targets, weights = (torch.from_numpy(np.stack(x)).view(shape) for x in zip(*known, strict=True))
    return _sampled(_Rows(asked.signals, targets, weights * asked.is_open[..., None]))


def _sampled(rows: _Rows) -> _Rows:
    """Most rows are plain negatives, and a sample of those does as well."""
    importance = (rows.weights * (rows.targets > 0)).amax(dim=-1) + rows.weights[..., 0]
    chances = ((importance + 0.05 * rows.weights[..., 1]) / _LIGHTEST).clamp(max=1)
    kept = torch.rand(chances.shape) < chances
    return _Rows(rows.signals[kept], rows.targets[kept], rows.weights[kept] / chances[kept, None])


def _fit(rows: _Rows, loss: Callable[[Tensor, Tensor, Tensor], Tensor], batch: int) -> Judge:
    flat = rows.signals.flatten(0, -2)
    judge = Judge(flat.shape[1], 1 if loss is _subject_loss else 2)
    judge.mean, judge.scale = flat.mean(dim=0), 1 / flat.std(dim=0).clamp(min=0.1)
    groups = [
        {"params": [judge.hidden.weight, judge.output], "weight_decay": _DECAY},
        {"params": [judge.hidden.bias, *judge.linear.parameters()], "weight_decay": 0.01},
    ]
    optimiser = torch.optim.AdamW(groups, _RATE)
    schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1.0, 0.01, _STEPS)
    for _ in range(_STEPS):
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
