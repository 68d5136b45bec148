"""Fitting a plan to the words that the caller has already written.

A prefix may be a heading ("Photo:"), the start of a sentence ("a photo of", "my dog"), or a brand.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from gatecap.decoding.phrases import Class, Number, Phrase, Phrasebook
from gatecap.text.vocabulary import Vocabulary

# A caption starts afresh after these. A point or hyphen inside a word is none.
_HEADING_END = re.compile(r"[:;,|!?。：，、—–]|[.\-](?=\s|$)")


def after_heading(prefix: str) -> str:
    return _HEADING_END.split(prefix)[-1]


class Opening(NamedTuple):
    """What the writer must take as said: joining words, and phrases by their concept."""

    said: list[str | Phrase]
    # The last words qualify a noun, which must come next.
    awaits_noun: bool = False
    is_brand: bool = False


class PrefixReader:
    def __init__(self, book: Phrasebook, joiners: Vocabulary) -> None:
        self._book, self._joiners = book, joiners
        lexicon, first = book.lexicon, len(book.labels)
        self._words = {word: at for at, word in enumerate(lexicon.words, first)}
        self._look_words = {word for look in lexicon.looks for word in look.split()}

    def is_unfinished(self, prefix: str) -> bool:
        """Whether it ends on a joining word."""
        words = self._open_words(prefix)
        return bool(words) and self._joiner(words[-1]) is not None

    def read(self, prefix: str, found: Sequence[Phrase]) -> Opening:
        words = self._open_words(prefix)
        units, book = list(self._units(words)), self._book
        if not units:
            return Opening([])
        last, main = units[-1], found[0].concept if found else -1
        names_main = isinstance(last, Phrase) and book.are_related(last.concept, main)
        is_product = names_main and not book.is_a(main, Class.PERSON)
        is_sentence = any(isinstance(x, str) or (x and not book.is_thing(x.concept)) for x in units)
        if not is_sentence and not is_product:  # "Puma" and "Puma Men" are no puma and no men
            is_brand = not self._look_words.issuperset(words)
            return Opening([book.lexicon.article], True, is_brand)
        said: list[str | Phrase] = []
        for at, unit in enumerate(units):
            after = units[at + 1] if at + 1 < len(units) else None
            is_qualifier = isinstance(after, Phrase) and book.is_thing(after.concept)
            has_noun = any(isinstance(x, Phrase) for x in said)
            if unit is None and after is not None and not is_qualifier and not has_noun and found:
                unit = replace(found[0], looks=())  # "Rex lying on": Rex is the subject
            if isinstance(unit, Phrase) and book.is_thing(unit.concept):
                if is_qualifier:
                    continue
                said += [book.lexicon.article] * (not said and unit.number == Number.ONE)
            said += [unit] if unit else []
        # "a red" awaits its noun, but "a dog called Rex" does not.
        return Opening(said, last is None and isinstance(said[-1], str))

    def fit(self, opening: Opening, found: list[Phrase]) -> list[Phrase]:
        """`found` without what the prefix says or contradicts. After a brand, only its product."""
        book = self._book
        if opening.is_brand and found and book.is_a(found[0].concept, Class.PERSON):
            worn = [x for x in found if book.is_a(x.concept, Class.WORN)]
            found = [replace(worn[0], is_main=True)] if worn else found
        for given in (x for x in opening.said if isinstance(x, Phrase)):
            same = [x for x in found if book.are_related(x.concept, given.concept)]
            root = book.lineage(given.concept)[-1]
            rivals = [x for x in found if x.is_main and book.lineage(x.concept)[-1] == root]
            found = [x for x in found if x not in (same or rivals)]
        return found

    def lead(self, opening: Opening, found: Sequence[Phrase]) -> Phrase | None:
        """The thing that the prefix ends on, as the planner saw it."""
        if not opening.said or isinstance(last := opening.said[-1], str):
            return None
        same = (x for x in found if self._book.are_related(x.concept, last.concept))
        return next((replace(x, concept=last.concept, is_main=True) for x in same), None)

    def _open_words(self, prefix: str) -> list[str]:
        return self._book.labels.tokenizer.split(after_heading(prefix))

    def _joiner(self, word: str) -> str | None:
        lexicon = self._book.lexicon
        word = lexicon.article if word in lexicon.article_forms else word
        return word if word in self._joiners else None

    def _units(self, words: Sequence[str]) -> Iterator[str | Phrase | None]:
        """None is a word that the writer does not know."""
        labels = self._book.labels
        mentions = {x.start: x for x in labels.mentions(words)}
        at = 0
        while at < len(words):
            word, mention = words[at], mentions.get(at)
            at += 1
            if mention and (mention.end > at or word not in self._look_words):
                text, at = " ".join(words[mention.start : mention.end]), mention.end
                is_plural = labels.labels[mention.label].name != text
                is_plural &= self._book.lexicon.plurals[mention.label] == text
                yield Phrase(mention.label, 1.0, number=Number(is_plural))
            elif word in self._words:
                yield Phrase(self._words[word], 1.0)
            else:
                yield self._joiner(word)
