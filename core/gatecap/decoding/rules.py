"""Decoding rules. Each takes the words so far and yields the words that may not come next."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import reduce
from operator import or_

import numpy as np
from numpy.typing import NDArray

from gatecap.text.labels import LabelTable, Phrase
from gatecap.text.tokenizer import is_character

Rule = Callable[[Sequence[str]], Iterable[str]]

# A caption has no punctuation, so "boy; bear" can only be a list.
_LIST_MARKS = re.compile(r"[,;|/\n\t，；、]")
# In a script without spaces, about three words.
_LOOP_CHARACTERS = 7


def forbidden_word(rules: Iterable[Rule], words: Sequence[str], phrase: Phrase) -> Rule | None:
    """The first rule that forbids a word of `phrase`, were it to follow `words`."""
    for rule in rules:
        for at, word in enumerate(phrase):
            if word in rule([*words, *phrase[:at]]):
                return rule
    return None


def no_stutter(words: Sequence[str]) -> Iterator[str]:
    """No word twice in a row, and no three words again: both start loops."""
    yield from words[-1:]
    for start in range(len(words) - 2):
        if words[start] == words[-2] and words[start + 1] == words[-1]:
            yield words[start + 2]


def no_stutter_of_characters(words: Sequence[str]) -> Iterator[str]:
    """Where tokens may be characters, one or two may come twice, as in 宝宝 and いろいろ."""
    if not words or not is_character(words[-1]):
        yield from no_stutter(words)
        return
    for period in range(1, len(words)):
        # The next token may not complete a run of this many that were also written `period` ago.
        run = 2 * period if period <= 2 else min(period, _LOOP_CHARACTERS)
        if words[1 - run :] == words[1 - run - period : -period]:
            yield words[-period]


class UniqueObjects:
    """Name each object once (Honda et al., section 2.4), counting all its forms."""

    def __init__(self, labels: LabelTable) -> None:
        self._labels = labels

    def __call__(self, words: Sequence[str]) -> Iterator[str]:
        named = {mention.label for mention in self._labels.mentions(words)}
        if not named:
            return
        completing = self._labels.completing(words)
        for label in named:
            yield from self._labels.single_words[label] - completing
        for word in completing:
            # The word may lengthen a name ("teddy bear") or end another ("hot dog").
            *earlier, last = self._labels.mentions([*words, word])
            if last.end > len(words) and any(other.label == last.label for other in earlier):
                yield word


class UniqueWords:
    """Write each word once, but for those that may be repeated."""

    def __init__(self, repeatable: Iterable[str]) -> None:
        self._repeatable = set(repeatable)

    def __call__(self, words: Sequence[str]) -> Iterable[str]:
        return set(words) - self._repeatable


class BannedPhrases:
    """Never complete a banned phrase, nor another form of a banned object, nor a possessive."""

    def __init__(self, banned: Iterable[str], labels: LabelTable) -> None:
        self.phrases: set[Phrase] = set()
        for text in _LIST_MARKS.split(",".join(banned)):
            if phrase := tuple(labels.tokenizer.split(text)):
                label = labels.find(phrase)
                self.phrases.update([phrase] if label is None else labels.phrases[label])
        # Looked up and not scanned: a gateway's other requests wait for each step of this one.
        self._endings: dict[Phrase, set[str]] = {}
        for *lead, last in self.phrases:
            self._endings.setdefault(tuple(lead), set()).update((last, f"{last}'s"))

    def __call__(self, words: Sequence[str]) -> Iterable[str]:
        leads = (tuple(words[start:]) for start in range(len(words) + 1))
        endings = [self._endings[lead] for lead in leads if lead in self._endings]
        return reduce(or_, endings) if endings else ()


class UnseenObjects:
    """The detector's veto: never name an object that it does not see in this photo."""

    def __init__(self, unseen: NDArray[np.bool_], labels: LabelTable) -> None:
        # The phrases' last words, under the words that lead up to them.
        self._endings: dict[Phrase, set[str]] = {}
        self._spared: dict[Phrase, set[str]] = {}
        for vetoed, phrases in zip(unseen, labels.phrases, strict=True):
            for phrase in phrases:
                if vetoed:
                    self._endings.setdefault(phrase[:-1], set()).add(phrase[-1])
                else:  # no dog in the photo must not rule out a hot dog, nor no fire a hydrant
                    for end in range(len(phrase)):
                        self._spared.setdefault(phrase[:end], set()).add(phrase[end])

    def __call__(self, words: Sequence[str]) -> Iterable[str]:
        banned: set[str] = set()
        for start in range(len(words), -1, -1):  # the longest match decides
            lead = tuple(words[start:])
            banned |= self._endings.get(lead, set())
            banned -= self._spared.get(lead, set())
        return banned
