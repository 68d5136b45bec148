"""Measures over COCO's 80 categories: invented objects, the gate's AUROC and the detector."""

from collections.abc import Iterable, Sequence
from functools import cache

from gatecap.text.labels import Label, LabelTable, Mention
from gatecap.text.vocabulary import split_words
from gatecap_trainer.evaluation.results import Result
from gatecap_trainer.readers.labels import builtin_labels

# What the gate is held against. Stored figures rest on this short list.
_GRAMMAR_WORDS = frozenset({"a", "the", "of", "on", "in", "with", "and", "is"})

# These hold a category's word and name something else. Being longer, they win the match.
_LOOKALIKES = Label(
    "train track",
    (
        *("train tracks", "train station", "train platform", "bus stop", "bus station"),
        *("toilet paper", "ski slope", "ski slopes", "ski lift", "ski resort"),
        *("ski pole", "ski poles", "ball game", "ball park", "baby animal", "dvd player"),
    ),
)

Tagged = Iterable[tuple[Result, Sequence[str]]]


def invented_share(tagged: Tagged) -> float:
    """CHAIR's sentence rate: captions naming a category in neither the tags nor the references."""
    invented = [
        bool(_named_in([result.text]) - true_categories(result.references, tags))
        for result, tags in tagged
    ]
    return sum(invented) / len(invented)


def detector_scores(tagged: Tagged) -> tuple[float, float] | None:
    """Precision and recall over all pairs of a photo and a category. None with no detector."""
    pairs = [(_categories(r.objects), _categories(t)) for r, t in tagged if r.objects is not None]
    found, present = (sum(len(pair[side]) for pair in pairs) for side in (0, 1))
    if not present:
        return None
    correct = sum(len(detected & true) for detected, true in pairs)
    return correct / max(found, 1), correct / present


def gate_auroc(results: Iterable[Result]) -> float | None:
    """The chance that an object word has a higher gate than a function word."""
    gates: list[tuple[float, bool]] = []
    for result in results:
        words = [word.lower() for word, _ in result.gates]
        named = {place for _, start, end in category_mentions(words) for place in range(start, end)}
        for place, (_, gate) in enumerate(result.gates):
            if place in named or words[place] in _GRAMMAR_WORDS:
                gates.append((gate, place in named))
    return auroc(gates)


def auroc(scored: Sequence[tuple[float, bool]]) -> float | None:
    """The chance that a true case has a higher score than a false one. None without both."""
    scores, truths = [score for score, _ in scored], [truth for _, truth in scored]
    if len(set(truths)) < 2:
        return None
    from sklearn.metrics import roc_auc_score  # slow to import, and COCO results never need it

    return float(roc_auc_score(truths, scores))


def true_categories(references: Iterable[str], tags: Iterable[str]) -> set[int]:
    return _named_in(references) | _categories(tags)


@cache
def _table() -> LabelTable:
    return LabelTable((*builtin_labels("coco"), _LOOKALIKES))


def category_mentions(words: Sequence[str]) -> list[Mention]:
    words = [word.removesuffix("'s") for word in words]
    return [
        mention
        for mention in _table().mentions(words)
        if _table().labels[mention.label] is not _LOOKALIKES and not _is_colour(words, mention)
    ]


def _is_colour(words: Sequence[str], mention: Mention) -> bool:
    """No fruit is named in "an orange cat" or in "an orange and white cat"."""
    following = set(words[mention.end : mention.end + 1])
    return words[mention.start] == "orange" and not following <= _GRAMMAR_WORDS - {"and"}


def _named_in(sentences: Iterable[str]) -> set[int]:
    return {mention.label for text in sentences for mention in category_mentions(split_words(text))}


def _categories(labels: Iterable[str]) -> set[int]:
    """The categories of labels, by their last word: a "clock tower" is no clock."""
    phrases = [split_words(label) for label in labels]
    return {m.label for words in phrases for m in category_mentions(words) if m.end == len(words)}
