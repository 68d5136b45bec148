"""What is known of a calibration photo: which concepts are true of it, and worth a mention."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np

from gatecap.arrays import Floats
from gatecap.decoding.phrases import NUMBERS, PLURAL
from gatecap.text.labels import lineage
from gatecap_trainer.captioner.concepts import Concepts, Parse, phrases_of

# A label's grade, and about what share of describers would mention a fact of that grade.
FALSE, MINOR, TELLING, SUBJECT = range(4)
GRADES = ("false", "minor", "telling", "subject")
_MENTIONS = {FALSE: 0.0, MINOR: 0.08, TELLING: 0.55, SUBJECT: 0.9}
# What nobody judged was mostly not worth judging, so it counts as false with this weight.
_UNJUDGED = 0.03
# A grade only guesses at a mention, blind to what else was said, so references count for more.
_GUESSED = 0.25


@dataclass
class Verdicts:
    """The methods give (..., 2) of targets and of weights: for being true, and for a mention."""

    concepts: Concepts
    grades: dict[int, int] = field(default_factory=dict)
    look_grades: dict[tuple[int, int], int] = field(default_factory=dict)
    references: Sequence[Parse] = ()
    # Each name that would do for the subject, with a share of the credit.
    subjects: dict[int, float] = field(default_factory=dict)
    links: dict[str, bool] = field(default_factory=dict)  # whether each is right

    def credit(self) -> Floats:
        """For each concept as the subject. A name narrower than the right one may be right too."""
        credit, ends = np.zeros(len(self.concepts), np.float32), self.concepts.ends
        subjects = self.subjects or {x: 1.0 for x, y in self.grades.items() if y == SUBJECT}
        if self.references and not self.subjects:
            subjects = {x: share**2 for x, share in self._shares().items() if share > 0.3}
        for subject, share in sorted(subjects.items(), key=lambda item: item[1]):
            credit[subject + 1 : ends[subject]] = share / 2
            credit[subject] = share
        for concept in (x for x, grade in self.grades.items() if grade == FALSE):
            credit[concept : ends[concept]] = 0
        return credit

    def of_concepts(self) -> tuple[Floats, Floats]:
        targets = np.zeros((len(self.concepts), 2), np.float32)
        weights = np.full_like(targets, _UNJUDGED * bool(self.grades))
        weights[:, 1] *= _GUESSED
        kinds, ends = self.concepts.kinds, self.concepts.ends
        # A narrower name for a true thing may be true too.
        shares = self._shares()
        true = [*(x for x, grade in self.grades.items() if grade), *self.subjects, *shares]
        for concept in true:
            weights[concept : ends[concept]] = 0
        for concept in (x for x, grade in self.grades.items() if grade == FALSE):
            weights[concept : ends[concept]] = 1, _GUESSED
        for concept in true:
            is_judged = concept in self.grades or concept in self.subjects
            for kind in lineage(concept, kinds):
                if self.grades.get(kind) != FALSE:
                    targets[kind, 0] = 1
                    weights[kind, 0] = max(weights[kind, 0], 1 if is_judged else _UNJUDGED)
        for concept, grade in self.grades.items():
            targets[concept, 1], weights[concept, 1] = _MENTIONS[grade], _GUESSED
        if self.references:
            targets[:, 1], weights[:, 1] = 0, 1
            targets[list(shares), 1] = list(shares.values())
        return targets, weights

    def of_looks(self, thing: int) -> tuple[Floats, Floats]:
        """Given that the thing is there."""
        targets = np.zeros((len(self.concepts.looks), 2), np.float32)
        weights = np.zeros_like(targets)
        graded = {
            x: grade
            for (owner, x), grade in self.look_grades.items()
            if self.concepts.are_related(owner, thing)
        }
        if graded:
            weights[:] = _UNJUDGED, _UNJUDGED * _GUESSED
        said = [
            x
            for row in map(phrases_of, self.references)
            for x in row
            if self.concepts.are_related(x.concept, thing)
        ]
        if len(said) > 1:
            for look, count in Counter(x for phrase in said for x in phrase.looks).items():
                targets[look] = 1, count / len(said)
            targets[PLURAL, 0], weights[PLURAL, 0] = targets[PLURAL, 1], 0.5
            weights[:, 1] = len(said) / len(self.references)
        for look, grade in graded.items():
            targets[look, 0], weights[look, 0] = grade != FALSE, 1
            if len(said) <= 1:
                targets[look, 1], weights[look, 1] = _MENTIONS[grade], _GUESSED
        if PLURAL in graded:  # the one number that is true was marked
            weights[:NUMBERS, 0] = 1
        return targets, weights

    def said(self) -> Floats:
        """(references, concepts): 1 where one has the other. With no reference, a row of 0s."""
        said = np.zeros((max(len(self.references), 1), len(self.concepts)), np.float32)
        for row, reference in zip(said, self.references, strict=False):
            row[[x.concept for x in phrases_of(reference)]] = 1
        return said

    def may_hold(self, concept: int) -> bool:
        """Whether it, a kind of it or a narrower name is known to be there."""
        true = [*(x for x, grade in self.grades.items() if grade), *self.subjects, *self._shares()]
        return any(self.concepts.are_related(concept, x) for x in true)

    def _shares(self) -> dict[int, float]:
        shares: dict[int, float] = defaultdict(float)
        for reference in self.references:
            for concept in {x.concept for x in phrases_of(reference)}:
                shares[concept] += 1 / len(self.references)
        return shares


def graded(concepts: Concepts, labels: Iterable[tuple[str, int]]) -> Verdicts:
    """From labels such as "dog" and "dog=brown". Those that this model lacks are passed over."""
    places = {text: at for at, text in reversed(list(enumerate(concepts.texts)))}
    looks = {look.text: at for at, look in enumerate(concepts.looks)}
    verdicts = Verdicts(concepts)
    for label, grade in labels:
        name, _, look = label.partition("=")
        if name in places and not look:
            verdicts.grades[places[name]] = grade
        elif name in places and look in looks:
            verdicts.look_grades[places[name], looks[look]] = grade
    return verdicts
