"""The one decoding loop: beam search, which is greedy at width 1."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gatecap.arrays import Floats
from gatecap.backend import Step, Stepper
from gatecap.bundle.manifest import Manifest
from gatecap.bundle.sections import PLURAL_SLOT, SLOT
from gatecap.decoding.rules import BannedPhrases, Rule, forbidden_word
from gatecap.errors import OptionError
from gatecap.options import Options
from gatecap.records import Caption
from gatecap.text.labels import Phrase
from gatecap.text.tokenizer import SCRIPT_TOKENIZER, TOKENIZERS
from gatecap.text.vocabulary import END, START, UNKNOWN, Vocabulary

# Banning a word mid-phrase leaves greedy decoding with no fluent way to go on ("a banana in his
# right"), so the photo is decoded again with a beam this wide.
_WIDTH_AFTER_VETO = 5


class Written(NamedTuple):
    """A word. Those of one slot share its token, gate and probability."""

    word: str
    token: int
    gate: float
    log_prob: float


@dataclass(frozen=True)
class Constraints:
    """Options, resolved against one model. `rules` stop repeats, and `vetoes` rule out content."""

    vocabulary: Vocabulary
    rules: Sequence[Rule]
    vetoes: Sequence[Rule]
    prefix: Sequence[str]
    max_words: int
    beam_width: int
    # Words that may be written past `max_words`, where the caption is then cut to a whole phrase.
    overrun: int = 0
    typed_prefix: str = ""
    detail: str = "normal"
    # From earlier tries: concepts to leave out, and for a thing, a word that may not follow it.
    unlinked: frozenset[int] = frozenset()
    misworded: Mapping[int, str] = field(default_factory=dict)
    # The words that stand before the first step, and the first steps' tokens with their words.
    lead: tuple[Written, ...] = ()
    forced: Sequence[tuple[int, Phrase]] = ()
    # For one photo: what is added to each token's log-probability, and the words of each slot.
    bias: Floats | None = None
    slots: Mapping[int, Phrase] = field(default_factory=dict)
    # The same options, for each field of an adapted model.
    in_fields: Sequence["Constraints"] = ()

    def spell(self, token: int) -> Phrase:
        return self.slots.get(token) or (self.vocabulary.tokens[token],)

    def is_repeat(self, written: Sequence[Written], token: int) -> bool:
        words = [x.word for x in written]
        if self.vocabulary.tokens[token] not in (SLOT, PLURAL_SLOT):
            return bool(forbidden_word(self.rules, words, self.spell(token)))
        # A name is judged whole: "chow chow" is no stutter, and "dog collar" no second dog.
        return any(
            tuple(words[at : at + len(name)]) == name
            for name in self.slots.values()
            for at in range(len(words))
        )

    @property
    def widest_beam(self) -> int:
        return _WIDTH_AFTER_VETO if self.vetoes and self.beam_width == 1 else self.beam_width


# From the words that a search wrote to the record, or to the constraints of another try.
Finish = Callable[[Sequence[Written]], Caption | Constraints]


def constraints_of(
    options: Options,
    manifest: Manifest,
    vocabulary: Vocabulary,
    banned: BannedPhrases,
    max_words: int,
) -> Constraints:
    """With no rules yet, or OptionError if the options contradict each other."""
    tokenizer = TOKENIZERS[manifest.tokenizer]
    prefix = tokenizer.split(options.prefix)
    if len(prefix) > max_words:
        unit = "words or characters" if tokenizer is SCRIPT_TOKENIZER else "words"
        raise OptionError(f"the prefix has {len(prefix)} {unit}, but max_words is {max_words}")
    for position, word in enumerate(prefix):
        if word in banned(prefix[:position]):
            raise OptionError(f'the prefix has "{word}", which is also banned')
    return Constraints(
        vocabulary,
        (),
        [banned] if banned.phrases else [],
        prefix,
        max_words,
        options.beam_width or manifest.decoder.beam_width,
        typed_prefix=options.prefix,
        detail=options.detail or "normal",
    )


class Hypothesis(NamedTuple):
    """A caption in the making."""

    state: Floats
    token: int = START
    written: tuple[Written, ...] = ()
    score: float = 0.0
    steps: tuple[tuple[int, int], ...] = ()  # each token, and how many words there were after it

    @property
    def words(self) -> list[str]:
        return [x.word for x in self.written]

    @property
    def mean_score(self) -> float:
        """Per step, so that a beam does not favour short captions."""
        return self.score / max(len(self.written) + (self.token == END), 1)


class Search:
    """The decoding of one photo. `advance` moves any number of them on together."""

    def __init__(self, constraints: Constraints, condition: Floats, state_size: int) -> None:
        self.constraints = constraints
        self.condition = condition
        self._start = Hypothesis(np.zeros(state_size, np.float32), written=constraints.lead)
        self._steps = 0
        self._width = constraints.beam_width
        self.live = [self._start]
        self._finished: list[Hypothesis] = []
        self._bias = (
            np.zeros(len(constraints.vocabulary))
            if constraints.bias is None
            else constraints.bias.astype(float)
        )
        self._bias[[START, UNKNOWN]] = -np.inf

    @property
    def done(self) -> bool:
        return not self.live

    @property
    def best(self) -> Hypothesis:
        return max(self._finished, key=lambda hypothesis: hypothesis.mean_score)

    def extend(self, step: Step) -> None:
        """Take one step's output, with a row for each live hypothesis."""
        parents, self.live = self.live, []
        forced = self.constraints.forced[self._steps : self._steps + 1]
        totals = self._totals(parents, step.log_probs, forced[0][0] if forced else None)
        self._steps += 1
        while len(self.live) + len(self._finished) < self._width:
            row, token = divmod(int(totals.argmax()), totals.shape[1])
            score, totals[row, token] = totals.item(row, token), -np.inf
            if not math.isfinite(score):
                break
            # Asking about the few best words is far quicker than masking all that rules forbid.
            parent, phrase, vetoes = (
                parents[row],
                self.constraints.spell(token),
                self.constraints.vetoes,
            )
            if not forced and self.constraints.is_repeat(parent.written, token):
                continue
            if forced or not vetoes or not forbidden_word(vetoes, parent.words, phrase):
                self._keep(parent, token, forced[0][1] if forced else phrase, score, step, row)
            elif self._width < self.constraints.widest_beam:
                self._width, self.live, self._steps = self.constraints.widest_beam, [self._start], 0
                return
        if not self.live and not self._finished:  # the rules left no word to write
            self._finished = parents

    def _totals(
        self, parents: Sequence[Hypothesis], log_probs: Floats, forced: int | None
    ) -> NDArray[np.float64]:
        """(live, vocabulary): each continuation's score, or minus infinity if it cannot come."""
        totals = log_probs[:, : len(self.constraints.vocabulary)].astype(np.float64)
        for row, parent in enumerate(parents):
            totals[row] += parent.score
        if forced is not None:
            totals[:, np.arange(totals.shape[1]) != forced] = -np.inf
            if forced == UNKNOWN:  # a given word that the model has no opinion of
                totals[:, UNKNOWN] = [parent.score for parent in parents]
            return totals
        totals += self._bias
        if not self._steps:
            totals[:, END] = -np.inf
        if self._width > self.constraints.beam_width:
            # An unlikely end counts twice, or stopping short would be the easy way round a veto.
            totals[:, END] += log_probs[:, END]
        return totals

    def _keep(
        self, parent: Hypothesis, token: int, words: Phrase, score: float, step: Step, row: int
    ) -> None:
        if token == END:
            self._finished.append(parent._replace(token=token, score=score))
            return
        gate = step.gate.item(row, 0)
        log_prob = 0.0 if token == UNKNOWN else step.log_probs.item(row, token)
        written = (*parent.written, *[Written(word, token, gate, log_prob) for word in words])
        is_full = len(written) >= self.constraints.max_words + self.constraints.overrun
        steps = (*parent.steps, (token, len(written)))
        child = Hypothesis(step.next_state[row], token, written, score, steps)
        (self._finished if is_full else self.live).append(child)


def advance(searches: Sequence[Search], decoder: Stepper) -> None:
    """Move every unfinished search on by one word, in one call to the decoder."""
    rows = [(search, hypothesis) for search in searches for hypothesis in search.live]
    if not rows:
        return
    log_probs, gate, next_state = decoder.step(
        np.array([[hypothesis.token] for _, hypothesis in rows], np.int64),
        np.array([hypothesis.state for _, hypothesis in rows]),
        np.array([search.condition for search, _ in rows]),
    )
    start = 0
    for search in searches:
        if count := len(search.live):
            own = slice(start, start + count)
            search.extend(Step(log_probs[own], gate[own], next_state[own]))
            start += count


def decode(searches: Sequence[Search], decoder: Stepper) -> None:
    while not all(search.done for search in searches):
        advance(searches, decoder)
