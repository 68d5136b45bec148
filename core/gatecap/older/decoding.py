"""Decoding with rules: the decoder writes any word, and rules keep it from repeats and bans."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from gatecap.backend import Perception
from gatecap.bundle.manifest import Manifest
from gatecap.bundle.sections import Field
from gatecap.decoding.rules import (
    BannedPhrases,
    Rule,
    UniqueObjects,
    UniqueWords,
    UnseenObjects,
    no_stutter,
    no_stutter_of_characters,
)
from gatecap.decoding.search import Constraints, Finish, Search, Written, constraints_of
from gatecap.older.field import field_labels, field_manifest, route
from gatecap.older.recording import Recorder
from gatecap.older.slot import Slot
from gatecap.options import SHORT_WORDS, Options
from gatecap.records import Caption
from gatecap.text.labels import LabelTable
from gatecap.text.tokenizer import SCRIPT_TOKENIZER, TOKENIZERS
from gatecap.text.vocabulary import END, Vocabulary


class RuledDecoding:
    def __init__(self, manifest: Manifest, field: Field | None = None) -> None:
        """With one of the manifest's own fields, it is for that field's photos only."""
        labels = field_labels(field, len(manifest.labels)) if field else manifest.labels
        self._manifest = manifest = field_manifest(manifest, field) if field else manifest
        self._vocabulary = Vocabulary(manifest.vocabulary)
        self.labels = LabelTable(labels, TOKENIZERS[manifest.tokenizer])
        self.recorder = Recorder(manifest, self.labels)
        self._slot = None
        if manifest.grammar and manifest.verification:
            self._slot = Slot(self.labels, manifest.verification.kinds, manifest.grammar)
        self._fields = [RuledDecoding(manifest, x) for x in manifest.own_fields]
        self._unique: list[Rule] = [UniqueObjects(self.labels)]
        if field:
            self._unique.append(UniqueWords(field.repeatable))

    def constrain(self, options: Options) -> Constraints:
        defaults, tokenizer = self._manifest.decoder, self.labels.tokenizer
        rules: list[Rule] = [
            no_stutter_of_characters if tokenizer is SCRIPT_TOKENIZER else no_stutter
        ]
        if defaults.unique if options.unique is None else options.unique:
            rules += self._unique
        if self.recorder.phrasing:
            rules.append(self.recorder.phrasing)
        most = options.max_words or defaults.max_words
        if options.detail == "short":
            most = min(most, len(tokenizer.split(options.prefix)) + SHORT_WORDS)
        banned = BannedPhrases(options.banned, self.labels)
        plain = constraints_of(options, self._manifest, self._vocabulary, banned, most)
        tokens = self._vocabulary.encode(plain.prefix)
        return replace(
            plain,
            rules=rules,
            forced=[(token, (word,)) for token, word in zip(tokens, plain.prefix, strict=True)],
            overrun=max(defaults.max_words - most, 0) if self.recorder.phrasing else 0,
            in_fields=[field.constrain(options) for field in self._fields],
        )

    def start(self, seen: Perception, constraints: Constraints) -> tuple[Search, Finish]:
        if self._fields:
            number, seen = route(seen, self._manifest)
            if number:
                return self._fields[number - 1].start(seen, constraints.in_fields[number - 1])
        unseen = seen.scores < self._manifest.veto_threshold
        if unseen.any():
            constraints = replace(
                constraints, vetoes=[*constraints.vetoes, UnseenObjects(unseen, self.labels)]
            )
        if self.recorder.verifier:
            constraints = replace(constraints, bias=self.recorder.verifier.bias(seen))
        if self._slot:
            constraints = self._slot.fill(constraints, int(seen.extras["subject"][0]))
        search = Search(constraints, seen.condition, self._manifest.decoder.state_size)
        return search, partial(self._record, seen, search)

    def blank(self, warnings: tuple[str, ...]) -> Caption:
        return self.recorder.blank(warnings)

    def _record(self, seen: Perception, search: Search, written: Sequence[Written]) -> Caption:
        constraints = search.constraints
        kept = self.recorder.edit(written, seen, constraints)
        is_cut = search.best.token != END and len(kept) >= constraints.max_words
        if constraints.overrun:
            roomy = replace(constraints, max_words=constraints.max_words + constraints.overrun)
            is_cut = len(kept) < len(self.recorder.edit(written, seen, roomy))
        return replace(self.recorder.record(kept, seen, constraints), truncated=is_cut)
