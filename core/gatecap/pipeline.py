"""From what a backend perceives to a caption record. Shared by library, gateway and trainer."""

import math
from dataclasses import dataclass

import numpy as np

from gatecap.arrays import Floats, Pixels
from gatecap.backend import Backend, Perception
from gatecap.decoding import Plan, Search
from gatecap.errors import OptionError
from gatecap.images import is_blank
from gatecap.labels import LabelTable
from gatecap.manifest import Manifest
from gatecap.options import Options
from gatecap.records import Caption, DetectedObject, Word
from gatecap.rules import BannedPhrases, Rule, UniqueObjects, no_stutter
from gatecap.vocabulary import Vocabulary, split_words

MOST_OBJECTS = 10
BLANK_WARNING = "the image is one flat colour, so there is nothing to describe"
_DIGITS = 4


@dataclass(frozen=True)
class Draft:
    """A photo that has been seen, and whose `search` has yet to be decoded."""

    search: Search
    scores: Floats


class Pipeline:
    """`plan`, `begin`, then `decoding.decode` or `decoding.advance`, then `finish`."""

    def __init__(self, manifest: Manifest) -> None:
        self.manifest = manifest
        self.vocabulary = Vocabulary(manifest.vocabulary)
        self.labels = LabelTable(manifest.labels)

    def plan(self, options: Options | None = None) -> Plan:
        """Resolve options against this model, raising OptionError before any costly work."""
        options, defaults = options or Options(), self.manifest.decoder
        banned = BannedPhrases(options.banned, self.labels)
        rules: list[Rule] = [no_stutter, banned]
        if defaults.unique if options.unique is None else options.unique:
            rules.append(UniqueObjects(self.labels))

        max_words = options.max_words or defaults.max_words
        prefix = split_words(options.prefix)
        if len(prefix) > max_words:
            raise OptionError(f"the prefix has {len(prefix)} words, but max_words is {max_words}")
        for position, word in enumerate(prefix):
            if word not in self.vocabulary:
                raise OptionError(f'the prefix has "{word}", which this model does not know')
            if word in banned(prefix[:position]):
                raise OptionError(f'the prefix has "{word}", which is also banned')
        beam_width = options.beam_width or defaults.beam_width
        return Plan(self.vocabulary, rules, prefix, max_words, beam_width)

    def begin(self, pixels: Pixels, plan: Plan, backend: Backend) -> Draft | Caption:
        """Run the encoder. A blank picture needs no decoding, and gets its caption at once."""
        if is_blank(pixels):
            return Caption("", (), (), (BLANK_WARNING,), self.manifest.model_id)
        return self.draft(backend.perceive(pixels), plan)

    def draft(self, perception: Perception, plan: Plan) -> Draft:
        search = Search(plan, perception.condition, self.manifest.decoder.state_size)
        return Draft(search, perception.scores)

    def finish(self, draft: Draft) -> Caption:
        best = draft.search.best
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
            for index in np.argsort(-draft.scores, kind="stable")[:MOST_OBJECTS]
            if (score := float(draft.scores[index])) >= self.manifest.detection_threshold
        )
        return Caption(" ".join(best.words), words, objects, (), self.manifest.model_id)
