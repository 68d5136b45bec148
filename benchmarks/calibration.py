"""Fit the regressions of the naming method on validation photos, and print them as a recipe's.

They turn similarities into chances. None of them changes what the decoder learns.
"""

import argparse
import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import torch
from sklearn.feature_extraction import DictVectorizer
from sklearn.linear_model import LogisticRegression
from torch import Tensor

from gatecap.backend import Perception
from gatecap.bundle.folder import Bundle
from gatecap.decoding.search import Constraints, Written
from gatecap.encoder.cache import prepare_encoder
from gatecap.images import read_pixels
from gatecap.pipeline import Pipeline
from gatecap.runtime.sessions import Session
from gatecap.text.labels import LabelTable, Mention
from gatecap_trainer.data.photos import list_photos
from gatecap_trainer.evaluation.references import read_references
from gatecap_trainer.evaluation.right_words import right_words
from gatecap_trainer.evaluation.subjects import names_subject, read_subjects
from gatecap_trainer.loop.validation import TorchStepper
from gatecap_trainer.methods.base import load_model
from gatecap_trainer.methods.naming.heads import log_support
from gatecap_trainer.methods.naming.model import NamingModel, perceptions
from gatecap_trainer.methods.naming.settings import trust_settings
from gatecap_trainer.progress import track
from gatecap_trainer.runs.folder import Run

Samples = list[tuple[Mapping[str, float], bool]]

_UNCUT = {"stop_below": 0.0, "stop_after_slot": 0.0}
_RIVALS = 60  # names, among which each photo's subject is sought
_OUR_NAMES = {"dining table": "table", "mouse": "computer mouse", "sports ball": "ball"}


@dataclass(frozen=True)
class Photos:
    """With `tags`, `truths` are reference captions. Without, they are the subject's names."""

    features: Tensor
    regions: Tensor
    truths: list[list[str]]
    tags: list[list[str]] | None = None


@dataclass(frozen=True)
class Decoded:
    photos: Photos
    row: int
    written: list[Written]
    mentions: list[Mention]
    seen: Perception
    plan: Constraints

    def right(self) -> list[bool]:
        truths, tags = self.photos.truths[self.row], self.photos.tags
        words = [x.word for x in self.written]
        if tags:
            return right_words(words, truths, tags[self.row])
        return [names_subject(" ".join(words), truths)] * len(words)


def with_settings(model: NamingModel, section: str, **values: float) -> NamingModel:
    changed = getattr(model.recipe, section).model_copy(update=values)
    recipe = model.recipe.model_copy(update={section: changed})
    assert model.manifest.verification
    verification = replace(model.manifest.verification, **trust_settings(recipe))
    return replace(
        model, recipe=recipe, manifest=replace(model.manifest, verification=verification)
    )


def fit(model: NamingModel, section: str, samples: Samples) -> NamingModel:
    known = type(getattr(model.recipe, section)).model_fields
    used: Samples = [({k: x[k] for k in x if k in known}, right) for x, right in samples]
    return with_settings(model, section, **regression(used))


def regression(samples: Samples) -> dict[str, float]:
    table = DictVectorizer(sparse=False)
    inputs = table.fit_transform([signals for signals, _ in samples])
    fitted = LogisticRegression(C=3, max_iter=1000).fit(inputs, [right for _, right in samples])
    values = dict(zip(table.feature_names_, fitted.coef_[0], strict=True))
    return {k: round(float(x), 2) for k, x in {"bias": fitted.intercept_[0], **values}.items()}


def fit_detector(model: NamingModel, coco: Photos) -> NamingModel:
    """On COCO's categories, the only labels whose absence is known."""
    assert coco.tags
    table, categories = LabelTable(model.manifest.labels), sorted(set().union(*coco.tags))
    labels = [table.find(_OUR_NAMES.get(name, name).split()) for name in categories]
    present = [name in tags for tags in coco.tags for name in categories]

    def samples(signals: Mapping[str, Tensor]) -> Samples:
        columns = (x[..., labels].expand(len(coco.truths), -1).flatten() for x in signals.values())
        rows = torch.stack(list(columns), dim=1).tolist()
        return [(dict(zip(signals, x, strict=True)), y) for x, y in zip(rows, present, strict=True)]

    model = fit(model, "presence", samples(_detector_signals(model, coco)))
    found = model.run_heads(coco.features, coco.regions)
    signals = {"presence": found["presence"], "support": log_support(found["support"])}
    return fit(model, "score", samples(signals))


def fit_salience(model: NamingModel, subjects: Sequence[Photos]) -> NamingModel:
    """A conditional logit: a right name should beat the photo's other likely names."""
    names = list(type(model.recipe.salience).model_fields)
    is_right = cache(lambda label, truths: names_subject(model.manifest.labels[label].name, truths))
    inputs, hits = [], []
    for photos in subjects:
        signals = _detector_signals(model, photos)
        signals["support"] = log_support(
            model.run_heads(photos.features, photos.regions)["support"]
        )
        rivals = signals["whole"].topk(_RIVALS, dim=1).indices
        columns = [signals[name].expand_as(signals["whole"]).gather(1, rivals) for name in names]
        inputs.append(torch.stack(columns, dim=2))
        for labels, truths in zip(rivals.tolist(), photos.truths, strict=True):
            hits.append([is_right(label, tuple(truths)) for label in labels])
    weights = torch.tensor([float(name == "whole") for name in names], requires_grad=True)
    optimiser = torch.optim.LBFGS([weights], max_iter=100, line_search_fn="strong_wolfe")

    def loss() -> Tensor:
        optimiser.zero_grad()
        chances = ((torch.cat(inputs) @ weights).softmax(dim=1) * torch.tensor(hits)).sum(dim=1)
        # The floor allows for photos whose labelled thing is not their subject.
        total = 1e-3 * weights.square().sum() - (chances + 0.01).log().mean()
        total.backward()
        return total

    optimiser.step(loss)
    values = {name: round(x, 2) for name, x in zip(names, weights.tolist(), strict=True)}
    return with_settings(model, "salience", **values)


