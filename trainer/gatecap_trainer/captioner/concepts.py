"""What a model can say: things, other words, the looks of things, and the words that join them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from gatecap.arrays import Ints
from gatecap.decoding.phrases import Number
from gatecap.text.labels import lineage
from gatecap_trainer.captioner.names import Name


class Look(NamedTuple):
    """A word that stands before a name. The looks of one group are rivals."""

    text: str
    group: str
    colours: tuple[str, ...] = ()  # the basic ones that the pixels must show


class Phrase(NamedTuple):
    """A concept as one sentence has it: "two brown dogs" is a dog, counted, two and brown."""

    concept: int
    number: Number = Number.ONE
    looks: tuple[int, ...] = ()


# A sentence as its concepts and the joining words between them.
Parse = list[Phrase | str]
# In a parse, what follows this has its concepts right but not its grammar.
BREAK = "|"


@dataclass(frozen=True)
class Concepts:
    """A concept's number is its place among the names, and then the words."""

    names: Sequence[Name]  # each followed at once by all the narrower ones
    words: Sequence[str]  # in English, the actions
    looks: Sequence[Look]
    joiners: Sequence[str]
    # For an action's concept, the joining word that links the same things without it.
    links: Mapping[int, str] = field(default_factory=dict)
    need_objects: frozenset[int] = frozenset()

    def __len__(self) -> int:
        return len(self.names) + len(self.words)

    def is_thing(self, concept: int) -> bool:
        return concept < len(self.names)

    @cached_property
    def texts(self) -> list[str]:
        return [*(name.label.name for name in self.names), *self.words]

    @cached_property
    def roots(self) -> list[str]:
        return [name.root for name in self.names] + [""] * len(self.words)

    @cached_property
    def kinds(self) -> list[int]:
        """Each concept's broader kind, or -1."""
        places = {name.label.name: at for at, name in enumerate(self.names)}
        return [places.get(name.kind, -1) for name in self.names] + [-1] * len(self.words)

    @cached_property
    def ends(self) -> Ints:
        """A concept's narrower ones are those from it up to here."""
        ends = np.zeros(len(self), np.int64)
        for concept in range(len(self)):
            ends[list(lineage(concept, self.kinds))] = concept + 1
        return ends

    def are_related(self, one: int, other: int) -> bool:
        """Whether they are the same, or one is a kind of the other."""
        return bool(max(one, other) < self.ends[min(one, other)])

    def under(self, *names: str) -> Ints:
        """1 for the concepts that have one of these as their name, a kind or their root."""
        flags = np.array([root in names for root in self.roots], np.int64)
        for at, name in enumerate(self.names):
            if name.label.name in names:
                flags[at : self.ends[at]] = 1
        return flags


def phrases_of(parse: Parse) -> list[Phrase]:
    return [unit for unit in parse if isinstance(unit, Phrase)]
