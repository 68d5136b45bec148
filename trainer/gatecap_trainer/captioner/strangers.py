"""Pairs of things that the text never puts one on or in the other.

Most toolboxes in the text have tools in them, so a writer that was shown no such pair writes
"a man in a toolbox". It is taught a link that claims less.
"""

import random
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import accumulate, pairwise

from gatecap.decoding.phrases import Number
from gatecap.text.labels import lineage
from gatecap_trainer.captioner.concepts import Concepts, Parse, Phrase, phrases_of

_SUPPORTING = {"on", "in", "inside", "into", "onto", "wearing"}
_MOVABLE = ("animal", "person", "vehicle", "object", "food", "drink", "plant")
# What this many families of things are on or in, such as a table, can bear any.
_BEARS_ANY = 14
_SLIPS = 0.002  # of the sentences about a thing, this share are odd or misread
_FREQUENCY_POWER, _PLURAL, _WITH_LOOKS = 0.4, 0.2, 0.3
_BEARING = 4  # what bears some things is drawn more often, since it tempts the writer most
_ANY_LOOK = -1  # the writer is told only whether a phrase has looks


class Strangers:
    def __init__(self, sentences: Sequence[Parse], concepts: Concepts) -> None:
        self._concepts = concepts
        self._moves = concepts.under("animal", "vehicle")
        self._borne: dict[int, set[int]] = defaultdict(set)
        counts, pairs = Counter[int](), Counter[tuple[int, int]]()
        for sentence in sentences:
            things = places_of_things(sentence, concepts)
            counts.update(things.values())
            for (start, one), (end, other) in pairwise(things.items()):
                link = sentence[start:end]
                if "front" not in link and not _SUPPORTING.isdisjoint(link):
                    pairs[other, self._family(one)] += 1
        for (other, family), count in pairs.items():
            if count > _SLIPS * counts[other]:
                self._borne[other].add(family)
        self._things = concepts.under(*_MOVABLE).nonzero()[0].tolist()
        chances = (
            (counts[x] + 1) ** _FREQUENCY_POWER * (_BEARING if self._borne[x] else 1)
            for x in self._things
        )
        self._totals = list(accumulate(chances))

    def joined(self, sentence: Parse, rng: random.Random) -> Parse:
        """With a stranger to its subject, if the one drawn is one."""
        concepts = self._concepts
        first, subject = next(iter(places_of_things(sentence, concepts).items()))
        if not self._things or sentence[first + 1 : first + 2] in (["of"], ["and"], ["with"]):
            return sentence
        thing = rng.choices(self._things, cum_weights=self._totals)[0]
        is_known = self._bears(thing, subject) or self._family(thing) in self._borne[subject]
        if is_known or any(concepts.are_related(thing, x.concept) for x in phrases_of(sentence)):
            return sentence
        named: Parse = [Phrase(thing)]
        if concepts.names[thing].is_countable and rng.random() < _PLURAL:
            named = [Phrase(thing, Number.SEVERAL)]
        elif concepts.names[thing].is_countable:
            named = ["a", Phrase(thing, looks=(_ANY_LOOK,) * (rng.random() < _WITH_LOOKS))]
        if self._moves[subject]:
            return [*sentence, "next", "to", *named]
        if self._family(subject) == self._family(thing):
            return [*sentence[: first + 1], "and", *named, *sentence[first + 1 :]]
        return [*sentence[: first + 1], "with", *named, *sentence[first + 1 :]]

    def _family(self, concept: int) -> int:
        """People are one family, and anything else is of the kind just under its broadest."""
        line = list(lineage(concept, self._concepts.kinds))
        return line[-1] if self._concepts.roots[concept] == "person" else line[-2:][0]

    def _bears(self, thing: int, subject: int) -> bool:
        is_person = self._concepts.roots[subject] == "person"
        borne = [self._borne[x] for x in lineage(thing, self._concepts.kinds)][:2]
        # The text says so much of people that what it leaves unsaid of them is not so.
        bears_any = max(map(len, borne)) >= _BEARS_ANY and not is_person
        return bears_any or any(self._family(subject) in x for x in borne)


def places_of_things(sentence: Parse, concepts: Concepts) -> dict[int, int]:
    """The concept at each."""
    return {
        at: x.concept
        for at, x in enumerate(sentence)
        if isinstance(x, Phrase) and concepts.is_thing(x.concept)
    }
