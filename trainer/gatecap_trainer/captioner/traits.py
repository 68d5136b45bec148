"""What the lists of names and looks say of each, as tensors."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from gatecap.decoding.phrases import NUMBERS
from gatecap.text.labels import lineage
from gatecap_trainer.captioner.concepts import Concepts
from gatecap_trainer.captioner.evidence import CLASSES
from gatecap_trainer.captioner.lexicon import BASIC_COLOURS
from gatecap_trainer.tensor_files import Tensors

_FLAGGED_GROUPS = ("colour", "material", "size", "age", "pattern")
_OPPOSITES = (("man", "woman"), ("boy", "girl"))
_GREYS = {"black", "white", "gray"}
_MEANING_SIZE, _DEPTH = 64, 4


def build_traits(concepts: Concepts) -> Tensors:
    places, kinds = torch.arange(len(concepts)), torch.tensor(concepts.kinds)
    ends, looks = torch.from_numpy(concepts.ends), concepts.looks
    classes = np.stack([concepts.under(*names) for names in CLASSES.values()], axis=1)
    roots = {root: -1 - at for at, root in enumerate(sorted(set(concepts.roots)))}
    groups = list(dict.fromkeys(look.group for look in looks))
    flags = [
        [at == number for number in range(NUMBERS)]
        + [look.group == group for group in _FLAGGED_GROUPS]
        + [len(look.colours) > 1, bool(look.colours) and look.text not in BASIC_COLOURS]
        + [bool(look.colours) and _GREYS.issuperset(look.colours)]
        for at, look in enumerate(looks)
    ]
    hues = [x.group == "colour" and not (x.colours and _GREYS.issuperset(x.colours)) for x in looks]
    opposites = places.clone()
    for pair in _OPPOSITES:
        if set(pair) <= set(concepts.texts):
            one, other = map(concepts.texts.index, pair)
            opposites[one], opposites[other] = other, one
    return {
        "opposites": opposites,
        "ends": ends,
        "broader": torch.where(kinds < 0, places, kinds),
        # Names with no kind are siblings if they have one heading.
        "kinds": torch.where(kinds < 0, torch.tensor([roots[x] for x in concepts.roots]), kinds),
        "breadth": (ends - places).float().log(),
        "classes": torch.from_numpy(classes).to(torch.uint8),
        "can_lead": torch.from_numpy(1 - concepts.under(*CLASSES["abstract"], "", "part")),
        # Decoding says "photo" when the pixels call for it.
        "is_photo": torch.tensor([text == "photo" for text in concepts.texts]).to(torch.uint8),
        "look_groups": F.one_hot(torch.tensor([groups.index(x.group) for x in looks])).float(),
        "look_colours": torch.tensor(
            [[c in x.colours for c in BASIC_COLOURS] for x in looks]
        ).float(),
        "look_flags": torch.tensor(flags).float(),
        "look_hues": torch.tensor(hues).float(),
    }


def writer_inputs(concepts: Concepts, directions: Tensor) -> tuple[Tensor, Tensor]:
    """What `Meanings` is made from: each concept's traits, and its lineage."""
    axes = torch.linalg.eigh(directions.T @ directions)[1][:, -_MEANING_SIZE:]
    meanings = F.normalize(directions @ axes) * _MEANING_SIZE**0.5 / 2
    roots = sorted(set(concepts.roots))
    grammar = [[x.is_countable, not x.plural, x.plural == x.label.name] for x in concepts.names]
    grammar += [[False] * 3] * len(concepts.words)
    flags = [
        [*own, *(x == root for x in roots)]
        for own, root in zip(grammar, concepts.roots, strict=True)
    ]
    lineages = torch.zeros(len(concepts) + 1, _DEPTH, dtype=torch.int64)
    for concept in range(len(concepts)):
        line = list(lineage(concept, concepts.kinds))[:_DEPTH]
        lineages[concept + 1, : len(line)] = torch.tensor(line) + 1
    return F.pad(torch.cat([meanings, 4 * torch.tensor(flags)], dim=1), (0, 0, 1, 0)), lineages
