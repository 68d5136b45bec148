"""The chance that each word, and the whole caption, is true of the photo.

The graphs weigh the photo's evidence for every label and word. This adds what only decoding knows.
"""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from gatecap.arrays import Floats
from gatecap.backend import Perception
from gatecap.bundle.sections import Verification
from gatecap.decoding.search import Constraints, Written
from gatecap.text.labels import Mention

Signals = dict[str, float]

_EDGE = 1e-3


class Verifier:
    def __init__(self, settings: Verification) -> None:
        self.settings = settings
        self._function_words = set(settings.function_words)

    def bias(self, perception: Perception) -> Floats:
        """Steers the decoder off words that the photo speaks against, without banning any."""
        share = perception.extras["evidence"].clip(_EDGE) / max(self.settings.steer_below, _EDGE)
        bias: Floats = self.settings.steer * np.log(share.clip(max=1))
        return bias

    def of_words(
        self,
        words: Sequence[Written],
        mentions: Sequence[Mention],
        seen: Perception,
        constraints: Constraints,
    ) -> list[float | None]:
        """The words of one name share a confidence."""
        signals: list[Signals | None] = [None] * len(words)
        scores = [_logit(seen.scores[x.label]) for x in mentions]
        for at, word in enumerate(words):
            if word.word not in self._function_words:
                # A word is mostly about the object that it leads up to.
                ahead = [score for score, x in zip(scores, mentions, strict=True) if x.end > at]
                signals[at] = _decoded(words[at : at + 1], at, seen) | {
                    "score": (ahead or scores[-1:] or [0.0])[0],
                    "gate": word.gate,
                }
        for score, (label, start, end) in zip(scores, mentions, strict=True):
            name = _decoded(words[start:end], start, seen) | {
                "score": score,
                "salience": _logit(seen.extras["salience"][label]),
            }
            if any(word.token in constraints.slots for word in words[start:end]):
                name = {"slot": 1.0, "slot_salience": name["salience"], "slot_score": score}
            signals[start:end] = [name] * (end - start)
        named = {at for x in mentions for at in range(x.start, x.end)}
        objects, others = self.settings.object_weights, self.settings.word_weights
        return [
            None if x is None else _regress(objects if at in named else others, x)
            for at, x in enumerate(signals)
        ]

    def of_caption(
        self,
        confidences: Sequence[float | None],
        mentions: Sequence[Mention],
        seen: Perception,
        given: int,
    ) -> float:
        """Are its objects there, and is the photo's subject among them?

        The first `given` words are known facts, so the detector is not asked about them.
        """
        content = [x for x in confidences if x is not None] or [0.0]
        objects = [confidences[x.end - 1] or 0.0 for x in mentions] or content
        scores = [seen.scores[x.label] for x in mentions if x.end > given] or [1.0] * bool(mentions)
        subject = int(seen.extras["subject"][0])
        salience = max((seen.extras["salience"][x.label] for x in mentions), default=0.0)
        signals = {
            "all_objects": _logit(math.prod(objects)),
            "least_score": _logit(min(scores, default=0.5)),
            "objects": math.log1p(len(scores)),
            "slot": float(subject >= 0),
            "slot_salience": _logit(seen.extras["salience"][subject]) if subject >= 0 else 0.0,
            "salience": _logit(salience),
            "familiarity": _logit(seen.familiarity or 0.0),
        }
        return _regress(self.settings.caption_weights, signals)


def _decoded(words: Sequence[Written], place: int, seen: Perception) -> Signals:
    return {
        "evidence": _logit(seen.extras["evidence"][words[-1].token]),
        "log_probability": max(sum(word.log_prob for word in words), math.log(_EDGE)),
        "place": math.log1p(place),
        "familiarity": _logit(seen.familiarity or 0.0),
    }


def _regress(weights: Mapping[str, float], signals: Signals) -> float:
    total = weights["bias"] + sum(weights.get(name, 0.0) * x for name, x in signals.items())
    return 1 / (1 + math.exp(-total))


def _logit(chance: float) -> float:
    chance = min(max(float(chance), _EDGE), 1 - _EDGE)
    return math.log(chance / (1 - chance))
