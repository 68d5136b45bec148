"""A caption, with the words that the decoder could have written at each step."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gatecap import Caption
from gatecap.arrays import Pixels
from gatecap.backend import Backend
from gatecap.pipeline import Pipeline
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
    (caption,), vocabulary = pipeline.complete([draft], backend), pipeline.vocabulary

    state = np.zeros((1, pipeline.manifest.decoder.state_size), np.float32)
    runners_up, previous = [], START
    for chosen in vocabulary.encode([word.word for word in caption.words]):
        token = np.array([[previous]], np.int64)
        log_probs, _, state = backend.step(token, state, draft.perception.condition[None])
        ranked = [
            x for x in np.argsort(-log_probs[0]).tolist() if x not in (chosen, START, UNKNOWN)
        ]
        runners_up.append(
            [
                Alternative(
                    END_OF_CAPTION if x == END else vocabulary.tokens[x],
                    float(np.exp(log_probs[0, x])),
                )
                for x in ranked[:_RUNNERS_UP]
            ]
        )
        previous = chosen
    return Explained(caption, runners_up)
