"""A caption, with the words that the decoder could have written at each step."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice, pairwise
from typing import NamedTuple

import numpy as np

from gatecap import Caption, Options
from gatecap.arrays import Floats, Pixels
from gatecap.backend import Backend
from gatecap.decoding.rules import BannedPhrases, UniqueObjects, forbidden_word
from gatecap.decoding.search import Constraints, Written
from gatecap.decoding.writing import PlannedFinish
from gatecap.older.phrasing import Phrasing
from gatecap.pipeline import Pipeline
from gatecap.text.tokenizer import SCRIPT_TOKENIZER
from gatecap.text.vocabulary import END, START, UNKNOWN
from gatecap_trainer.explanation.plan import Considered, considered, subjects

_RUNNERS_UP = 3
_ARTICLES = (("a",), ("an",))  # the next word decides which is written
END_OF_CAPTION = "(end)"


class Alternative(NamedTuple):
    word: str
    probability: float
    reason: str = ""  # why it lost, where that is more than its probability


@dataclass(frozen=True)
class Explained:
    caption: Caption
    runners_up: list[list[Alternative]]  # for each word
    plan: Sequence[Considered] = ()
    subjects: Sequence[tuple[str, float]] = ()


def explain_words(
    pixels: Pixels, pipeline: Pipeline, backend: Backend, options: Options | None = None
) -> Explained:
    (draft,) = pipeline.begin([pixels], pipeline.constrain(options), backend)
    if isinstance(draft, Caption):
        return Explained(draft, [])
    (caption,), search = pipeline.complete([draft], backend), draft.search
    constraints, best = search.constraints, search.best

    # The caption may keep only a part of what was written, so its words are found by their figures.
    by_figures: dict[tuple[str, float], list[Alternative]] = {}
    state = np.zeros((1, pipeline.manifest.decoder.state_size), np.float32)
    for (previous, at), (token, end) in pairwise([(START, len(constraints.lead)), *best.steps]):
        tokens = np.array([[previous]], np.int64)
        log_probs, _, state = backend.step(tokens, state, search.condition[None])
        if end > max(at, len(constraints.prefix)):
            word, own = best.written[at], log_probs[0, : len(constraints.vocabulary)]
            figures = _figures(word.gate, math.exp(word.log_prob), pipeline)
            by_figures[figures] = _runners_up(
                own, best.written[:at], word._replace(token=token), constraints
            )
    others = [by_figures.pop(_figures(x.gate, x.probability, pipeline), []) for x in caption.words]
    if not isinstance(finish := draft.finish, PlannedFinish):
        return Explained(caption, others)
    return Explained(caption, others, considered(finish, caption, constraints), subjects(finish))


def _figures(gate: float | None, probability: float, pipeline: Pipeline) -> tuple[str, float]:
    """A word's gate and probability, rounded as a record rounds them."""
    return f"{gate:.4f}" if pipeline.manifest.decoder.gated else "", round(probability, 4)


def _runners_up(
    log_probs: Floats, before: Sequence[Written], chosen: Written, constraints: Constraints
) -> list[Alternative]:
    ranked = (x for x in np.argsort(-log_probs).tolist() if x not in (chosen.token, START, UNKNOWN))
    is_slot = re.compile("<.*>").fullmatch  # an empty one
    same = {constraints.spell(chosen.token), *(_ARTICLES if (chosen.word,) in _ARTICLES else ())}
    shown = (
        x
        for x in ranked
        if constraints.spell(x) not in same and (x == END or not is_slot(constraints.spell(x)[0]))
    )
    return [
        Alternative(
            END_OF_CAPTION if x == END else SCRIPT_TOKENIZER.join(constraints.spell(x)),
            float(np.exp(log_probs[x])),
            _why_not(x, log_probs, before, chosen, constraints)
            if log_probs[x] > chosen.log_prob
            else "",
        )
        for x in islice(shown, _RUNNERS_UP)
    ]


def _why_not(
    token: int,
    log_probs: Floats,
    before: Sequence[Written],
    chosen: Written,
    constraints: Constraints,
) -> str:
    words, phrase = [x.word for x in before], constraints.spell(token)
    if constraints.is_repeat(before, token):
        rule = forbidden_word(constraints.rules, words, phrase)
        if isinstance(rule, Phrasing) and phrase == ("each",):
            return 'one thing has no "each other"'
        if phrase[0] in constraints.misworded.values():
            return "that link is doubtful"
        is_object = token in constraints.slots or isinstance(rule, UniqueObjects)
        return "that object is already named" if is_object else "it would repeat earlier words"
    if veto := forbidden_word(constraints.vetoes, words, phrase):
        return (
            "it is banned" if isinstance(veto, BannedPhrases) else "the detector does not see one"
        )
    if token == END and not before:
        return "a caption cannot be empty"
    if constraints.bias is not None:
        if np.isinf(constraints.bias[token]):
            return "the subject has a more exact name"
        if (
            log_probs[token] + constraints.bias[token]
            < chosen.log_prob + constraints.bias[chosen.token]
        ):
            return "the photo shows too little sign of it"
    return "the beam found a likelier caption without it"
