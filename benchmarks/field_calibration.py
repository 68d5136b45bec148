"""Fit the confidences of adapted models on validation photos, and print them for adapt.toml.

python benchmarks/field_calibration.py --field BUNDLE PHOTOS REFERENCES --field ...
"""

import argparse
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from calibration import Samples, regression

from gatecap.bundle.folder import Bundle
from gatecap.images import read_pixels
from gatecap.older.confidence import Verifier
from gatecap.onnx_backend import OnnxBackend
from gatecap.pipeline import Draft, Pipeline
from gatecap_trainer.data.photos import list_photos
from gatecap_trainer.evaluation.references import read_references
from gatecap_trainer.evaluation.right_words import right_words

Decoded = tuple[Draft, Sequence[str]]  # with the photo's references
# Others, such as a word's place, tell one field from another but mislead within each.
_SIGNALS = ("evidence", "log_probability", "all_objects", "salience")


def fit_sections(decoded: Sequence[Decoded]) -> Mapping[str, Mapping[str, float]]:
    objects: Samples = []
    others: Samples = []
    judged = []
    for draft, references in decoded:
        written, verifier = draft.search.best.written, draft.recorder.verifier
        if verifier and not draft.recorder.phrasing:  # or it was left to the first model
            mentions = draft.recorder.mentions(written)
            arguments = written, mentions, draft.perception, draft.search.plan
            right = right_words([x.word for x in written], references)
            named = {at for x in mentions for at in range(x.start, x.end)}
            for at, signals in enumerate(verifier.word_signals(*arguments)):
                if signals:
                    (objects if at in named else others).append((signals, right[at]))
            judged.append((verifier, arguments, right))
    of_objects, of_others = _fit(objects), _fit(others)

    captions: Samples = []
    for verifier, arguments, right in judged:
        settings = replace(verifier.settings, object_weights=of_objects, word_weights=of_others)
        confidences, (_, mentions, seen, _) = Verifier(settings).of_words(*arguments), arguments
        is_true = all(right[x.end - 1] for x in mentions) and any(right)
        captions.append((verifier.caption_signals(confidences, mentions, seen), is_true))
    return {
        "object_weights": of_objects,
        "word_weights": of_others,
        "caption_weights": _fit(captions),
    }


def _fit(samples: Samples) -> dict[str, float]:
    return regression([({k: x[k] for k in _SIGNALS if k in x}, right) for x, right in samples])


def decode(bundle: Path, photos: Path, references: Path) -> Iterator[Decoded]:
    model, answers = Bundle.open(bundle), read_references(references)
    pipeline, backend = Pipeline(model.manifest), OnnxBackend(model)
    for name in list_photos(photos):
        pixels = read_pixels(photos / name, pipeline.manifest.preprocessing)
        (draft,) = pipeline.begin([pixels], pipeline.plan(), backend)
        if isinstance(draft, Draft) and (truths := answers.for_photo(name)):
            pipeline.complete([draft], backend)
            yield draft, truths


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--field", type=Path, nargs=3, action="append", required=True)
    decoded = [x for field in parser.parse_args().field for x in decode(*field)]
    for section, weights in fit_sections(decoded).items():
        print(f"\n[confidence.{section}]", *(f"{k} = {x}" for k, x in weights.items()), sep="\n")


if __name__ == "__main__":
    main()
