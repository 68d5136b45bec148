"""Captions in the words of a user's text: from a field's plan to the record."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from statistics import fmean
from typing import NamedTuple

import numpy as np

from gatecap.backend import Perception
from gatecap.bundle.manifest import Manifest
from gatecap.decoding.consensus import ConsensusSearch, Expected
from gatecap.decoding.prefix import after_heading
from gatecap.decoding.rules import BannedPhrases, Rule, UniqueWords, no_stutter_of_characters
from gatecap.decoding.search import Constraints, Finish, Search, Written, constraints_of
from gatecap.decoding.spelling import Speller, sentence_case
from gatecap.options import MAX_WORDS, SHORT_WORDS, Options
from gatecap.records import (
    DOUBTFUL_WARNING,
    UNFAMILIAR_WARNING,
    Box,
    Caption,
    DetectedObject,
    Word,
    as_box,
)
from gatecap.text.labels import LabelTable
from gatecap.text.tokenizer import TOKENIZERS
from gatecap.text.vocabulary import SPECIAL_TOKENS, UNKNOWN, Vocabulary

# The planner's outputs beside `scores`, which has the probability that each of `words` is true.
OUTPUTS = ("words", "lifts", "boxes", "ngrams", "shares", "rarities", "length")

# For each detail, the length to aim at and the room around it, as shares of the text's own.
_LENGTHS = {"short": (0.6, 0.4), "normal": (1.0, 1.0), "full": (1.3, 0.8)}
_LISTED = 0.75  # a thing this likely is among the objects, though the caption lacks it
_DIGITS = 4


class _Planned(NamedTuple):
    true: float
    box: Box | None


class FieldDecoding:
    def __init__(self, manifest: Manifest) -> None:
        assert manifest.wording
        self._manifest, self._wording = manifest, manifest.wording
        self.labels = LabelTable(manifest.labels, TOKENIZERS[manifest.tokenizer])
        self._vocabulary = Vocabulary(manifest.vocabulary)
        self._joiners = manifest.vocabulary[: manifest.wording.joiners]
        spelling = manifest.spelling or sentence_case()
        self._speller = Speller(spelling, self.labels.tokenizer, manifest.vocabulary)

    def constrain(self, options: Options) -> Constraints:
        decoder, split = self._manifest.decoder, self.labels.tokenizer.split
        room = SHORT_WORDS if options.detail == "short" else decoder.max_words
        most = options.max_words or min(len(split(options.prefix)) + room, MAX_WORDS)
        banned = BannedPhrases(options.banned, self.labels)
        constraints = constraints_of(options, self._manifest, self._vocabulary, banned, most)
        rules: list[Rule] = [no_stutter_of_characters]
        if decoder.unique if options.unique is None else options.unique:
            rules.append(UniqueWords([*self._joiners, *self._wording.repeatable]))
        # The writer starts afresh after a heading or a brand, but not inside "a dog called Rex".
        opening = split(after_heading(options.prefix))
        tokens = self._vocabulary.encode(opening)
        while UNKNOWN in tokens and opening[0] not in self._joiners:
            del tokens[0]
        lead = tuple(Written(word, UNKNOWN, 0.0, 0.0) for word in constraints.prefix)
        return replace(constraints, rules=rules, lead=lead, forced=[(x, ()) for x in tokens])

    def start(self, seen: Perception, constraints: Constraints) -> tuple[Search, Finish]:
        plan, (length, spread) = seen.extras, _LENGTHS[constraints.detail]
        unread = len(constraints.lead) - len(constraints.forced)
        expected = Expected(
            plan["ngrams"].astype(np.int64),
            plan["shares"].astype(np.float32),
            plan["rarities"].astype(np.float32),
            unread + length * float(plan["length"][0]),
            spread * self._wording.length_spread,
        )
        joiners = np.arange(len(self._joiners)) + len(SPECIAL_TOKENS)
        words = plan["words"].astype(np.int64)
        condition = np.concatenate([words, plan["lifts"]], dtype=np.float32)
        state_size = self._manifest.decoder.state_size
        search = ConsensusSearch(constraints, condition, state_size, joiners, words, expected)
        return search, partial(self._record, seen, search)

    def blank(self, warnings: tuple[str, ...]) -> Caption:
        return Caption("", (), (), warnings, self._manifest.model_id, sentence="")

    def _record(
        self, seen: Perception, search: ConsensusSearch, written: Sequence[Written]
    ) -> Caption:
        columns = (x.tolist() for x in (seen.extras["words"], seen.scores, seen.extras["boxes"]))
        plan = {
            self._vocabulary.tokens[token]: _Planned(
                round(true, _DIGITS), as_box([round(edge, 3) for edge in edges])
            )
            for token, true, edges in zip(*columns, strict=True)
        }
        tokens, given = [x.word for x in written], len(search.constraints.prefix)
        words = []
        for at, (word, _, gate, log_prob) in enumerate(written):
            # The caller's words are taken as true.
            true = None if word in self._joiners else 1.0 if at < given else plan[word].true
            figures = round(gate, _DIGITS), round(math.exp(log_prob), _DIGITS)
            words.append(Word(word, *figures, False, true))
        objects = {
            label: x
            for word, x in plan.items()
            if x.true >= _LISTED and (label := self.labels.find([word])) is not None
        }
        for label, start, end in self.labels.mentions(tokens):
            own = [plan[x] for x in tokens[max(start, given) : end] if x in plan]
            true, box = min(own, key=lambda x: x.true, default=(1.0, None))
            words[start:end] = [
                replace(x, is_object=True, confidence=true, box=box) for x in words[start:end]
            ]
            if own:
                objects[label] = _Planned(true, box)
        confidence = fmean([x.confidence for x in words[given:] if x.confidence is not None] or [0])
        familiarity = seen.familiarity or 0.0
        warnings: tuple[str, ...] = ()
        if familiarity < self._manifest.familiarity_threshold:
            warnings = (UNFAMILIAR_WARNING,)
        elif confidence < self._wording.warn_below:
            warnings = (DOUBTFUL_WARNING,)
        found = (DetectedObject(self.labels.labels[at].name, *x) for at, x in objects.items())
        return Caption(
            self.labels.tokenizer.join(tokens),
            tuple(words),
            tuple(sorted(found, key=lambda x: -x.score)),
            warnings,
            self._manifest.model_id,
            round(familiarity, _DIGITS),
            round(confidence, _DIGITS),
            self._speller.spell(tokens, search.constraints.typed_prefix),
            truncated=search.is_truncated,
        )
