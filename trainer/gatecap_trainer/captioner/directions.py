"""Where each concept and look lies among the photos, by the text tower."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from itertools import pairwise

import torch
from torch import Tensor
from torch.nn import functional as F

from gatecap.decoding.phrases import MANY, PLURAL
from gatecap_trainer.captioner.concepts import Concepts, Parse, phrases_of
from gatecap_trainer.captioner.names import Name, takes_an
from gatecap_trainer.captioner.tables import as_bytes
from gatecap_trainer.tensor_files import Tensors

# Unit embeddings of texts.
Embed = Callable[[Sequence[str]], Tensor]
# A text with a word, and the same without it.
Contrast = tuple[str, str]

# What the planner asks of the whole picture.
PROBES: dict[str, list[Contrast]] = {
    "text": [
        ('a label with the word "hello"', "a label"),
        ("printed text", "an object"),
        ("a word in capital letters", "a photo"),
    ],
    "page": [
        (kind, "a photo")
        for kind in ("a screenshot", "a chart", "a page of text", "a logo", "a document")
    ],
    "artwork": [(kind, "a photo") for kind in ("a painting", "a drawing", "an illustration")],
    "product": [("a product on a white background", "a photo")],
    "people": [(f"a photo of {x}", "a photo") for x in ("a person", "a man", "a woman", "people")],
    "company": [
        ("a photo of two people", "a photo of one person"),
        ("a photo of a man and a woman", "a photo of a man"),
        ("a photo of a man and a woman", "a photo of a woman"),
    ],
    "outdoors": [("a photo taken outdoors", "a photo taken indoors")],
    "monochrome": [("a black and white photo", "a color photo")],
    "blurred": [("a blurry, out of focus photo", "a sharp photo")],
}
_COUNTED = ("dog", "apple", "car", "chair", "bird", "bottle", "man", "flower")
_COLOURED = ("shirt", "car", "bag", "bird", "cup", "shoe")
_OWNERS, _CROWD = 2, 10


def build_directions(concepts: Concepts, parses: Sequence[Parse], embed: Embed) -> Tensors:
    prompts = embed([name.prompt for name in concepts.names])
    centre = prompts.mean(dim=0)
    actions, looks = _contrasts(concepts, parses)
    vectors = torch.cat([prompts - centre, _differences(actions, embed)])
    units = F.normalize(vectors)
    nearest = [(part @ units.T).topk(min(_CROWD, len(units))).values for part in units.split(1024)]
    return {
        **as_bytes("directions", units),
        "lengths": vectors.norm(dim=1),  # a long one is specific
        "crowding": torch.cat(nearest).mean(dim=1),
        "look_directions": F.normalize(_differences(looks, embed)),
        "probes": F.normalize(_differences(PROBES.values(), embed)),
    }


def _differences(contrasts: Iterable[list[Contrast]], embed: Embed) -> Tensor:
    groups = list(contrasts)
    vectors = embed([text for group in groups for pair in group for text in pair])
    differences = (vectors[0::2] - vectors[1::2]).split(list(map(len, groups)))
    return torch.stack([x.mean(dim=0) for x in differences])


def _contrasts(concepts: Concepts, parses: Sequence[Parse]) -> tuple[list[list[Contrast]], ...]:
    """For each action and each look. A word is tried on the things that most often have it."""
    doers, owners = defaultdict[int, Counter[int]](Counter), defaultdict[int, Counter[int]](Counter)
    for phrases in map(phrases_of, parses):
        for first, second in pairwise(phrases):
            if concepts.is_thing(first.concept):
                doers[second.concept][first.concept] += 1
        for phrase in phrases:
            for own in phrase.looks:
                owners[own][phrase.concept] += 1

    def commonest(counts: Counter[int]) -> list[Name]:
        return [concepts.names[x] for x, _ in counts.most_common(_OWNERS) or [(0, 0)]]

    def named(texts: Sequence[str]) -> list[Name]:
        return [x for x in concepts.names if x.label.name in texts] or [concepts.names[0]]

    actions = [
        [(f"{_prompt(x)} {word}", _prompt(x)) for x in commonest(doers[at])]
        for at, word in enumerate(concepts.words, len(concepts.names))
    ]
    looks = []
    for at, look in enumerate(concepts.looks):
        if look.group == "number":
            amount = {PLURAL: "several", MANY: "many"}.get(at, look.text)
            pairs = [(f"a photo of {amount} {x.plural}", _prompt(x)) for x in named(_COUNTED)]
        else:
            is_plain_colour = look.group == "colour" and len(look.colours) < 2
            things = named(_COLOURED) if is_plain_colour else commonest(owners[at])
            pairs = [(_prompt(x, f"{look.text} "), _prompt(x)) for x in things]
        looks.append(pairs)
    return actions, looks


def _prompt(name: Name, look: str = "") -> str:
    text = look + name.label.name
    return f"a photo of {('an ' if takes_an(text) else 'a ') * name.is_countable}{text}"
