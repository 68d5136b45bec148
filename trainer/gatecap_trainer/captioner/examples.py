"""The writer's examples: each is a sentence, and the plan that it should be written from.

Real plans are sparser, longer and odder than real sentences, so the examples are changed to match.
"""

import random
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from gatecap.decoding.plan import Number, form_of
from gatecap.text.vocabulary import END, START, Vocabulary
from gatecap_trainer.captioner.concepts import BREAK, Concepts, Parse, Phrase, phrases_of
from gatecap_trainer.captioner.settings import Writing

IGNORED = -100


class Batch(NamedTuple):
    concepts: Tensor
    forms: Tensor
    tokens: Tensor
    targets: Tensor


class Examples:
    def __init__(
        self, parses: Iterable[Parse], concepts: Concepts, slots: int, settings: Writing
    ) -> None:
        self._concepts, self._slots, self._settings = concepts, slots, settings
        self._vocabulary = Vocabulary(concepts.joiners)
        self._is_worn = concepts.under("clothing", "accessory", "hair")
        self.sentences = [whole for parse in parses if (whole := self._whole(parse))]
        # The phrases that follow each subject, with their links: "on a beach".
        self._sequels: dict[int, list[Parse]] = defaultdict(list)
        for sentence in self.sentences:
            things = self._things(sentence)
            if len(things) > 1:
                sequel = self._plain(sentence[things[0] + 1 : things[1] + 1])
                if isinstance(sequel[0], str) and sequel[0] not in ("a", "the", "of"):
                    self._sequels[phrases_of(sentence)[0].concept].append(sequel)

    def batch(self, rows: Iterable[int], rng: random.Random) -> Batch:
        return batch_of([self._example(self.sentences[row], rng) for row in rows])

    def _example(self, sentence: Parse, rng: random.Random) -> tuple[list[int], ...]:
        settings, things = self._settings, self._things(sentence)
        if things and rng.random() < settings.cut:
            sentence = sentence[: rng.choice(things) + 1]
        if rng.random() < settings.actionless:
            sentence = self._plain(sentence)
        if things and rng.random() < settings.extended:
            sentence = self._extended(sentence, rng)
        if rng.random() < settings.renamed:
            sentence = [self._narrower(x, rng) if isinstance(x, Phrase) else x for x in sentence]
        sentence = self._whole(sentence)
        plan = phrases_of(sentence)
        leading = [at for at, x in enumerate(plan) if self._concepts.is_thing(x.concept)][:2]
        main = rng.choice([*leading[:1], *leading]) if leading else -1
        if len(plan) < self._slots and rng.random() < settings.with_misfit:
            misfit = rng.choice(phrases_of(rng.choice(self.sentences)))
            plan += [misfit] * all(x.concept != misfit.concept for x in plan)
        slots = iter(range(len(self._vocabulary), len(self._vocabulary) + len(plan)))
        return (
            [x.concept + 1 for x in plan],
            [form_of(x.number, self._has_looks(x), at == main) for at, x in enumerate(plan)],
            [
                self._vocabulary.encode([x])[0] if isinstance(x, str) else next(slots)
                for x in sentence
            ],
        )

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

    def _things(self, sentence: Parse) -> list[int]:
        is_thing = self._concepts.is_thing
        return [
            at for at, x in enumerate(sentence) if isinstance(x, Phrase) and is_thing(x.concept)
        ]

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
            if after in ("in", "on", "at", "next", "near", "under", "by", "beside", "with", BREAK):
                continue
            has_object = isinstance(after, Phrase) or after in ("a", "the")
            if not has_object or unit.concept not in self._concepts.links:
                return sentence
            plain.append(self._concepts.links[unit.concept])
        return plain

    def _extended(self, sentence: Parse, rng: random.Random) -> Parse:
        """With more phrases, from other sentences about its subject."""
        first = self._things(sentence)[0]
        sequels = self._sequels.get(phrases_of(sentence)[0].concept)
        for sequel in rng.choices(sequels, k=rng.randint(1, 4)) if sequels else ():
            thing = phrases_of(sequel)[-1].concept
            if any(x.concept == thing for x in phrases_of(sentence)):
                continue
            has_link = sentence[first + 1 : first + 2] == sequel[:1]
            if has_link and sequel[0] in ("with", "wearing"):  # "wearing a hat and a coat"
                sentence = [*sentence[: first + 1], *sequel, "and", *sentence[first + 2 :]]
            elif self._is_worn[thing] or sequel[0] in ("with", "and"):
                sentence = [*sentence[: first + 1], *sequel, *sentence[first + 1 :]]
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
