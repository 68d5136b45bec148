"""Everything that `gatecap evaluate` measures, as its JSON has it."""

import logging
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from gatecap.text.tokenizer import SCRIPT_TOKENIZER
from gatecap.text.vocabulary import split_words
from gatecap_trainer.evaluation import confidence, grounding
from gatecap_trainer.evaluation.results import PhotoTags, Result, Results, common_photos
from gatecap_trainer.evaluation.scores import PhotoScores, Tokenised, tokenise
from gatecap_trainer.evaluation.subjects import names_subject

logger = logging.getLogger(__name__)

_RESAMPLES = 10_000
_FIXED_COUNT = 500
_FEW_PHOTOS = 50
_MAX_MEAN_WORDS = 13


def measure(results: Results, metrics: Collection[str], tags: PhotoTags | None) -> dict[str, Any]:
    """A measure that these results cannot give has no key."""
    listed = list(results.values())
    tokenised = _tokenise(listed)
    report: dict[str, Any] = {"photos": len(listed), "tokeniser": tokenised.tokeniser}
    report |= tokenised.scores(set(metrics) - {"cider"})
    if "cider" in metrics:
        if len(listed) < _FEW_PHOTOS:
            logger.warning("CIDEr weighs words by these references alone: so few photos skew it.")
        ciders = tokenised.photo_ciders()
        report["CIDEr"] = float(ciders.mean())
        report["CIDEr_interval"] = bootstrap_interval(ciders)
        report["CIDEr_by_familiarity"] = _by_familiarity(listed, ciders)
    report["distinct"] = _distinct_share(listed)
    if len(listed) >= _FIXED_COUNT:
        report["distinct_first_500"] = _distinct_share(listed[:_FIXED_COUNT])
    report["gate_auroc"] = grounding.gate_auroc(listed)
    if tags is None:
        report |= confidence.word_measures((result, ()) for result in listed)
    else:
        tagged = [(results[photo], names) for photo, names in tags.by_photo.items()]
        report["invented_objects"] = grounding.invented_share(tagged)
        report["invented_objects_confident_half"] = confidence.invented_among_confident(tagged)
        report |= confidence.word_measures(tagged)
        if detector := grounding.detector_scores(tagged):
            report["detector_precision"], report["detector_recall"] = detector
    return _given(report)


def measure_subjects(results: Results) -> dict[str, Any]:
    """How often the captions name their subjects, for results matched to `read_subjects`."""
    from scipy.stats import binomtest  # slow to import

    named = {photo: _is_named(result) for photo, result in results.items()}
    count = sum(named.values())
    mean_words = float(np.mean([len(SCRIPT_TOKENIZER.split(x.text)) for x in results.values()]))
    if mean_words > _MAX_MEAN_WORDS:
        logger.warning(
            "The captions average over %d words, and long ones name more by chance.",
            _MAX_MEAN_WORDS,
        )
    scored = [(x.confidence, named[p]) for p, x in results.items() if x.confidence is not None]
    interval = binomtest(count, len(named)).proportion_ci(method="wilson")
    return _given(
        {
            "subject_photos": len(named),
            "subject_named": count / len(named),
            "subject_named_interval": [float(end) for end in interval],
            "mean_words": mean_words,
            "subject_auroc": grounding.auroc(scored),
        }
    )


def compare_subjects(results: Results, others: Results) -> dict[str, Any]:
    """Subjects named by `results` less those named by `others`, photo by photo."""
    photos = common_photos({"RESULTS": results, "--against": others})
    ours, theirs = (
        np.array([_is_named(side[photo]) for photo in photos], dtype=np.float64)
        for side in (results, others)
    )
    return _paired("subject_named", ours, theirs)


def compare(results: Results, others: Results) -> dict[str, Any]:
    """CIDEr of `results` less that of `others`, photo by photo."""
    photos = common_photos({"RESULTS": results, "--against": others})
    ours, theirs = (
        _tokenise([side[photo] for photo in photos]).photo_ciders() for side in (results, others)
    )
    return _paired("CIDEr", ours, theirs)


def bootstrap_interval(values: PhotoScores) -> list[float]:
    """The 95% percentile interval of the mean, resampling photos with a fixed seed."""
    random = np.random.default_rng(0)
    means = [random.choice(values, len(values)).mean() for _ in range(_RESAMPLES)]
    return [float(end) for end in np.percentile(means, [2.5, 97.5])]


def _paired(key: str, ours: PhotoScores, theirs: PhotoScores) -> dict[str, Any]:
    return {
        "photos": len(ours),
        key: float(theirs.mean()),
        "difference": float((ours - theirs).mean()),
        "difference_interval": bootstrap_interval(ours - theirs),
    }


def _given(report: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in report.items() if value is not None}


def _is_named(result: Result) -> bool:
    return names_subject(result.text, result.references)


def _tokenise(results: Sequence[Result]) -> Tokenised:
    return tokenise([result.text for result in results], [result.references for result in results])


def _distinct_share(results: Sequence[Result]) -> float:
    return len({tuple(split_words(result.text)) for result in results}) / len(results)


def _by_familiarity(results: Sequence[Result], ciders: PhotoScores) -> list[dict[str, Any]] | None:
    familiarity = np.array([result.familiarity for result in results], dtype=np.float64)
    order = np.argsort(familiarity, kind="stable")[: np.isfinite(familiarity).sum()]  # None is NaN
    if len(order) < 5:
        return None
    return [
        {
            "from": float(familiarity[fifth[0]]),
            "to": float(familiarity[fifth[-1]]),
            "photos": len(fifth),
            "CIDEr": float(ciders[fifth].mean()),
        }
        for fifth in np.array_split(order, 5)
    ]
