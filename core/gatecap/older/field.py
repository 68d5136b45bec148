"""An adapted model has a decoder for each text that it learnt, beside the one it started with.

The decoder step holds them all. The condition's last component says which to use: 0 for the first
model's, and then each field's number.
"""

from dataclasses import replace

import numpy as np

from gatecap.backend import Perception
from gatecap.bundle.manifest import Manifest
from gatecap.bundle.sections import Field
from gatecap.text.labels import Label


def field_outputs(number: int) -> tuple[str, ...]:
    """The outputs of that field's graph. Each stands in for the model's of the same last name."""
    return tuple(f"field_{number}_{name}" for name in ("condition", "familiarity", "evidence"))


def field_manifest(manifest: Manifest, field: Field) -> Manifest:
    """The model as it is for the field's photos: with no English grammar, and so no slot."""
    kinds = manifest.verification.kinds if manifest.verification else ()
    return replace(
        manifest,
        decoder=replace(manifest.decoder, max_words=field.max_words),
        tokenizer=field.tokenizer,
        vocabulary=field.vocabulary,
        verification=replace(field.verification, kinds=kinds),
        grammar=None,
        spelling=field.spelling,
        own_fields=(),
    )


def field_labels(field: Field, count: int) -> list[Label]:
    """The model's labels with the phrases of the field's text, in which a German "Rock" is worn."""
    return [Label("", field.object_words.get(label, ())) for label in range(count)]


def route(seen: Perception, manifest: Manifest) -> tuple[int, Perception]:
    """The number of the newest field that the photo fits, or 0, and the photo as that sees it."""
    subject = int(seen.extras["subject"][0])
    for number, field in reversed(list(enumerate(manifest.own_fields, 1))):
        own, familiarity, evidence = (seen.extras[name] for name in field_outputs(number))
        # Only the slot can write a name that the field's text lacks.
        needs_slot = subject in manifest.own_names and subject not in field.object_words
        is_familiar = familiarity[0] >= field.least_familiarity
        if not field.least_familiarity or (is_familiar and not needs_slot):
            condition = np.zeros(len(seen.condition) + 1, np.float32)
            condition[: len(own)], condition[-1] = own, number
            extras = {**seen.extras, "evidence": evidence}
            return number, Perception(condition, seen.scores, float(familiarity[0]), extras)
    return 0, seen._replace(condition=np.pad(seen.condition, (0, 1)))
