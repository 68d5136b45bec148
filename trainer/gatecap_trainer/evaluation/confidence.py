"""Whether confidence tells right words from wrong ones, and means what it says."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gatecap_trainer.evaluation.grounding import Tagged, auroc, invented_share
from gatecap_trainer.evaluation.right_words import is_content_word, right_words

_BINS = 10


def word_measures(tagged: Tagged) -> dict[str, Any]:
    """How well the words' confidences rank and are calibrated. Empty if no word has one."""
    tagged = list(tagged)
    if all(word.confidence is None for result, _ in tagged for word in result.words):
        return {}
    judged = [
        pair
        for result, tags in tagged
        for pair in zip(
            result.words,
            right_words([word.word for word in result.words], result.references, tags),
            strict=True,
        )
    ]
    objects, content = [], []
    for word, is_right in judged:
        if word.confidence is not None:
            pair = word.confidence, is_right
            objects += [pair] * word.is_object
            content += [pair] * is_content_word(word.word)
    bins = reliability(content)  # references cannot say whether a link is right
    content_words = sum(is_content_word(word.word) for word, _ in judged)
    return {
        "object_word_auroc": auroc(objects),
        "content_word_auroc": auroc(content),
        # Or a model could raise its AUROC by saying nothing of the hard words.
        "content_words_scored": len(content) / content_words if content_words else None,
        "calibration_error": calibration_error(bins) if bins else None,
        "reliability": bins or None,
    }


def reliability(scored: Sequence[tuple[float, bool]]) -> list[dict[str, float]]:
    """Pairs of a confidence and whether it was right, in ten bins of equal count, lowest first."""
    if len(scored) < _BINS:
        return []
    # Equal confidences may straddle two bins, so their order must not depend on being right.
    ordered = np.array(sorted(scored, key=lambda pair: pair[0]), dtype=np.float64)
    return [
        {"words": len(x), "confidence": float(x[:, 0].mean()), "right": float(x[:, 1].mean())}
        for x in np.array_split(ordered, _BINS)
    ]


def calibration_error(bins: Sequence[dict[str, float]]) -> float:
    return float(np.mean([abs(x["confidence"] - x["right"]) for x in bins]))


def invented_among_confident(tagged: Tagged) -> float | None:
    """`invented_share` of the more confident half of the captions that have a confidence."""
    scored = [(result, tags) for result, tags in tagged if result.confidence is not None]
    scored.sort(key=lambda pair: -(pair[0].confidence or 0))
    half = scored[: len(scored) // 2]
    return invented_share(half) if half else None
