"""A caption, with the words that the decoder could have written at each step."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

import numpy as np

from gatecap import Caption
from gatecap.arrays import Floats, Pixels
from gatecap.backend import Backend
from gatecap.bundle.sections import PLURAL_SLOT, SLOT
from gatecap.decoding.rules import UniqueObjects, forbidden_word
from gatecap.decoding.search import Constraints, Written
from gatecap.older.phrasing import Phrasing
from gatecap.pipeline import Pipeline
from gatecap.text.tokenizer import SCRIPT_TOKENIZER
from gatecap.text.vocabulary import END, START, UNKNOWN

_RUNNERS_UP = 3
END_OF_CAPTION = "(end)"


class Alternative(NamedTuple):
    word: str
    probability: float
    reason: str = ""  # why it lost, where that is more than its probability


@dataclass(frozen=True)
class Explained:
    caption: Caption
    runners_up: list[list[Alternative]]  # for each word


def explain_words(pixels: Pixels, pipeline: Pipeline, backend: Backend) -> Explained:
    (draft,) = pipeline.begin([pixels], pipeline.plan(), backend)
    if isinstance(draft, Caption):
        return Explained(draft, [])
    (caption,), plan = pipeline.complete([draft], backend), draft.search.plan
    written, condition = draft.search.best.written, draft.perception.condition[None]

    # The caption may keep only a part of what was written, so its words are found by their step.
    by_step: dict[tuple[int, float], list[Alternative]] = {}
    state, previous = np.zeros((1, pipeline.manifest.decoder.state_size), np.float32), START
    for at, word in enumerate(written):
        if word.token != previous or word.token not in plan.slots:  # a name takes one step
            log_probs, _, state = backend.step(np.array([[previous]], np.int64), state, condition)
            own = log_probs[0, : len(plan.vocabulary)]
            by_step[word.token, word.gate] = _runners_up(own, written[:at], word, plan)
        previous = word.token
    kept = pipeline.decoding.recorder.edit(written, draft.perception, plan)
    return Explained(caption, [by_step.pop((x.token, x.gate), []) for x in kept])


def _runners_up(
    log_probs: Floats, before: Sequence[Written], chosen: Written, plan: Constraints
) -> list[Alternative]:
    ranked = (x for x in np.argsort(-log_probs).tolist() if x not in (chosen.token, START, UNKNOWN))
    shown = (x for x in ranked if x in plan.slots or plan.spell(x)[0] not in (SLOT, PLURAL_SLOT))
    return [
        Alternative(
            END_OF_CAPTION if x == END else SCRIPT_TOKENIZER.join(plan.spell(x)),
            float(np.exp(log_probs[x])),
            _why_not(x, log_probs, before, chosen, plan) if log_probs[x] > chosen.log_prob else "",
        )
        for x in islice(shown, _RUNNERS_UP)
    ]


def _why_not(
    token: int, log_probs: Floats, before: Sequence[Written], chosen: Written, plan: Constraints
) -> str:
    words, phrase = [x.word for x in before], plan.spell(token)
    if plan.is_repeat(before, token):
        rule = forbidden_word(plan.rules, words, phrase)
        if isinstance(rule, Phrasing) and phrase == ("each",):
            return 'one thing has no "each other"'
        is_object = token in plan.slots or isinstance(rule, UniqueObjects)
        return "that object is already named" if is_object else "it would repeat earlier words"
    if forbidden_word(plan.vetoes, words, phrase):
        return "the detector does not see one"
    if token == END and not before:
        return "a caption cannot be empty"
    if plan.bias is not None:
        if np.isinf(plan.bias[token]):
            return "the subject has a more exact name"
        if log_probs[token] + plan.bias[token] < chosen.log_prob + plan.bias[chosen.token]:
            return "the photo shows too little sign of it"
    return "the beam found a likelier caption without it"
