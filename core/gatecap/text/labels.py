"""Object labels, their word forms, and where a sentence names them."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from gatecap.text.tokenizer import WORD_TOKENIZER, Tokenizer

Phrase = tuple[str, ...]


@dataclass(frozen=True)
class Label:
    """An object. `forms` are its other spellings: plurals and synonyms, of one word or several."""

    name: str
    forms: tuple[str, ...] = ()


class Mention(NamedTuple):
    """`words[start:end]` name the label with this index."""

    label: int
    start: int
    end: int


def lineage(label: int, kinds: Sequence[int]) -> Iterator[int]:
    """The label, then ever broader kinds. `kinds` has -1 for a label with none."""
    while label >= 0:
        yield label
        label = kinds[label]


class LabelTable:
    """Finds labels in sentences. A phrase belongs to one label: names win, then earlier labels."""

    def __init__(self, labels: Iterable[Label], tokenizer: Tokenizer = WORD_TOKENIZER) -> None:
        self.labels = tuple(labels)
        self.tokenizer = tokenizer
        names = [(index, label.name) for index, label in enumerate(self.labels)]
        forms = [(index, form) for index, label in enumerate(self.labels) for form in label.forms]
        self._owners: dict[Phrase, int] = {}
        for index, text in names + forms:
            if phrase := tuple(tokenizer.split(text)):
                self._owners.setdefault(phrase, index)

        self.phrases: list[list[Phrase]] = [[] for _ in self.labels]
        self.single_words: list[set[str]] = [set() for _ in self.labels]
        self._longest_from: dict[str, int] = {}
        self._last_words: dict[Phrase, set[str]] = {}
        for phrase, index in self._owners.items():
            self.phrases[index].append(phrase)
            if len(phrase) == 1:
                self.single_words[index].add(phrase[0])
            else:
                self._last_words.setdefault(phrase[:-1], set()).add(phrase[-1])
            self._longest_from[phrase[0]] = max(len(phrase), self._longest_from.get(phrase[0], 0))

    def __len__(self) -> int:
        return len(self.labels)

    def find(self, phrase: Sequence[str]) -> int | None:
        """The index of the label that has exactly this form."""
        return self._owners.get(tuple(phrase))

    def completing(self, words: Sequence[str]) -> set[str]:
        """The words that, put after these, would end a form of several words."""
        found: set[str] = set()
        for start, word in enumerate(words):
            if len(words) - start < self._longest_from.get(word, 0):
                found.update(self._last_words.get(tuple(words[start:]), ()))
        return found

    def mentions(self, words: Sequence[str]) -> list[Mention]:
        """Where the words name labels. The longest form wins, so "hot dog" names no dog."""
        found: list[Mention] = []
        words = tuple(words)
        for start, word in enumerate(words):
            if word not in self._longest_from or (found and start < found[-1].end):
                continue
            for end in range(min(start + self._longest_from[word], len(words)), start, -1):
                if (label := self._owners.get(words[start:end])) is not None:
                    found.append(Mention(label, start, end))
                    break
        return found

    def object_flags(self, words: Sequence[str]) -> list[bool]:
        """For each word, whether it is part of an object's name."""
        flags = [False] * len(words)
        for _, start, end in self.mentions(words):
            flags[start:end] = [True] * (end - start)
        return flags
