"""The manifest's lexicon for a model's concepts."""

import numpy as np

from gatecap.bundle.lexicon import Level, Lexicon
from gatecap.decoding.phrases import Class
from gatecap_trainer.captioner.concepts import Concepts
from gatecap_trainer.captioner.evidence import CLASSES
from gatecap_trainer.captioner.lexicon import builtin_link_kinds
from gatecap_trainer.captioner.names import takes_an
from gatecap_trainer.captioner.planner import TONE_LOOKS

SLOTS = 12
_CLASSES = {
    Class.NEEDS_LOOK: (
        "background",
        "surface",
        "area",
        "day",
        "sky",
        "body part",
        "part",
        "ceiling",
    ),
    Class.GREGARIOUS: ("person", "animal"),
    Class.COLLECTIVE: ("crowd", "team", "family", "couple", "band", "orchestra", "choir"),
    Class.GENDERED: ("man", "woman", "boy", "girl"),
    Class.GROUND: ("ground", "floor", "surface", "dirt", "sand", "grass", "lawn", "field", "beach"),
    Class.WATER: ("lake", "river", "pond"),
    Class.FOOD: ("food", "drink"),
    Class.VEHICLE: ("vehicle",),
}
_PHOTOS = (
    "photo",
    "close up",
    "old photo",
    "sepia photo",
    "aerial view",
    "portrait",
    "selfie",
    "silhouette",
    "satellite image",
    "micrograph",
    "thermal image",
)
_TELLING_PARTS = (
    "beard",
    "mustache",
    "tattoo",
    "skull",
    "skeleton",
    "ponytail",
    "braid",
    "horns",
    "antlers",
    "tusks",
    "collar",
    "toppings",
    "night sky",
    "inscription",
)
_RIVALS = {"young": "size", "dark": "colour"}  # not "little young" or "dark black"
_PLAIN_PARTS = ("clothing", "outfit", "roof", "lid", "tire", "wheel", "handle", "screen")
_SPELT_OUT = ("led", "mp3", "mri", "suv")


def english_lexicon(
    concepts: Concepts, levels: dict[str, Level], link_weights: dict[str, float]
) -> Lexicon:
    names, looks = concepts.names, [look.text for look in concepts.looks]
    flags = {kind: concepts.under(*CLASSES[kind]) for kind in Class if kind in CLASSES}
    flags |= {kind: concepts.under(*names) for kind, names in _CLASSES.items()}
    flags[Class.PICTURE] &= 1 - concepts.under("text", "handwriting", "signature", "barcode")
    flags[Class.ARTWORK] = flags[Class.PICTURE] & 1 - concepts.under(*_PHOTOS)
    flags[Class.NEEDS_LOOK] &= 1 - concepts.under(*_TELLING_PARTS)
    flags[Class.NEEDS_LOOK] |= np.isin(concepts.texts, _PLAIN_PARTS)
    flags[Class.WATER] |= np.isin(concepts.texts, ("water", "ocean"))
    classes = {kind.value: tuple(np.flatnonzero(x).tolist()) for kind, x in flags.items()}
    lying = concepts.texts.index("lying")  # it needs no object, but does need a place
    classes[Class.UNFINISHED.value] = tuple(sorted({*concepts.need_objects, lying}))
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
        look_groups=tuple(_RIVALS.get(look.text, look.group) for look in concepts.looks),
        classes=classes,
        photo=concepts.texts.index("photo"),
        tones=tuple(map(looks.index, TONE_LOOKS)),
        article="a",
        determiners=("a", "the", "and"),
        article_forms={"an": tuple(sorted(after_an))},
        link_kinds=builtin_link_kinds(),
        link_weights=link_weights,
    )
