"""The one decoding loop: beam search, which is greedy at width 1."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from gatecap.arrays import Floats
from gatecap.backend import Step, Stepper
from gatecap.decoding.rules import Rule
from gatecap.text.vocabulary import END, START, UNKNOWN, Vocabulary

# A veto strikes in mid-phrase, and greedy decoding would limp on: "a banana in his right". So it
# starts again with a beam this wide, which can word the caption another way.
_WIDTH_AFTER_VETO = 5


@dataclass(frozen=True)
class Plan:
    """Options, resolved against one model. `rules` stop repeats, and `vetoes` rule out content."""

    vocabulary: Vocabulary
    rules: Sequence[Rule]
    vetoes: Sequence[Rule]
    prefix: Sequence[str]
    max_words: int
    beam_width: int

    @property
    def widest_beam(self) -> int:
        return _WIDTH_AFTER_VETO if self.vetoes and self.beam_width == 1 else self.beam_width


@dataclass(frozen=True)
class Hypothesis:
    """A caption in the making."""

    state: Floats
    token: int = START
    words: tuple[str, ...] = ()
    gates: tuple[float, ...] = ()
    log_probs: tuple[float, ...] = ()
    score: float = 0.0

    @property
    def mean_score(self) -> float:
        """Per step, so that a beam does not favour short captions."""
        return self.score / max(len(self.words) + (self.token == END), 1)


class Search:
    """The decoding of one photo. `advance` moves any number of them on together."""

    def __init__(self, plan: Plan, condition: Floats, state_size: int) -> None:
        self.plan = plan
        self.condition = condition
        self._start = Hypothesis(np.zeros(state_size, np.float32))
        self._width = plan.beam_width
        self.live = [self._start]
        self._finished: list[Hypothesis] = []

    @property
    def done(self) -> bool:
        return not self.live

    @property
    def best(self) -> Hypothesis:
        return max(self._finished, key=lambda hypothesis: hypothesis.mean_score)

    def extend(self, step: Step) -> None:
        """Take one step's output, with a row for each live hypothesis."""
        parents, self.live = self.live, []
        totals = self._totals(parents, step.log_probs)
        # Asking about the few best words is far quicker than masking all that the rules forbid.
        repeats = [self._forbidden(self.plan.rules, parent.words) for parent in parents]
        vetoed = [self._forbidden(self.plan.vetoes, parent.words) for parent in parents]
        while len(self.live) + len(self._finished) < self._width:
            row, token = divmod(int(totals.argmax()), totals.shape[1])
            score, totals[row, token] = float(totals[row, token]), -np.inf
            word = self.plan.vocabulary.tokens[token]
            if not math.isfinite(score):
                break
            if word in repeats[row]:
                continue
            if word not in vetoed[row]:
                self._keep(parents[row], token, score, Step(*(output[row] for output in step)))
            elif self._width < self.plan.widest_beam:
                self._width, self.live = self.plan.widest_beam, [self._start]
                return
        if not self.live and not self._finished:  # the rules left no word to write
            self._finished = parents

    def _totals(self, parents: Sequence[Hypothesis], log_probs: Floats) -> NDArray[np.float64]:
        """(live, vocabulary): each continuation's score, or minus infinity if it cannot come."""
        totals: NDArray[np.float64] = log_probs + np.array([[parent.score] for parent in parents])
        written = len(parents[0].words)
        if forced := self.plan.vocabulary.encode(self.plan.prefix[written : written + 1]):
            totals[:, np.arange(totals.shape[1]) != forced[0]] = -np.inf
        totals[:, [START, UNKNOWN] if written else [START, UNKNOWN, END]] = -np.inf
        if self._width > self.plan.beam_width:
            # An unlikely end counts twice, or stopping short would be the easy way round a veto.
            totals[:, END] += log_probs[:, END]
        return totals

    def _forbidden(self, rules: Sequence[Rule], words: Sequence[str]) -> set[str]:
        if len(words) < len(self.plan.prefix):
            return set()
        return set().union(*(rule(words) for rule in rules))

    def _keep(self, parent: Hypothesis, token: int, score: float, row: Step) -> None:
        if token == END:
            self._finished.append(replace(parent, token=token, score=score))
            return
        child = Hypothesis(
            row.next_state,
            token,
            (*parent.words, self.plan.vocabulary.tokens[token]),
            (*parent.gates, float(row.gate[0])),
            (*parent.log_probs, float(row.log_probs[token])),
            score,
        )
        (self._finished if len(child.words) >= self.plan.max_words else self.live).append(child)


def advance(searches: Sequence[Search], decoder: Stepper) -> None:
    """Move every unfinished search on by one word, in one call to the decoder."""
    rows = [(search, hypothesis) for search in searches for hypothesis in search.live]
    if not rows:
        return
    step = decoder.step(
        np.array([[hypothesis.token] for _, hypothesis in rows], np.int64),
        np.stack([hypothesis.state for _, hypothesis in rows]),
        np.stack([search.condition for search, _ in rows]),
    )
    start = 0
    for search in searches:
        if count := len(search.live):
            search.extend(Step(*(output[start : start + count] for output in step)))
            start += count


def decode(searches: Sequence[Search], decoder: Stepper) -> None:
    while not all(search.done for search in searches):
        advance(searches, decoder)
