"""The manifest's lexicon for a model's concepts."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from gatecap.bundle.lexicon import Level, Lexicon
from gatecap.decoding.plan import NUMBERS, Class
from gatecap_trainer.captioner.concepts import Concepts, Parse, phrases_of
from gatecap_trainer.captioner.evidence import CLASSES
from gatecap_trainer.captioner.names import takes_an
from gatecap_trainer.captioner.planner import TONE_LOOKS

SLOTS = 12
# A thing that the text gives a look this often, in enough sightings, is not written without one.
_MOSTLY, _ENOUGH = 0.7, 100
_SPELT_OUT = ("led", "mp3", "mri", "suv")


def english_lexicon(
    concepts: Concepts, parses: Sequence[Parse], levels: dict[str, Level], warn_below: float
) -> Lexicon:
    names, looks = concepts.names, [look.text for look in concepts.looks]
    classes = {
        kind.value: tuple(np.flatnonzero(concepts.under(*CLASSES[kind])).tolist())
        for kind in Class
        if kind in CLASSES
    }
    forms = [*concepts.texts, *looks]
    after_an = {*filter(takes_an, (text.split()[0] for text in forms)), *_SPELT_OUT}
    return Lexicon(
        slots=SLOTS,
        words=tuple(concepts.words),
        levels=levels,
        kinds=tuple(concepts.kinds[: len(names)]),
        plurals=tuple(name.plural for name in names),
        uncounted=tuple(at for at, name in enumerate(names) if not name.is_countable),
        looks=tuple(looks),
        look_groups=tuple(look.group for look in concepts.looks),
        classes=classes | {Class.NEEDS_LOOK.value: _needing_looks(concepts, parses)},
        photo=concepts.texts.index("photo"),
        tones=tuple(map(looks.index, TONE_LOOKS)),
        article="a",
        article_forms={"an": tuple(sorted(after_an))},
        warn_below=warn_below,
    )


def _needing_looks(concepts: Concepts, parses: Sequence[Parse]) -> tuple[int, ...]:
    seen, with_look = Counter[int](), Counter[int]()
    for phrase in (x for parse in parses for x in phrases_of(parse)):
        seen[phrase.concept] += 1
        with_look[phrase.concept] += max(phrase.looks, default=0) >= NUMBERS
    is_vague = concepts.under("setting", "sky", "hair", "part", "body part")
    return tuple(
        x for x in sorted(seen) if is_vague[x] and with_look[x] > max(_MOSTLY * seen[x], _ENOUGH)
    )
