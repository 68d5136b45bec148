"""From what a backend perceives to a caption record. Shared by library, gateway and trainer."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from gatecap.arrays import Pixels
from gatecap.backend import Backend, Perception, Stepper
from gatecap.bundle.manifest import Manifest
from gatecap.decoding.routing import RoutedDecoding
from gatecap.decoding.search import Constraints, Finish, Search, advance
from gatecap.decoding.writing import PlannedDecoding
from gatecap.images import Decoded, is_blank
from gatecap.older.decoding import RuledDecoding
from gatecap.options import Options
from gatecap.records import Caption

BLANK_WARNING = "the image is one flat colour, so there is nothing to describe"


@dataclass
class Draft:
    """A photo that has been perceived. `Pipeline.advance` decodes it, and sets `caption`."""

    search: Search
    finish: Finish
    perception: Perception
    warnings: tuple[str, ...] = ()  # about the photo's file
    caption: Caption | None = None


class Pipeline:
    """`constrain`, `begin`, then `complete`.

    A caller may also bring its own perceptions to `draft`, and call `advance` word by word.
    """

    def __init__(self, manifest: Manifest) -> None:
        self.manifest = manifest
        self.decoding: RuledDecoding | RoutedDecoding | PlannedDecoding
        if manifest.names or manifest.fields or manifest.wording:
            self.decoding = RoutedDecoding(manifest)
        elif manifest.lexicon:
            self.decoding = PlannedDecoding(manifest, manifest.lexicon)
        else:
            self.decoding = RuledDecoding(manifest)

    def constrain(self, options: Options | None = None) -> Constraints:
        """Resolve options against this model, raising OptionError before any costly work."""
        return self.decoding.constrain(options or Options())

    def begin(
        self,
        images: Sequence[Decoded | Pixels],
        constraints: Constraints | Sequence[Constraints],
        backend: Backend,
    ) -> list[Draft | Caption]:
        """Perceive the photos, with shared constraints or their own. Blank ones end here."""
        each = [constraints] * len(images) if isinstance(constraints, Constraints) else constraints
        photos = [image if isinstance(image, Decoded) else Decoded(image) for image in images]
        begun: list[Draft | Caption] = [
            self.decoding.blank((BLANK_WARNING, *photo.warnings)) for photo in photos
        ]
        if rows := [row for row, photo in enumerate(photos) if not is_blank(photo.pixels)]:
            perceptions = backend.perceive(np.stack([photos[row].pixels for row in rows]))
            for row, perception in zip(rows, perceptions, strict=True):
                draft = self.draft(perception, each[row])
                begun[row] = replace(draft, warnings=photos[row].warnings)
        return begun

    def draft(self, perception: Perception, constraints: Constraints) -> Draft:
        return Draft(*self.decoding.start(perception, constraints), perception)

    def complete(self, begun: Sequence[Draft | Caption], decoder: Stepper) -> list[Caption]:
        """Decode these photos together, to the end."""
        while drafts := [x for x in begun if isinstance(x, Draft) and x.caption is None]:
            self.advance(drafts, decoder)
        captions = (x.caption if isinstance(x, Draft) else x for x in begun)
        return [caption for caption in captions if caption]

    def advance(self, drafts: Sequence[Draft], decoder: Stepper) -> None:
        """Take one more step of each, in one call to the decoder."""
        advance([draft.search for draft in drafts], decoder)
        for draft in drafts:
            if not draft.search.done:
                continue
            result = draft.finish(draft.search.best.written)
            if isinstance(result, Caption):
                draft.caption = replace(result, warnings=draft.warnings + result.warnings)
            else:
                draft.search, draft.finish = self.decoding.start(draft.perception, result)
