"""A phrase, which is a concept with its number and looks, and the words that say it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import IntEnum, IntFlag, StrEnum
from functools import cache
from typing import NamedTuple

from gatecap.bundle.lexicon import Lexicon
from gatecap.records import Box
from gatecap.text.labels import LabelTable, lineage

# The first looks are the numbers: more than one, two, three, four, and more than that.
PLURAL, COUNTS, MANY, NUMBERS = 0, (1, 2, 3), 4, 5


class Number(IntEnum):
    ONE, SEVERAL, COUNTED, MANY = range(4)  # "a dog", "dogs", "two dogs", "a group of dogs"


class Class(StrEnum):
    PERSON = "person"
    WORN = "worn"
    PICTURE = "picture"  # a kind of picture
    PAGE = "page"  # a picture whose text may speak of things that it does not show
    ABSTRACT = "abstract"  # no object of the photo: a slice, a background
    ARTWORK = "artwork"  # a picture that a photo may also show on a wall
    NEEDS_LOOK = "needs_look"  # "on a background" says nothing
    GREGARIOUS = "gregarious"  # many of them are "a group"
    COLLECTIVE = "collective"  # one of them is many already
    GENDERED = "gendered"
    UNFINISHED = "unfinished"  # no sentence ends with it: "a man holding"
    GROUND = "ground"
    WATER = "water"
    PLACE = "place"
    FOOD = "food"
    VEHICLE = "vehicle"


class Role(IntFlag):
    """What the writer is told of a phrase. With its number added, this is the phrase's form."""

    HAS_LOOKS = 4
    OPTIONAL = 8  # it is left out unless it fits well
    FRAME = 16  # the picture itself: "a painting of"
    LONG = 32  # the caption may go on longer than most sentences do
    MAIN = 64  # it may not be left out


PLAIN = Role(0)


class Look(NamedTuple):
    look: int
    true: float
    mention: float


@dataclass(frozen=True)
class Phrase:
    """A concept, with its number and looks if it is a thing."""

    concept: int
    true: float
    mention: float = 1.0
    box: Box | None = None
    number: Number = Number.ONE
    looks: tuple[Look, ...] = ()  # a count is the first
    is_main: bool = False
    role: Role = PLAIN
    choice: int = -1  # its place among the planner's, if the planner chose it
    plural: float = 1.0  # the probability that there are several

    @property
    def all_true(self) -> float:
        """With its number and looks."""
        is_plural = self.number in (Number.SEVERAL, Number.MANY)  # a count is one of the looks
        return (
            self.true * (self.plural if is_plural else 1.0) * math.prod(x.true for x in self.looks)
        )

    @property
    def form(self) -> int:
        has_looks = self.number == Number.ONE and bool(self.looks)
        return self.number + int(self.role) + Role.HAS_LOOKS * has_looks + Role.MAIN * self.is_main


class Phrasebook:
    """A model's concepts: their kinds, classes and words."""

    def __init__(self, lexicon: Lexicon, labels: LabelTable) -> None:
        self.lexicon, self.labels = lexicon, labels
        self.classes = {name: set(lexicon.classes.get(name, ())) for name in Class}
        self._things, self._uncounted = len(labels), set(lexicon.uncounted)
        self._split = cache(lambda text: tuple(labels.tokenizer.split(text)))
        self.lineage = cache(self._lineage)
        self.name_words = cache(lambda concept: frozenset(self.name_of(Phrase(concept, 1.0))))
        # "A baby elephant" is one, but "a baby crib" would seem to have a baby in it.
        people = {labels.labels[x].name for x in self.classes[Class.PERSON]}
        self.looks_of_animals = {at for at, look in enumerate(lexicon.looks) if look in people}

    def is_thing(self, concept: int) -> bool:
        return concept < self._things

    def is_a(self, concept: int, kind: Class) -> bool:
        return concept in self.classes[kind]

    def is_counted(self, concept: int) -> bool:
        return self.is_thing(concept) and concept not in self._uncounted

    def _lineage(self, concept: int) -> tuple[int, ...]:
        return tuple(lineage(concept, self.lexicon.kinds)) if self.is_thing(concept) else (concept,)

    def are_related(self, one: int, other: int) -> bool:
        return one in self.lineage(other) or other in self.lineage(one)

    def name_of(self, phrase: Phrase) -> tuple[str, ...]:
        if not self.is_thing(phrase.concept):
            text = self.lexicon.words[phrase.concept - len(self.labels)]
        elif phrase.number == Number.ONE:
            text = self.labels.labels[phrase.concept].name
        else:
            text = self.lexicon.plurals[phrase.concept]
        return self._split(text)

    def words_of(self, phrase: Phrase) -> list[tuple[str, float]]:
        """Each with the probability that it is true."""
        looks = [
            (word, x.true) for x in phrase.looks for word in self.lexicon.looks[x.look].split()
        ]
        return looks + [(word, phrase.true) for word in self.name_of(phrase)]

    def as_kind(self, phrase: Phrase, kind: int, looks: Sequence[Look]) -> Phrase:
        if kind == phrase.concept and len(looks) == len(phrase.looks):
            return phrase
        if self.is_counted(kind):
            return replace(phrase, concept=kind, looks=tuple(looks))
        uncounted = tuple(x for x in looks if x.look >= NUMBERS)
        return replace(phrase, concept=kind, number=Number.ONE, looks=uncounted)
