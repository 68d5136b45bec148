"""The examples of a field's writer, and what it is told of each concept."""

import random
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import pairwise

import numpy as np
import torch
from scipy import sparse
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import randomized_svd
from torch import Tensor
from torch.nn import functional as F

from gatecap.decoding.plan import Role
from gatecap.text.vocabulary import Vocabulary
from gatecap_trainer.captioner.concepts import Concepts, Parse, Phrase, phrases_of
from gatecap_trainer.captioner.examples import Batch, batch_of
from gatecap_trainer.captioner.settings import Field

# A word that ends a phrase in a smaller share of its uses awaits another: "a white".
_LEAST_ENDING_SHARE = 0.1
_TRAITS = 32  # of a concept's meaning, and of the words on each side of it
_MOST_EXTRAS, _OPTIONAL_SHARE = 5, 0.4


def unfinished_concepts(parses: Sequence[Parse]) -> set[int]:
    """Those that seldom end a sentence."""
    uses = Counter(x.concept for parse in parses for x in phrases_of(parse))
    ends = Counter(x.concept for parse in parses for x in phrases_of(parse[-1:]))
    return {x for x in uses if ends[x] < _LEAST_ENDING_SHARE * uses[x]}


class FieldExamples:
    """A real plan lacks its sentence's rarer words, and has a few of its neighbours'."""

    def __init__(
        self, parses: Sequence[Parse], topics: Sequence[int], concepts: Concepts, settings: Field
    ) -> None:
        self._parses, self._topics, self._settings = parses, topics, settings
        self._vocabulary = Vocabulary(concepts.joiners)
        self._unfinished = unfinished_concepts(parses)
        self._uses = Counter(x.concept for parse in parses for x in phrases_of(parse))
        self._of_topic: dict[int, list[int]] = {}
        for parse, topic in zip(parses, topics, strict=True):
            self._of_topic.setdefault(topic, []).extend(x.concept for x in phrases_of(parse))

    def batches(self, rows: Iterable[int], rng: random.Random) -> list[Batch]:
        return [batch_of([self._example(row, rng) for row in rows])]

    def _example(self, row: int, rng: random.Random) -> tuple[list[int], ...]:
        settings, sentence = self._settings, self._parses[row]
        places = [at for at, x in enumerate(sentence) if isinstance(x, Phrase)]
        if len(places) > settings.slots:
            sentence = sentence[: places[settings.slots - 1] + 1]
        ends = [
            at + 1
            for at, (x, after) in enumerate(pairwise(sentence))
            if isinstance(x, Phrase)
            and x.concept not in self._unfinished
            and isinstance(after, str)
        ]
        if ends and rng.random() < settings.cut:
            sentence = sentence[: rng.choice(ends)]
        qualifiers = [
            at
            for at, (x, after) in enumerate(pairwise(sentence))
            if isinstance(x, Phrase) and x.concept in self._unfinished and isinstance(after, Phrase)
        ]
        if qualifiers and rng.random() < settings.thinned:
            dropped = rng.choice(qualifiers)
            sentence = [x for at, x in enumerate(sentence) if at != dropped]
        plan = [x.concept for x in phrases_of(sentence)]
        main = rng.choices(plan, [self._uses[x] for x in plan])[0]
        optional = set[int]()
        if rng.random() < settings.with_extras:
            nearby = self._of_topic[self._topics[row]]
            extras = {*rng.choices(nearby, k=rng.randint(1, _MOST_EXTRAS))} - {*plan}
            optional = extras | {x for x in plan if rng.random() < _OPTIONAL_SHARE}
            plan = [*plan, *sorted(extras)][: settings.slots]
        first = len(self._vocabulary)
        return (
            [x + 1 for x in plan],
            [int(Role.MAIN if x == main else Role.OPTIONAL * (x in optional)) for x in plan],
            [
                self._vocabulary.encode([x])[0]
                if isinstance(x, str)
                else first + plan.index(x.concept)
                for x in sentence
            ],
        )


def field_inputs(
    parses: Sequence[Parse], concepts: Concepts, directions: Tensor
) -> tuple[Tensor, Tensor]:
    """What `Meanings` is made from. The words beside a concept show its part of speech."""
    count = len(concepts)
    joiners = {word: at for at, word in enumerate(concepts.joiners, count)}
    edge = count + len(joiners)
    rows = ([joiners[x] if isinstance(x, str) else x.concept for x in parse] for parse in parses)
    pairs = np.array([pair for row in rows for pair in pairwise([edge, *row, edge])])
    counts = sparse.csr_array((np.ones(len(pairs)), tuple(pairs.T)), (edge + 1, edge + 1)).sqrt()
    traits = []
    for matrix in (counts[:count], counts.T.tocsr()[:count], directions.numpy()):
        left, sizes, _ = randomized_svd(normalize(matrix), _TRAITS, random_state=0)
        own = F.normalize(torch.from_numpy(left * sizes).float()) * _TRAITS**0.5 / 2
        traits.append(F.pad(own, (0, _TRAITS - own.shape[1], 1, 0)))
    return torch.cat(traits, dim=1), torch.arange(count + 1)[:, None]
