"""An adapted model: the newest field that a photo fits captions it, or else the first model.

The decoder step holds every writer. The condition begins with the number of the one to use.
"""

from dataclasses import replace

import numpy as np

from gatecap.backend import Perception
from gatecap.bundle.adapted import field_output
from gatecap.bundle.manifest import Manifest
from gatecap.decoding.field import FieldDecoding
from gatecap.decoding.naming import NamedDecoding
from gatecap.decoding.search import Constraints, Finish, Search
from gatecap.options import Options
from gatecap.records import Caption

_FAMILIAR = 0.15  # a field warns of a less familiar photo


class RoutedDecoding:
    def __init__(self, manifest: Manifest) -> None:
        self._manifest = manifest
        self._first = FieldDecoding(manifest) if manifest.wording else NamedDecoding(manifest)
        self._fields = [
            FieldDecoding(
                replace(
                    manifest,
                    decoder=replace(
                        manifest.decoder, max_words=x.max_words, beam_width=x.beam_width
                    ),
                    tokenizer=x.tokenizer,
                    vocabulary=x.vocabulary,
                    labels=x.labels,
                    spelling=x.spelling,
                    wording=x.wording,
                    familiarity_threshold=max(x.least_familiarity, _FAMILIAR),
                )
            )
            for x in manifest.fields
        ]
        plans = (manifest.lexicon, manifest.wording, *(x.wording for x in manifest.fields))
        self._width = 2 * max(x.slots for x in plans if x)

    def constrain(self, options: Options) -> Constraints:
        in_fields = [x.constrain(options) for x in self._fields]
        return replace(self._first.constrain(options), in_fields=in_fields)

    def start(self, seen: Perception, constraints: Constraints) -> tuple[Search, Finish]:
        if number := self._route(seen):
            prefix = field_output(number, "")
            own = {
                x.removeprefix(prefix): y for x, y in seen.extras.items() if x.startswith(prefix)
            }
            seen = Perception(seen.condition, own["scores"], float(own["familiarity"][0]), own)
            search, finish = self._fields[number - 1].start(seen, constraints.in_fields[number - 1])
        else:
            search, finish = self._first.start(seen, constraints)
        if self._fields:
            search.condition = np.pad(search.condition, (1, self._width - len(search.condition)))
            search.condition[0] = number
        return search, finish

    def blank(self, warnings: tuple[str, ...]) -> Caption:
        return self._first.blank(warnings)

    def _route(self, seen: Perception) -> int:
        """A field's number, or 0 for the first model."""
        shown = self._first.shown(seen) if isinstance(self._first, NamedDecoding) else None
        name = None if shown is None else self._manifest.names[shown].label.name
        for number in range(len(self._fields), 0, -1):
            least = self._manifest.fields[number - 1].least_familiarity
            labels = self._fields[number - 1].labels
            can_name = name is None or labels.find(labels.tokenizer.split(name)) is not None
            is_familiar = seen.extras[field_output(number, "familiarity")][0] >= least
            if not least or (is_familiar and can_name):
                return number
        return 0
