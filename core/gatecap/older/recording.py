"""From the words that a search wrote to the record that users get."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from gatecap.backend import Perception
from gatecap.bundle.manifest import Manifest
from gatecap.decoding.search import Constraints, Written
from gatecap.decoding.spelling import Speller, sentence_case
from gatecap.older.confidence import Verifier
from gatecap.older.phrasing import Phrasing
from gatecap.records import (
    DOUBTFUL_WARNING,
    UNFAMILIAR_WARNING,
    Box,
    Caption,
    DetectedObject,
    Word,
    as_box,
)
from gatecap.text.labels import LabelTable, Mention, lineage

MAX_OBJECTS = 10
_DIGITS = 4
_MAIN_SUBJECT = 0.7  # salience


class Recorder:
    def __init__(self, manifest: Manifest, labels: LabelTable) -> None:
        self._manifest, self._labels = manifest, labels
        self.verifier = manifest.verification and Verifier(manifest.verification)
        self.phrasing = manifest.grammar and Phrasing(manifest.grammar, labels)
        self._speller = None
        # A model with neither is of format 1, and may be of any language or style.
        if manifest.spelling or manifest.verification:
            spelling = manifest.spelling or sentence_case()
            self._speller = Speller(spelling, labels.tokenizer, manifest.vocabulary)

    def edit(
        self, written: Sequence[Written], seen: Perception, constraints: Constraints
    ) -> list[Written]:
        """Keep the whole phrase that is sure and short enough, and mend its articles."""
        if not self.phrasing or not self.verifier:
            return list(written)
        words, mentions = [x.word for x in written], self.mentions(written)
        confidences = self.verifier.of_words(written, mentions, seen, constraints)
        settings, sure = self.verifier.settings, {x: confidences[x.start] or 0.0 for x in mentions}
        subject = next((x for x in mentions if written[x.start].token in constraints.slots), None)
        anchor = subject or max(mentions, key=sure.__getitem__, default=None)
        doubtful = [x.start for x in mentions if x != anchor and sure[x] < settings.stop_below]
        if subject:  # the neighbours do not know this thing, so what follows it is often a guess
            later = range(subject.end, len(words))
            doubtful += [x for x in later if (confidences[x] or 1.0) < settings.stop_after_slot]
            if self.phrasing.misfits_tail(words, subject):
                doubtful.append(subject.end)
            if self.phrasing.misfits_lead(words, subject):
                anchor = _name_or_lead(subject, sure, seen)
                doubtful.append(0 if anchor == subject else subject.start)
        prefix = len(constraints.prefix)
        span = self.phrasing.whole_span(
            words, mentions, anchor, doubtful, constraints.max_words, prefix
        )
        mended = [*constraints.prefix, *self.phrasing.with_articles(words, subject)[prefix:]]
        return [written[at]._replace(word=word) for at in range(*span) if (word := mended[at])]

    def record(
        self, written: Sequence[Written], seen: Perception, constraints: Constraints
    ) -> Caption:
        manifest, mentions = self._manifest, self.mentions(written)
        named = {at: x.label for x in mentions for at in range(x.start, x.end)}
        confidences: Sequence[float | None] = [None] * len(written)
        confidence, familiarity = None, _rounded(seen.familiarity)
        warnings: tuple[str, ...] = ()
        if familiarity is not None and familiarity < manifest.familiarity_threshold:
            warnings = (UNFAMILIAR_WARNING,)
        if self.verifier:
            judged, given = (
                self.verifier.of_words(written, mentions, seen, constraints),
                len(constraints.prefix),
            )
            confidences = [None if x is None else 1.0 for x in judged[:given]] + judged[given:]
            confidence = round(
                self.verifier.of_caption(confidences, mentions, seen, given), _DIGITS
            )
            if confidence < self.verifier.settings.warn_below:
                warnings = warnings or (DOUBTFUL_WARNING,)
            elif confidence > self.verifier.settings.unfamiliar_below:
                warnings = ()
        words = tuple(
            Word(
                x.word,
                round(x.gate, _DIGITS) if manifest.decoder.gated else None,
                round(math.exp(x.log_prob), _DIGITS),
                at in named,
                _rounded(confidences[at]),
                _box(seen, named[at]) if at in named else None,
            )
            for at, x in enumerate(written)
        )
        text = self._labels.tokenizer.join(x.word for x in written)
        objects, model = self._objects(seen), manifest.model_id
        sentence = None
        if self._speller:
            sentence = self._speller.spell([x.word for x in written], constraints.typed_prefix)
        return Caption(text, words, objects, warnings, model, familiarity, confidence, sentence)

    def blank(self, warnings: tuple[str, ...]) -> Caption:
        sentence = "" if self._speller else None
        return Caption("", (), (), warnings, self._manifest.model_id, sentence=sentence)

    def mentions(self, written: Sequence[Written]) -> list[Mention]:
        return self._labels.mentions([x.word for x in written])

    def _objects(self, seen: Perception) -> tuple[DetectedObject, ...]:
        """The detected objects, likeliest first. A lion is not listed again as an animal."""
        scores = seen.scores.astype(float)
        found = np.flatnonzero(scores >= self._manifest.detection_threshold).tolist()
        if self.verifier:
            kinds = self.verifier.settings.kinds
            broader = {kind for label in found for kind in lineage(kinds[label], kinds)}
            found = [label for label in found if label not in broader]
        return tuple(
            DetectedObject(
                self._manifest.labels[x].name, round(scores[x].item(), _DIGITS), _box(seen, x)
            )
            for x in sorted(found, key=lambda label: -scores[label])[:MAX_OBJECTS]
        )


def _name_or_lead(subject: Mention, sure: Mapping[Mention, float], seen: Perception) -> Mention:
    """Which to keep, where a name does not fit the objects before it."""
    if seen.extras["salience"][subject.label] >= _MAIN_SUBJECT:
        return subject
    lead = (x for x in sure if x.end <= subject.start)
    return max(lead, key=sure.__getitem__, default=subject)


def _box(seen: Perception, label: int) -> Box | None:
    if "boxes" not in seen.extras:
        return None
    return as_box([round(edge, 3) for edge in seen.extras["boxes"][label].tolist()])


def _rounded(value: float | None) -> float | None:
    return None if value is None else round(value, _DIGITS)
