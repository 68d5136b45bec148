"""The name slot: two tokens that stand for whichever label the detector takes for the subject."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from gatecap.bundle.sections import PLURAL_SLOT, SLOT, Grammar
from gatecap.decoding.rules import forbidden_word
from gatecap.decoding.search import Constraints
from gatecap.text.labels import LabelTable, Phrase, lineage


class Slot:
    def __init__(self, labels: LabelTable, kinds: Sequence[int], grammar: Grammar) -> None:
        self._labels, self._kinds, self._plurals = labels, kinds, grammar.plurals

    def fill(self, constraints: Constraints, subject: int) -> Constraints:
        """The constraints for a photo of this label, or -1. A banned name gives way to its kind."""
        vocabulary = constraints.vocabulary
        bias = (
            np.zeros(len(vocabulary), np.float32)
            if constraints.bias is None
            else constraints.bias.copy()
        )
        slots = vocabulary.encode([SLOT, PLURAL_SLOT])
        for label in lineage(subject, self._kinds):
            spellings = self._spellings(label)
            if not any(forbidden_word(constraints.vetoes, (), phrase) for phrase in spellings):
                # "A beagle next to a dog" is one dog. "Truck" may yet be part of "fire truck".
                kinds = list(lineage(label, self._kinds))[1:]
                broader = {word for kind in kinds for word in self._labels.single_words[kind]}
                bias[vocabulary.encode(list(broader.difference(*spellings)))] = -np.inf
                return replace(
                    constraints, bias=bias, slots=dict(zip(slots, spellings, strict=True))
                )
        bias[slots] = -np.inf
        return replace(constraints, bias=bias)

    def _spellings(self, label: int) -> tuple[Phrase, Phrase]:
        """A name with one number fills both slots, since the decoder may choose either."""
        split, name = self._labels.tokenizer.split, self._labels.labels[label].name
        return tuple(split(name)), tuple(split(self._plurals[label] or name))
