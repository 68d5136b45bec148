"""What became of a user's sentences and labels."""

from collections.abc import Iterator, Sequence

from gatecap.text.labels import LabelTable
from gatecap_trainer.data.corpus import Corpus
from gatecap_trainer.data.labels import LabelChoice
from gatecap_trainer.tokens import Sentence

_MAX_LISTED = 20


def describe_text(corpus: Corpus, labels: LabelChoice) -> Iterator[str]:
    dropped = sum(corpus.dropped.values())
    yield f"Sentences: {len(corpus.sentences):,} kept, {dropped:,} dropped."
    for reason, count in corpus.dropped.items():
        yield f"  {count:>9,}  {reason}"
    yield f"Vocabulary: {len(corpus.words):,} words, seen {corpus.rules.min_count} times or more."
    yield f"Labels: {len(labels.table):,}, found by the {labels.detector} detector."
    if labels.own:
        yield f"  Object words from your text: {_listed([label.name for label in labels.own])}"
    unmentioned = _unmentioned(labels.table, corpus.sentences)
    given = {label.name for label in labels.given.labels} if labels.given else set()
    if yours := [name for name in unmentioned if name in given]:
        yield f"  Your labels that no sentence mentions, so no caption will: {_listed(yours)}"
    if others := [name for name in unmentioned if name not in given]:
        yield f"  Built-in labels that no sentence mentions: {_listed(others)}"


def _unmentioned(labels: LabelTable, sentences: Sequence[Sentence]) -> list[str]:
    left = set(range(len(labels)))
    for sentence in sentences:
        left -= {mention.label for mention in labels.mentions(sentence.tokens)}
        if not left:
            break
    return [labels.labels[at].name for at in sorted(left)]


def _listed(names: list[str]) -> str:
    more = len(names) - _MAX_LISTED
    return ", ".join(names[:_MAX_LISTED]) + (f", and {more} more" if more > 0 else "")