def fit_evidence(model: NamingModel, coco: Photos) -> NamingModel:
    """On the words that the decoder writes when nothing steers or stops it."""
    gist = model.run_heads(coco.features, coco.regions)["gist"]
    signals = model.verifier.signals(coco.features, coco.regions, gist)
    signals = {name: x.expand_as(signals["whole"]) for name, x in signals.items()}
    samples: Samples = [
        ({name: x[found.row, word.token].item() for name, x in signals.items()}, right)
        for found in decode(with_settings(model, "trust", steer=0, **_UNCUT), coco)
        for word, right in zip(found.written, found.right(), strict=True)
        if model.parts["verifier"]["is_judged"][word.token]
    ]
    return fit(model, "evidence", samples)


def fit_confidence(model: NamingModel, coco: Photos, subjects: Sequence[Photos]) -> NamingModel:
    """Of a subject's photo, only the caption as a whole and the name in its slot can be judged."""
    uncut = with_settings(model, "trust", **_UNCUT)
    verifier = Pipeline(model.manifest).recorder.verifier
    assert verifier
    objects: Samples = []
    others: Samples = []
    for x in (found for photos in (coco, *subjects) for found in decode(uncut, photos)):
        named = {at for mention in x.mentions for at in range(mention.start, mention.end)}
        signals = verifier.word_signals(x.written, x.mentions, x.seen, x.plan)
        for at, (word, right) in enumerate(zip(signals, x.right(), strict=True)):
            if word and (x.photos.tags or "slot" in word):
                (objects if at in named else others).append((word, right))
    model = fit(fit(model, "object_confidence", objects), "word_confidence", others)

    verifier = Pipeline(model.manifest).recorder.verifier
    assert verifier
    captions: Samples = []
    for x in (found for photos in (coco, *subjects) for found in decode(model, photos)):
        confidences, true = verifier.of_words(x.written, x.mentions, x.seen, x.plan), x.right()
        is_true = all(true[mention.end - 1] for mention in x.mentions) and any(true)
        captions.append((verifier.caption_signals(confidences, x.mentions, x.seen), is_true))
    return fit(model, "caption_confidence", captions)


def decode(model: NamingModel, photos: Photos) -> Iterator[Decoded]:
    pipeline, found = Pipeline(model.manifest), model.run_heads(photos.features, photos.regions)
    drafts = [pipeline.draft(seen, pipeline.plan()) for seen in perceptions(found)]
    pipeline.complete(drafts, TorchStepper(model.decoder))
    for row, draft in enumerate(drafts):
        seen, plan = draft.perception, draft.search.plan
        written = pipeline.recorder.edit(draft.search.best.written, seen, plan)
        yield Decoded(photos, row, written, pipeline.recorder.mentions(written), seen, plan)


def _detector_signals(model: NamingModel, photos: Photos) -> dict[str, Tensor]:
    batches = zip(photos.features.split(64), photos.regions.split(64), strict=True)
    parts = [model.detector.signals(*batch)[0] for batch in batches]
    return {k: torch.cat([p[k] for p in parts]) if x.dim() > 1 else x for k, x in parts[0].items()}


def _encode(bundle: Bundle, folder: Path, names: list[str]) -> list[Tensor]:
    """With the encoder that users get."""
    encoder, preprocessing = Session(prepare_encoder(bundle).path), bundle.manifest.preprocessing
    pixels = (read_pixels(folder / name, preprocessing) for name in track(names, folder.name))
    outputs = [encoder.run({"pixels": x[None]}) for x in pixels]
    return [torch.cat([torch.from_numpy(x[k]) for x in outputs]) for k in ("features", "regions")]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("bundle", type=Path, help="exported from that run")
    parser.add_argument("photos", type=Path, help="COCO's validation photos")
    parser.add_argument("references", type=Path)
    parser.add_argument("labels", type=Path, help="JSON: {image id: {category: count}}")
    parser.add_argument("subjects", type=Path, nargs="+", help="each beside a folder of its name")
    parser.add_argument("--most", type=int, help="photos of each set")
    given = parser.parse_args()
    model, bundle = load_model(Run.open(given.run)), Bundle.open(given.bundle)
    assert isinstance(model, NamingModel)

    sets: list[Photos] = []
    counts = json.loads(given.labels.read_bytes())
    answers = {path.with_suffix(""): read_subjects(path) for path in given.subjects}
    for folder, answer in ({given.photos: read_references(given.references)} | answers).items():
        names = list_photos(folder)[: given.most]
        truths = [list(answer.for_photo(name) or ()) for name in names]
        tags = None if sets else [list(counts[str(int(Path(name).stem))]) for name in names]
        features, regions = _encode(bundle, folder, names)
        sets.append(Photos(features, regions, truths, tags))
    coco, *subjects = sets
    model = fit_evidence(fit_salience(fit_detector(model, coco), subjects), coco)
    recipe = fit_confidence(model, coco, subjects).recipe.model_dump()
    confidences = ("object_confidence", "word_confidence", "caption_confidence")
    for section in ("presence", "score", "salience", "evidence", *confidences):
        print(f"\n[{section}]", *(f"{k} = {x}" for k, x in recipe[section].items()), sep="\n")


if __name__ == "__main__":
    main()
