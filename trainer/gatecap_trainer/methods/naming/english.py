"""The little English grammar that the slot needs: noun phrases, and where they end."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from enum import IntEnum
from typing import NamedTuple

from gatecap.bundle.sections import Grammar
from gatecap.older.phrasing import Phrasing
from gatecap.text.labels import LabelTable, lineage
from gatecap_trainer.captioner.names import Name, takes_an
from gatecap_trainer.evaluation.right_words import FUNCTION_WORDS
from gatecap_trainer.methods.naming.catalogue import Catalogue
from gatecap_trainer.tokens import Tokens

_DETERMINERS = frozenset({"a", "an", "the", "his", "her", "their", "its", "this", "one", "another"})
_VERBS = frozenset({"sits", "stands", "holds", "lays", "lies", "rides", "walks", "looks", "flies"})
_VERBS |= {"sit", "stand", "hold", "lay", "ride", "walk", "look", "made", "full", "seen", "shown"}
_SPELT_OUT = ("led", "mp3", "mri", "suv")
# A word that ends under this share of its sentences leaves a caption unfinished.
_RARELY_LAST, _ENOUGH_SIGHTINGS = 0.02, 30
# A preposition goes with a label if it does in this share of its sightings.
_OFTEN = 0.04


class Number(IntEnum):
    SINGULAR, PLURAL, BARE = range(3)  # "a dog", "dogs", "eating pizza"


class Head(NamedTuple):
    """A noun phrase's last object. `start` takes in those that qualify it: "a city street"."""

    label: int
    start: int
    end: int
    number: Number


def is_joiner(word: str) -> bool:
    """It cannot go on with the noun phrase before it."""
    return word in FUNCTION_WORDS or word in _VERBS or word.endswith(("ing", "ed"))


def heads(words: Tokens, labels: LabelTable, names: Sequence[Name]) -> Iterator[Head]:
    start = end = -1
    for mention in labels.mentions(words):
        start, end = (start if mention.start == end else mention.start), mention.end
        if end < len(words) and not is_joiner(words[end]):
            continue
        name, written = names[mention.label], " ".join(words[mention.start : end])
        lead = [word for word in words[:start] if is_joiner(word) or word in _DETERMINERS]
        if lead and lead[-1] in ("a", "an") and written != name.plural:
            number = Number.SINGULAR
        elif written == name.plural or (written != name.label.name and written.endswith("s")):
            number = Number.PLURAL
        else:
            number = Number.SINGULAR if lead and lead[-1] in _DETERMINERS else Number.BARE
        if number != Number.PLURAL or not lead or lead[-1] not in ("a", "an"):
            yield Head(mention.label, start, end, number)


def grammar_of(
    sentences: Sequence[Tokens], words: Sequence[str], labels: LabelTable, catalogue: Catalogue
) -> Grammar:
    """`words` are the decoder's."""
    seen = Counter(word for sentence in sentences for word in sentence)
    last = Counter(sentence[-1] for sentence in sentences)
    first_words = {phrase[0] for phrases in labels.phrases for phrase in phrases}
    plain = [word for word in words if labels.find([word]) is None]
    grammar = Grammar(
        plurals=tuple(name.plural for name in catalogue.names),
        uncounted=tuple(at for at, name in enumerate(catalogue.names) if not name.is_countable),
        prepositions={},
        after_an=tuple(sorted({*filter(takes_an, {*words, *first_words}), *_SPELT_OUT})),
        joiners=tuple(filter(is_joiner, plain)),
        unfinished=tuple(
            word
            for word in plain
            if seen[word] >= _ENOUGH_SIGHTINGS and last[word] < _RARELY_LAST * seen[word]
        ),
    )
    prepositions = _prepositions(sentences, Phrasing(grammar, labels), labels, catalogue.kinds)
    return replace(grammar, prepositions=prepositions)


def _prepositions(
    sentences: Sequence[Tokens], phrasing: Phrasing, labels: LabelTable, kinds: Sequence[int]
) -> dict[str, tuple[int, ...]]:
    """A label that the text seldom names goes by its nearest kind that it names often."""
    before: list[Counter[str]] = [Counter() for _ in kinds]
    with_of = [0] * len(kinds)
    for words in sentences:
        for mention in labels.mentions(words):
            preposition = phrasing.preposition(words, mention)
            for kind in lineage(mention.label, kinds):
                before[kind][preposition] += 1
                with_of[kind] += "of" in words[mention.end : mention.end + 1]
    common = {at for at, counts in enumerate(before) if counts.total() >= _ENOUGH_SIGHTINGS}
    known = [next((x for x in lineage(at, kinds) if x in common), at) for at in range(len(kinds))]
    counts = {word: [x[word] for x in before] for word in ("on", "in")} | {"of": with_of}
    return {
        word: tuple(at for at, x in enumerate(known) if seen[x] > _OFTEN * before[x].total())
        for word, seen in counts.items()
    }
