"""The one decoding loop: beam search, which is greedy at width 1."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from gatecap.arrays import Floats
from gatecap.backend import Step, Stepper
from gatecap.rules import Rule
from gatecap.vocabulary import END, START, UNKNOWN, Vocabulary


@dataclass(frozen=True)
class Plan:
    """Options, resolved against one model."""

    vocabulary: Vocabulary
    rules: Sequence[Rule]
    prefix: Sequence[str]
    max_words: int
    beam_width: int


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
        self.live = [Hypothesis(np.zeros(state_size, np.float32))]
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
        totals = np.stack(
            [
                parent.score + self._allowed(parent.words, row).astype(np.float64)
                for parent, row in zip(parents, step.log_probs, strict=True)
            ]
        )  # (live, vocabulary)
        for _ in range(self.plan.beam_width - len(self._finished)):
            row, token = divmod(int(totals.argmax()), totals.shape[1])
            if not np.isfinite(totals[row, token]):
                break
            child = replace(parents[row], token=token, score=float(totals[row, token]))
            totals[row, token] = -np.inf
            if token != END:
                child = replace(
                    child,
                    state=step.next_state[row],
                    words=(*child.words, self.plan.vocabulary.tokens[token]),
                    gates=(*child.gates, float(step.gate[row, 0])),
                    log_probs=(*child.log_probs, float(step.log_probs[row, token])),
                )
            ended = token == END or len(child.words) >= self.plan.max_words
            (self._finished if ended else self.live).append(child)
        if not self.live and not self._finished:  # the rules left no word to write
            self._finished = parents

    def _allowed(self, words: Sequence[str], log_probs: Floats) -> Floats:
        """`log_probs`, with minus infinity for whatever may not follow `words`."""
        vocabulary, prefix = self.plan.vocabulary, self.plan.prefix
        if len(words) < len(prefix):
            forced = vocabulary.encode([prefix[len(words)]])
            allowed = np.full_like(log_probs, -np.inf)
            allowed[forced] = log_probs[forced]
            return allowed
        allowed = log_probs.copy()
        allowed[[START, UNKNOWN] if words else [START, UNKNOWN, END]] = -np.inf
        for rule in self.plan.rules:
            allowed[vocabulary.encode(list(rule(words)))] = -np.inf
        return allowed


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
