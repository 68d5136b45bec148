"""From what a backend perceives to a caption record. Shared by library, gateway and trainer."""

import math
from dataclasses import dataclass, replace

import numpy as np

from gatecap.arrays import Pixels
from gatecap.backend import Backend, Perception
from gatecap.bundle.manifest import Manifest
from gatecap.decoding.rules import BannedPhrases, Rule, UniqueObjects, UnseenObjects, no_stutter
from gatecap.decoding.search import Plan, Search
from gatecap.errors import OptionError
from gatecap.images import is_blank
from gatecap.options import Options
from gatecap.records import Caption, DetectedObject, Word
from gatecap.text.labels import LabelTable
from gatecap.text.tokenizer import TOKENIZERS
from gatecap.text.vocabulary import Vocabulary

MAX_OBJECTS = 10
BLANK_WARNING = "the image is one flat colour, so there is nothing to describe"
UNFAMILIAR_WARNING = "the photo is unlike the training text, so the caption is a guess"
_DIGITS = 4


@dataclass(frozen=True)
class Draft:
    """A photo that has been seen, and whose `search` has yet to be decoded."""

    search: Search
    perception: Perception


class Pipeline:
    """`plan`, `begin`, then `decoding.decode` or `decoding.advance`, then `finish`."""

    def __init__(self, manifest: Manifest) -> None:
        self.manifest = manifest
        self.vocabulary = Vocabulary(manifest.vocabulary)
        self.tokenizer = TOKENIZERS[manifest.tokenizer]
        self.labels = LabelTable(manifest.labels, self.tokenizer)

    def plan(self, options: Options | None = None) -> Plan:
        """Resolve options against this model, raising OptionError before any costly work."""
        options, defaults = options or Options(), self.manifest.decoder
        banned = BannedPhrases(options.banned, self.labels)
        rules: list[Rule] = [no_stutter]
        if defaults.unique if options.unique is None else options.unique:
            rules.append(UniqueObjects(self.labels))

        max_words = options.max_words or defaults.max_words
        prefix = self.tokenizer.split(options.prefix)
        if len(prefix) > max_words:
            raise OptionError(f"the prefix has {len(prefix)} words, but max_words is {max_words}")
        for position, word in enumerate(prefix):
            if word not in self.vocabulary:
                raise OptionError(f'the prefix has "{word}", which this model does not know')
            if word in banned(prefix[:position]):
                raise OptionError(f'the prefix has "{word}", which is also banned')
        beam_width = options.beam_width or defaults.beam_width
        vetoes = [banned] if banned.phrases else []
        return Plan(self.vocabulary, rules, vetoes, prefix, max_words, beam_width)

    def begin(self, pixels: Pixels, plan: Plan, backend: Backend) -> Draft | Caption:
        """Run the encoder. A blank picture needs no decoding, and gets its caption at once."""
        if is_blank(pixels):
            return Caption("", (), (), (BLANK_WARNING,), self.manifest.model_id)
        return self.draft(backend.perceive(pixels), plan)

    def draft(self, perception: Perception, plan: Plan) -> Draft:
        unseen = perception.scores < self.manifest.veto_threshold
        if unseen.any():
            plan = replace(plan, vetoes=[*plan.vetoes, UnseenObjects(unseen, self.labels)])
        search = Search(plan, perception.condition, self.manifest.decoder.state_size)
        return Draft(search, perception)

    def finish(self, draft: Draft) -> Caption:
        best, (_, scores, familiarity) = draft.search.best, draft.perception
        flags = self.labels.object_flags(best.words)
        gated = self.manifest.decoder.gated
        words = tuple(
            Word(word, round(gate, _DIGITS) if gated else None, round(math.exp(log), _DIGITS), flag)
            for word, gate, log, flag in zip(
                best.words, best.gates, best.log_probs, flags, strict=True
            )
        )
        objects = tuple(
            DetectedObject(self.labels.labels[index].name, round(score, _DIGITS))
            for index in np.argsort(-scores, kind="stable")[:MAX_OBJECTS]
            if (score := float(scores[index])) >= self.manifest.detection_threshold
        )
        warnings: tuple[str, ...] = ()
        if familiarity is not None:
            familiarity = round(familiarity, _DIGITS)
            if familiarity < self.manifest.familiarity_threshold:
                warnings = (UNFAMILIAR_WARNING,)
        text = self.tokenizer.join(best.words)
        return Caption(text, words, objects, warnings, self.manifest.model_id, familiarity)
