"""A field's search: for the fluent sentence that agrees best with what people would write.

Agreement is the cosine between a caption's weighted n-grams and those that the planner expects.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from gatecap.arrays import Floats, Ints
from gatecap.backend import Step
from gatecap.decoding.rules import forbidden_word
from gatecap.decoding.search import Constraints, Hypothesis, Search
from gatecap.options import MAX_WORDS
from gatecap.text.vocabulary import END, START, UNKNOWN

LONGEST_NGRAM = 4
# What a nat of the writer's surprise costs in agreement.
_FLUENCY = 0.01
# No agreement is worth a word of the plan, a joining word or an end less likely than this.
_LEAST_PLANNED, _LEAST_JOINER, _LEAST_END = -7.0, -4.0, -2.5
_REACH = 0.7  # in spreads past the length expected
_EMPTY = 100.0  # the cost of having no word beyond the prefix


@dataclass(frozen=True)
class Expected:
    """What the planner expects of a photo's caption."""

    ngrams: Ints  # (n-grams, LONGEST_NGRAM) of tokens, with the start token before a shorter one
    shares: Floats  # the mean weight of each in such captions
    rarities: Floats  # up to 1, which is that of any other n-gram
    length: float
    spread: float  # of lengths


class ConsensusSearch(Search):
    """A beam search in which a caption that ends takes no place in the beam."""

    def __init__(
        self,
        constraints: Constraints,
        condition: Floats,
        state_size: int,
        joiners: Ints,
        planned: Ints,
        expected: Expected,
    ) -> None:
        """It writes only these tokens. The joiners have the lower numbers."""
        tokens = np.concatenate([[END], joiners, np.sort(planned)])
        floors = [_LEAST_END, _LEAST_JOINER, _LEAST_PLANNED]
        self._floors = np.repeat(floors, [1, len(joiners), len(planned)])
        # It looks a little past the length expected, whatever the limit, to tell if that bit.
        self._last_length = max(expected.length, len(constraints.lead)) + _REACH * expected.spread
        super().__init__(replace(constraints, overrun=MAX_WORDS), condition, state_size)
        self._tokens, self._expected, self._most_words = tokens, expected, constraints.max_words
        orders = (expected.ngrams[:, :-1] != START).sum(axis=1)
        norm = np.sqrt(np.bincount(orders, expected.shares**2)).sum() + 1e-9
        known = np.isin(expected.ngrams[:, -1], tokens)
        self._orders, self._contexts = orders[known], expected.ngrams[known, :-1]
        self._columns = np.searchsorted(tokens, expected.ngrams[known, -1])
        self._gains = (expected.shares * expected.rarities)[known] / norm
        self._squares = expected.rarities[known] ** 2
        # For each live caption: the n-grams that it has, and by order its dot product and square.
        self._used = np.zeros((1, known.sum()), bool)
        self._sums = np.zeros((2, 1, LONGEST_NGRAM))
        self._ended: list[tuple[float, Hypothesis]] = []  # the best of each length, with its value

    @property
    def best(self) -> Hypothesis:
        return self._best_within(self._most_words)

    @property
    def is_truncated(self) -> bool:
        return self.best is not self._best_within(math.inf)

    def _best_within(self, most: float) -> Hypothesis:
        return max((x for x in self._ended if len(x[1].written) <= most), key=lambda x: x[0])[1]

    def extend(self, step: Step) -> None:
        parents, self.live, rules = self.live, [], self.constraints
        forced = rules.forced[self._steps : self._steps + 1]
        self._steps += 1
        if forced:
            self._keep(parents[0], *forced[0], 0.0, step, 0)
            return
        log_probs = step.log_probs[:, self._tokens].astype(float)
        scores = log_probs + [[x.score] for x in parents]
        scores -= np.maximum(self._floors - log_probs, 0) / _FLUENCY  # unless all are below
        self._end(parents, scores[:, 0])
        if len(parents[0].written) >= min(self._last_length, MAX_WORDS):
            return
        follows, sums = self._continued(parents)
        values = _agreement(sums) + _FLUENCY * scores
        rows, columns = [], []
        for place in np.argsort(-values[:, 1:], axis=None).tolist():
            row, column = divmod(place, len(self._tokens) - 1)
            token, parent = self._tokens.item(column + 1), parents[row]
            words = rules.spell(token)
            if not forbidden_word([*rules.rules, *rules.vetoes], parent.words, words):
                self._keep(parent, token, words, scores.item(row, column + 1), step, row)
                rows.append(row)
                columns.append(column + 1)
                if len(rows) == rules.beam_width:
                    break
        self._used = self._used[rows] | (follows[rows] & (self._columns == np.c_[columns]))
        self._sums = sums[:, rows, :, columns].swapaxes(0, 1)

    def _continued(self, parents: Sequence[Hypothesis]) -> tuple[np.ndarray, np.ndarray]:
        """The n-grams that each caption could end next, and its sums after each token."""
        start = [UNKNOWN] * LONGEST_NGRAM
        tails = np.array([[*start, *(x for x, _ in y.steps)][1 - LONGEST_NGRAM :] for y in parents])
        follows = ((self._contexts == tails[:, None]) | (self._contexts == START)).all(axis=2)
        rows, ngrams = follows.nonzero()
        is_new = ~self._used[rows, ngrams]
        added = np.zeros((2, len(parents), LONGEST_NGRAM, len(self._tokens)))
        added[1, :, : self._steps] = 1
        places = rows, self._orders[ngrams], self._columns[ngrams]
        added[0][places] = self._gains[ngrams] * is_new
        added[1][places] = self._squares[ngrams] * np.where(is_new, 1, 3)  # 2 squared, less 1
        return follows, self._sums[..., None] + added

    def _end(self, parents: Sequence[Hypothesis], scores: np.ndarray) -> None:
        expected, length = self._expected, len(parents[0].written)
        fit = np.exp(-(((length - expected.length) / expected.spread) ** 2) / 2)
        values = _agreement(self._sums) * fit + _FLUENCY * scores
        values -= _EMPTY * (self._steps == len(self.constraints.forced) + 1)
        self._ended.append((values.max(), parents[values.argmax()]._replace(token=END)))


def _agreement(sums: np.ndarray) -> np.ndarray:
    dots, squares = sums
    cosines: np.ndarray = (dots / np.sqrt(squares + 1e-9)).sum(axis=1)
    return cosines
