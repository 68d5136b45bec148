"""The one decoding loop: beam search, which is greedy at width 1."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from gatecap.arrays import Floats
from gatecap.backend import Step, Stepper
from gatecap.rules import Rule
from gatecap.vocabulary import END, START, UNKNOWN, Vocabulary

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
        if self._width < self.plan.widest_beam and self._is_vetoed(step.log_probs[0]):
            self._width, self.live = self.plan.widest_beam, [self._start]
            return
        parents, self.live = self.live, []
        rules = [*self.plan.rules, *self.plan.vetoes]
        totals = np.stack(
            [
                parent.score + self._allowed(parent.words, row, rules).astype(np.float64)
                for parent, row in zip(parents, step.log_probs, strict=True)
            ]
        )  # (live, vocabulary)
        if self._width > self.plan.beam_width:
            # An unlikely end counts twice, or stopping short would be the easy way round a veto.
            totals[:, END] += step.log_probs[:, END]
        for _ in range(self._width - len(self._finished)):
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

    def _is_vetoed(self, log_probs: Floats) -> bool:
        """Whether a veto forbids the word that greedy decoding wants next."""
        words = self.live[0].words
        if len(words) < len(self.plan.prefix):
            return False
        wanted = int(self._allowed(words, log_probs, self.plan.rules).argmax())
        return any(self.plan.vocabulary.tokens[wanted] in veto(words) for veto in self.plan.vetoes)

    def _allowed(self, words: Sequence[str], log_probs: Floats, rules: Sequence[Rule]) -> Floats:
        """`log_probs`, with minus infinity for whatever may not follow `words`."""
        vocabulary, prefix = self.plan.vocabulary, self.plan.prefix
        if len(words) < len(prefix):
            forced = vocabulary.encode([prefix[len(words)]])
            allowed = np.full_like(log_probs, -np.inf)
            allowed[forced] = log_probs[forced]
            return allowed
        allowed = log_probs.copy()
        allowed[[START, UNKNOWN] if words else [START, UNKNOWN, END]] = -np.inf
        for rule in rules:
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
