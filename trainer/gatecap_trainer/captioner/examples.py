"""The writer's examples: each is a sentence, and the plan that it should be written from.

Real plans are sparser, longer and odder than real sentences, so the examples are changed to match.
"""

import math
import random
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from gatecap.decoding.phrases import NUMBERS, Number, Role
from gatecap.text.vocabulary import END, START, Vocabulary
from gatecap_trainer.captioner.concepts import BREAK, Concepts, Parse, Phrase, phrases_of
from gatecap_trainer.captioner.settings import Writing
from gatecap_trainer.captioner.strangers import Strangers, places_of_things

IGNORED = -100
_BUCKETS = (0.45, 0.85, 1.0)
_OPTIONAL_SHARE = 0.5  # of the actions that a sentence says
_FRAMES = ("painting", "drawing", "illustration", "art print", "old photo", "portrait", "close up")


class Batch(NamedTuple):
    concepts: Tensor
    forms: Tensor
    tokens: Tensor
    targets: Tensor


class Examples:
    def __init__(
        self, parses: Sequence[Parse], concepts: Concepts, slots: int, settings: Writing
    ) -> None:
        self._concepts, self._slots, self._settings = concepts, slots, settings
        self._vocabulary = Vocabulary(concepts.joiners)
        self._is_worn = concepts.under("clothing", "accessory", "hair")
        self._is_picture = concepts.under("picture")
        self._frames = np.flatnonzero(concepts.under(*_FRAMES)).tolist()
        self._is_vague = concepts.under("body part", "part", "amount", "activity", "")
        self.sentences = [self._conjoined(x) for x in map(self._whole, parses) if x]
        self._strangers = Strangers(self.sentences, concepts)
        self._about: dict[int, list[Parse]] = defaultdict(list)
        # The phrases that follow each subject, with their links: "on a beach".
        self._sequels: dict[int, list[Parse]] = defaultdict(list)
        for sentence in self.sentences:
            things = self._things(sentence)
            self._about[phrases_of(sentence)[0].concept].append(sentence)
            if len(things) > 1:
                sequel = self._plain(sentence[things[0] + 1 : things[1] + 1])
                if isinstance(sequel[0], str) and sequel[0] not in ("a", "the", "of"):
                    self._sequels[phrases_of(sentence)[0].concept].append(sequel)

    def batches(self, rows: Iterable[int], rng: random.Random) -> list[Batch]:
        """Of like length, since one long sentence would have all the others padded to match."""
        examples = sorted((self._example(row, rng) for row in rows), key=lambda x: len(x[2]))
        ends = sorted({0, *(math.ceil(share * len(examples)) for share in _BUCKETS)})
        return [batch_of(examples[start:end]) for start, end in pairwise(ends)]

    def _example(self, row: int, rng: random.Random) -> tuple[list[int], ...]:
        settings, concepts = self._settings, self._concepts
        is_long = rng.random() < settings.extended
        sentence = self._varied(self.sentences[row], is_long, rng)
        plan, things = phrases_of(sentence), self._things(sentence)
        roles = [self._role(x, rng) for x in plan]
        if things:
            main = rng.choice([things[0], *things[:2]])
            roles[len(phrases_of(sentence[:main]))] = Role.MAIN
            is_alone = len(things) == 1 or sentence[things[0] + 1] == "of"
            if self._is_picture[plan[0].concept] and is_alone:
                roles[0] = Role.FRAME | roles[0] & Role.MAIN
        tokens = iter(range(len(self._vocabulary), len(self._vocabulary) + len(plan)))
        for misfit in self._misfits(self.sentences[row], rng):
            is_new = not any(concepts.are_related(misfit.concept, x.concept) for x in plan)
            if is_new and len(plan) < self._slots:
                plan, roles = [*plan, misfit], [*roles, self._role(misfit, rng)]
        return (
            [x.concept + 1 for x in plan],
            [
                x.number + int(role) + Role.HAS_LOOKS * self._has_looks(x) + Role.LONG * is_long
                for x, role in zip(plan, roles, strict=True)
            ],
            [
                self._vocabulary.encode([x])[0] if isinstance(x, str) else next(tokens)
                for x in sentence
            ],
        )

    def _role(self, phrase: Phrase, rng: random.Random) -> int:
        is_action = not self._concepts.is_thing(phrase.concept)
        return Role.OPTIONAL * (is_action and rng.random() < _OPTIONAL_SHARE)

    def _misfits(self, sentence: Parse, rng: random.Random) -> Iterator[Phrase]:
        """What a plan may have and its sentence cannot use: "holding", with nothing to hold."""
        needs_object = self._concepts.need_objects
        if rng.random() < self._settings.with_misfit:
            akin = rng.choice(self._about[phrases_of(sentence)[0].concept])
            yield from (x for x in phrases_of(akin) if x.concept in needs_object)
            other = rng.choice(phrases_of(rng.choice(self.sentences)))
            yield from [other] * int(self._is_vague[other.concept])

    def _varied(self, sentence: Parse, is_long: bool, rng: random.Random) -> Parse:
        settings, things = self._settings, self._things(sentence)
        if not things:
            return sentence
        if rng.random() < settings.cut and not is_long:
            sentence = sentence[: rng.choice(things) + 1]
        if rng.random() < settings.actionless:
            sentence = self._plain(sentence)
        if is_long or rng.random() < settings.extended:
            sentence = self._extended(sentence, rng.randint(1, 4) if is_long else 1, rng)
        if rng.random() < settings.renamed:
            sentence = [self._narrower(x, rng) if isinstance(x, Phrase) else x for x in sentence]
        if rng.random() < settings.with_stranger:
            sentence = self._strangers.joined(sentence, rng)
        has_picture = any(self._is_picture[x.concept] for x in phrases_of(sentence))
        if self._frames and not has_picture and rng.random() < settings.framed:
            photo = Phrase(self._concepts.texts.index("photo"), looks=(NUMBERS,))
            sentence = ["a", rng.choice([photo, Phrase(rng.choice(self._frames))]), "of", *sentence]
        return self._whole(sentence)

    def _whole(self, parse: Parse) -> Parse:
        """The longest beginning that is a caption in itself, and has each concept once."""
        end, seen = 0, set[int]()
        for at, unit in enumerate(parse):
            if unit == BREAK or len(seen) == self._slots:
                break
            if isinstance(unit, Phrase):
                if unit.concept in seen:
                    break
                seen.add(unit.concept)
                end = end if unit.concept in self._concepts.need_objects else at + 1
        return parse[:end]

    def _conjoined(self, sentence: Parse) -> Parse:
        """The text has "standing holding a dog", which reads better with "and"."""
        conjoined = sentence[:1]
        for pair in pairwise(sentence):
            if all(isinstance(x, Phrase) and not self._concepts.is_thing(x.concept) for x in pair):
                conjoined.append("and")
            conjoined.append(pair[1])
        return conjoined

    def _things(self, sentence: Parse) -> list[int]:
        return list(places_of_things(sentence, self._concepts))

    def _plain(self, sentence: Parse) -> Parse:
        """Without its actions: "a man holding a cup" is "a man with a cup"."""
        plain: Parse = []
        for at, unit in enumerate(sentence):
            if isinstance(unit, str) or self._concepts.is_thing(unit.concept):
                plain.append(unit)
                continue
            after = sentence[at + 1] if at + 1 < len(sentence) else BREAK
            if plain and plain[-1] in ("and", "while"):
                plain.pop()
            if after == "at" and unit.concept in self._concepts.need_objects:
                return sentence  # not "a man at the camera"
            if after in ("in", "on", "at", "next", "near", "under", "by", "beside", "with", BREAK):
                continue
            has_object = isinstance(after, Phrase) or after in ("a", "the")
            if not has_object or unit.concept not in self._concepts.links:
                return sentence
            plain.append(self._concepts.links[unit.concept])
        return plain

    def _extended(self, sentence: Parse, count: int, rng: random.Random) -> Parse:
        """With more phrases, from other sentences about its subject."""
        first = self._things(sentence)[0]
        sequels = self._sequels.get(phrases_of(sentence)[0].concept)
        for sequel in rng.choices(sequels, k=count) if sequels else ():
            thing = phrases_of(sequel)[-1].concept
            if any(x.concept == thing for x in phrases_of(sentence)):
                continue
            has_link = sentence[first + 1 : first + 2] == sequel[:1]
            if has_link and sequel[0] in ("with", "wearing"):  # "wearing a hat and a coat"
                sentence = [*sentence[: first + 1], *sequel, "and", *sentence[first + 2 :]]
            elif self._is_worn[thing] or sequel[0] in ("with", "and"):
                sentence = [*sentence[: first + 1], *sequel, *sentence[first + 1 :]]
            elif sequel[0] in ("on", "in") and sequel[0] in sentence:  # not "on a bed on a rug"
                link = "and" if "near" in sentence else "near"
                sentence = [*sentence, link, *sequel[1 + 2 * (sequel[2:3] == ["of"]) :]]
            else:
                sentence = [*sentence, *sequel]
        return sentence

    def _narrower(self, phrase: Phrase, rng: random.Random) -> Phrase:
        concepts = self._concepts
        if not concepts.is_thing(phrase.concept):
            return phrase
        other = rng.randrange(phrase.concept, concepts.ends[phrase.concept])
        is_alike = concepts.names[other].is_countable == concepts.names[phrase.concept].is_countable
        return phrase._replace(concept=other) if is_alike else phrase

    def _has_looks(self, phrase: Phrase) -> bool:
        looks = self._concepts.looks
        return phrase.number == Number.ONE and any(looks[x].group != "number" for x in phrase.looks)


def batch_of(examples: Sequence[tuple[list[int], ...]]) -> Batch:
    """Each has its plan's concepts, their forms, and the sentence's tokens."""
    concepts, forms, tokens = zip(*examples, strict=True)
    return Batch(
        _padded(concepts, 0),
        _padded(forms, 0),
        _padded([[START, *x] for x in tokens], START),
        _padded([[*x, END] for x in tokens], IGNORED),
    )


def _padded(rows: Sequence[list[int]], filler: int) -> Tensor:
    width = max(map(len, rows))
    return torch.tensor([row + [filler] * (width - len(row)) for row in rows])
