"""Fitting the judge of links, on those that a model writes for labelled photos."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import torch
from torch.nn import functional as F

from gatecap.backend import Perception, split_outputs
from gatecap.bundle.manifest import Manifest
from gatecap.decoding.links import Link
from gatecap.decoding.search import Written
from gatecap.decoding.writing import Plan, PlannedDecoding
from gatecap.options import Options
from gatecap.pipeline import Pipeline
from gatecap_trainer.captioner.calibration import Labelled
from gatecap_trainer.captioner.model import PlanningModel
from gatecap_trainer.captioner.planner import OUTPUT_NAMES
from gatecap_trainer.captioner.writer import Writer
from gatecap_trainer.models.stepper import TorchStepper

_PHOTOS_AT_ONCE = 64
_PENALTY = 6.0  # on half the sum of the squared weights, beside the sum of the losses
_LEAST_LINKS, _LEAST_WEIGHT = 100, 0.01

# A link's signals, and whether it is right.
Row = tuple[Mapping[str, float], bool]


def fit_links(model: PlanningModel, photos: Labelled) -> dict[str, float]:
    """Nothing, if too few links are labelled. The second round adds those of second tries."""
    labelled = [at for at, x in enumerate(photos.verdicts) if x.links]
    if not labelled:
        return {}
    seen = perceive(model, [x[labelled] for x in photos[:3]])
    weights, rows = dict[str, float](), dict[tuple[int, str], Row]()
    for _ in range(2):
        written = written_links(model.manifest, weights, model.decoder, seen)
        for at, links in zip(labelled, written, strict=True):
            verdicts = photos.verdicts[at].links
            for text in links.keys() & verdicts.keys():
                rows.setdefault((at, text), (links[text].signals, verdicts[text]))
        if len(rows) < _LEAST_LINKS:
            return {}
        weights = regress([rows[x] for x in sorted(rows)])
    return weights


def perceive(model: PlanningModel, inputs: Sequence[torch.Tensor]) -> list[Perception]:
    graph, seen = model.planner(), list[Perception]()
    for batch in zip(*(x.split(_PHOTOS_AT_ONCE) for x in inputs), strict=True):
        outputs = dict(zip(OUTPUT_NAMES, (x.numpy() for x in graph.plan(*batch)), strict=True))
        seen += split_outputs(outputs, model.manifest.extra_outputs)
    return seen


def written_links(
    manifest: Manifest, weights: dict[str, float], writer: Writer, seen: Sequence[Perception]
) -> list[dict[str, Link]]:
    """Each photo's, at every detail and try, as labels name them: "man|sitting on a|tripod"."""
    assert manifest.lexicon
    found: dict[int, dict[str, Link]] = {id(x): {} for x in seen}

    class Watched(PlannedDecoding):
        def links(self, seen: Perception, plan: Plan, written: Sequence[Written]) -> list[Link]:
            links = super().links(seen, plan, written)
            for link in links:
                one, other = (manifest.labels[x.concept].name for x in (link.before, link.after))
                words = " ".join(link.words.values())
                found[id(seen)].setdefault(f"{one}|{words}|{other}", link)
            return links if weights else []  # with no judge yet, nothing is tried again

    pipeline, stepper = Pipeline(manifest), TorchStepper(writer)
    pipeline.decoding = Watched(manifest, replace(manifest.lexicon, link_weights=weights))
    for detail in ("normal", "short", "full"):
        constraints = pipeline.constrain(Options(detail=detail))
        for start in range(0, len(seen), _PHOTOS_AT_ONCE):
            own = seen[start : start + _PHOTOS_AT_ONCE]
            pipeline.complete([pipeline.draft(x, constraints) for x in own], stepper)
    return [found[id(x)] for x in seen]


def regress(rows: Sequence[Row]) -> dict[str, float]:
    """A logistic regression."""
    names = sorted({name for signals, _ in rows for name in signals})
    inputs = torch.tensor([[signals.get(x, 0.0) for x in names] for signals, _ in rows])
    targets = torch.tensor([float(is_right) for _, is_right in rows])
    weights = torch.zeros(len(names), requires_grad=True)
    penalties = torch.tensor([_PENALTY * (x != "always") for x in names])
    optimiser = torch.optim.LBFGS([weights], max_iter=300, line_search_fn="strong_wolfe")

    def loss() -> torch.Tensor:
        optimiser.zero_grad()
        errors = F.binary_cross_entropy_with_logits(inputs @ weights, targets, reduction="sum")
        (total := errors + penalties @ weights.square() / 2).backward()
        return total

    optimiser.step(loss)
    fitted = zip(names, weights.tolist(), strict=True)
    return {name: round(x, 3) for name, x in fitted if abs(x) >= _LEAST_WEIGHT}
