"""Object words against the other words, after Honda et al. 2021, Tables 5 and 6."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from statistics import fmean
from typing import Any

from gatecap.text.labels import LabelTable
from gatecap.text.vocabulary import split_words
from gatecap_trainer.evaluation.results import Result

_Bag = Counter[str]


def matching_scores(
    tagged: Iterable[tuple[Result, Sequence[str]]], table: LabelTable
) -> dict[str, dict[str, Any]]:
    """Bag-of-words precision, recall and F1, as means over pairs of a caption and a reference."""
    scores: dict[str, list[tuple[float, float, float]]] = {"detected": [], "others": []}
    for result, tags in tagged:
        said = _bags(result.text, table, tags)
        for reference in result.references:
            for kind, ours, theirs in zip(scores, said, _bags(reference, table, tags), strict=True):
                if theirs:
                    scores[kind].append(_match(ours, theirs))
    return {
        kind: {
            name: fmean(pair[place] for pair in pairs) if pairs else None
            for place, name in enumerate(("precision", "recall", "f1"))
        }
        for kind, pairs in scores.items()
    }


def word_usage(
    results: Iterable[Result], table: LabelTable, corpus_counts: Mapping[str, int] | None
) -> dict[str, dict[str, Any]]:
    """How many different words the captions use, and their mean count in the training text."""
    names = {label.name for label in table.labels}
    objects: set[str] = set()
    others: set[str] = set()
    for result in results:
        named, rest = _bags(result.text, table, names)
        objects.update(named)
        others.update(rest)

    def usage(words: set[str]) -> dict[str, Any]:
        counts = [corpus_counts.get(word, 0) for word in words] if corpus_counts else []
        return {"word_types": len(words), "frequency": fmean(counts) if counts else None}

    return {"objects": usage(objects), "others": usage(others - objects)}


def _bags(text: str, table: LabelTable, names: Collection[str]) -> tuple[_Bag, _Bag]:
    """The words that name one of these labels, and the rest."""
    words = split_words(text)
    named = Counter(
        word
        for label, start, end in table.mentions(words)
        if table.labels[label].name in names
        for word in words[start:end]
    )
    return named, Counter(words) - named


def _match(ours: _Bag, theirs: _Bag) -> tuple[float, float, float]:
    common = (ours & theirs).total()
    precision = common / ours.total() if ours else 0.0
    return precision, common / theirs.total(), 2 * common / (ours.total() + theirs.total())
