"""From what a backend perceives to a caption record. Shared by library, gateway and trainer."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from gatecap.arrays import Pixels
from gatecap.backend import Backend, Perception, Stepper
from gatecap.bundle.manifest import Manifest
from gatecap.bundle.sections import Field
from gatecap.decoding.field import field_labels, field_manifest, route
from gatecap.decoding.recording import Recorder
from gatecap.decoding.rules import (
    BannedPhrases,
    Rule,
    UniqueObjects,
    UniqueWords,
    UnseenObjects,
    no_stutter,
    no_stutter_of_characters,
)
from gatecap.decoding.search import Plan, Search, advance
from gatecap.decoding.slot import Slot
from gatecap.errors import OptionError
from gatecap.images import Decoded, is_blank
from gatecap.options import Options
from gatecap.records import Caption
from gatecap.text.labels import LabelTable
from gatecap.text.tokenizer import SCRIPT_TOKENIZER, TOKENIZERS
from gatecap.text.vocabulary import END, Vocabulary

BLANK_WARNING = "the image is one flat colour, so there is nothing to describe"


@dataclass
class Draft:
    """A photo that has been perceived. `Pipeline.advance` decodes it, and sets `caption`."""

    search: Search
    perception: Perception
    recorder: Recorder
    warnings: tuple[str, ...] = ()  # about the photo's file
    caption: Caption | None = None


class Pipeline:
    """`plan`, `begin`, then `complete`.

    A step before decoding belongs in `draft`, and one after it in `Recorder`. Every caller passes
    through both, even one that brings its own perceptions or calls `advance` word by word.
    """

    def __init__(self, manifest: Manifest, field: Field | None = None) -> None:
        """With one of the manifest's own fields, it is for that field's photos only."""
        labels = field_labels(field, len(manifest.labels)) if field else manifest.labels
        self.manifest = manifest = field_manifest(manifest, field) if field else manifest
        self.vocabulary = Vocabulary(manifest.vocabulary)
        self.tokenizer = TOKENIZERS[manifest.tokenizer]
        self.labels = LabelTable(labels, self.tokenizer)
        self.recorder = Recorder(manifest, self.labels)
        self._slot = None
        if manifest.grammar and manifest.verification:
            self._slot = Slot(self.labels, manifest.verification.kinds, manifest.grammar)
        self._fields = [Pipeline(manifest, x) for x in manifest.own_fields]
        self._unique: list[Rule] = [UniqueObjects(self.labels)]
        if field:
            self._unique.append(UniqueWords(field.repeatable))

    def plan(self, options: Options | None = None) -> Plan:
        """Resolve options against this model, raising OptionError before any costly work."""
        options, defaults = options or Options(), self.manifest.decoder
        banned = BannedPhrases(options.banned, self.labels)
        has_characters = self.tokenizer is SCRIPT_TOKENIZER
        rules: list[Rule] = [no_stutter_of_characters if has_characters else no_stutter]
        if defaults.unique if options.unique is None else options.unique:
            rules += self._unique
        if self.recorder.phrasing:
            rules.append(self.recorder.phrasing)

        max_words = options.max_words or defaults.max_words
        prefix = self.tokenizer.split(options.prefix)
        if len(prefix) > max_words:
            unit = "words or characters" if has_characters else "words"
            raise OptionError(f"the prefix has {len(prefix)} {unit}, but max_words is {max_words}")
        for position, word in enumerate(prefix):
            if word in banned(prefix[:position]):
                raise OptionError(f'the prefix has "{word}", which is also banned')
        beam_width = options.beam_width or defaults.beam_width
        vetoes = [banned] if banned.phrases else []
        overrun = max(defaults.max_words - max_words, 0) if self.recorder.phrasing else 0
        plan = Plan(
            self.vocabulary, rules, vetoes, prefix, max_words, beam_width, overrun, options.prefix
        )
        return replace(plan, in_fields=[field.plan(options) for field in self._fields])

    def begin(
        self, images: Sequence[Decoded | Pixels], plan: Plan | Sequence[Plan], backend: Backend
    ) -> list[Draft | Caption]:
        """Perceive the photos, under one plan or one each. A blank one is captioned at once."""
        plans = [plan] * len(images) if isinstance(plan, Plan) else plan
        photos = [image if isinstance(image, Decoded) else Decoded(image) for image in images]
        begun: list[Draft | Caption] = [
            self.recorder.blank((BLANK_WARNING, *photo.warnings)) for photo in photos
        ]
        if rows := [row for row, photo in enumerate(photos) if not is_blank(photo.pixels)]:
            perceptions = backend.perceive(np.stack([photos[row].pixels for row in rows]))
            for row, perception in zip(rows, perceptions, strict=True):
                draft = self.draft(perception, plans[row])
                begun[row] = replace(draft, warnings=photos[row].warnings)
        return begun

    def draft(self, perception: Perception, plan: Plan) -> Draft:
        if self._fields:
            number, perception = route(perception, self.manifest)
            if number:
                return self._fields[number - 1].draft(perception, plan.in_fields[number - 1])
        unseen = perception.scores < self.manifest.veto_threshold
        if unseen.any():
            plan = replace(plan, vetoes=[*plan.vetoes, UnseenObjects(unseen, self.labels)])
        if self.recorder.verifier:
            plan = replace(plan, bias=self.recorder.verifier.bias(perception))
        if self._slot:
            plan = self._slot.fill(plan, int(perception.extras["subject"][0]))
        search = Search(plan, perception.condition, self.manifest.decoder.state_size)
        return Draft(search, perception, self.recorder)

    def complete(self, begun: Sequence[Draft | Caption], decoder: Stepper) -> list[Caption]:
        """Decode these photos together, to the end."""
        while drafts := [x for x in begun if isinstance(x, Draft) and x.caption is None]:
            self.advance(drafts, decoder)
        captions = (x.caption if isinstance(x, Draft) else x for x in begun)
        return [caption for caption in captions if caption]

    def advance(self, drafts: Sequence[Draft], decoder: Stepper) -> None:
        """Write one more word of each, in one call to the decoder."""
        advance([draft.search for draft in drafts], decoder)
        for draft in drafts:
            if draft.search.done:
                seen, plan = draft.perception, draft.search.plan
                written = draft.recorder.edit(draft.search.best.written, seen, plan)
                caption = draft.recorder.record(written, seen, plan)
                cut = draft.search.best.token != END and len(written) >= plan.max_words
                if plan.overrun:
                    roomy = replace(plan, max_words=plan.max_words + plan.overrun)
                    uncut = draft.recorder.edit(draft.search.best.written, seen, roomy)
                    cut = len(written) < len(uncut)
                warnings = draft.warnings + caption.warnings
                draft.caption = replace(caption, warnings=warnings, truncated=cut)
