"""The user's own names: where each lies among the photos, and how English writes it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from gatecap.bundle.adapted import OwnName
from gatecap.bundle.manifest import Manifest
from gatecap.text.labels import Label, LabelTable
from gatecap.text.vocabulary import split_words
from gatecap_trainer.adapting.base import Base
from gatecap_trainer.captioner.field.building import embed, prompt_mean
from gatecap_trainer.captioner.names import Name, takes_an
from gatecap_trainer.captioner.regions import cell_boxes
from gatecap_trainer.captioner.tables import Tables
from gatecap_trainer.english import regular_plural
from gatecap_trainer.models.text_encoder import TextEncoder
from gatecap_trainer.tensor_files import Tensors

# From centred cosines to a choice between the user's names and the model's, and what theirs gain.
_CONTEST, _ADVANTAGE = 40.0, 4.5
# From plain cosines to a choice among the user's names.
_SHARPNESS = 150.0
# Photos are far nearer to each other than to any text, and much of that is their style.
_EXAMPLE_SCALE, _EXAMPLE_DIMENSIONS = 0.7, 256
_KIND_ABOVE = 0.5  # a name this near to a label is a kind of it
_BOX_SHARPNESS, _BOX_REACH = 6.0, 1.7


class _Row(NamedTuple):
    """One name, as `NamesGraph` holds it."""

    units: Tensor  # among the centred photos
    # With these, a centred cosine becomes a plain one, which tells like things apart better.
    sizes: Tensor
    offsets: Tensor


class NamesGraph(nn.Module):
    """From the encoder's outputs to `gatecap.bundle.adapted.NAME_OUTPUTS`."""

    def __init__(self, space: Tensors, names: Tensors) -> None:
        super().__init__()
        self.tables = Tables({name: x.clone() for name, x in (space | names).items()})

    def forward(self, features: Tensor, regions: Tensor) -> tuple[Tensor, ...]:
        tables, photo = self.tables, F.normalize(features, dim=1)
        centred = F.normalize(photo - tables["photo_mean"], dim=1)
        own = (_CONTEST * centred @ tables["units"].T).logsumexp(dim=1, keepdim=True)
        rivals = (_CONTEST * tables.dot("directions", centred)).logsumexp(dim=1, keepdim=True)
        cosines = photo @ tables["units"].T * tables["sizes"] + tables["offsets"]
        best = (_SHARPNESS * cosines).softmax(dim=1).topk(1, dim=1)
        maps = F.normalize(regions, dim=2) @ tables["units"][best.indices].transpose(1, 2)
        box = cell_boxes(maps, _BOX_SHARPNESS, _BOX_REACH)[:, 0]
        return best.indices, best.values * (own - rivals + _ADVANTAGE).sigmoid(), box


def learn_names(
    base: Base,
    given: Sequence[Label],
    examples: Mapping[str, Tensor],
    proper: set[str],
    tower: TextEncoder,
) -> tuple[Manifest, Tensors]:
    """`examples` are the photos of some of the names. `proper` names were given with a capital."""
    manifest, space, table = base.manifest, base.space, LabelTable(base.manifest.labels)
    directions = Tables(space).vectors("directions", torch.arange(len(space["directions"])))
    places = {x.name: at for at, x in enumerate(manifest.labels)}
    unknown = [x for x in given if x.name not in examples and x.name not in places]
    embedded = {}
    if unknown:
        prompts = embed(tower, [Name(x, "").prompt for x in unknown], "Embedding names")
        embedded = dict(zip((x.name for x in unknown), prompts - prompt_mean(tower), strict=True))
    axes = torch.linalg.eigh(directions.T @ directions)[1][:, -_EXAMPLE_DIMENSIONS:]
    typical, mean = space["lengths"].median(), space["photo_mean"]

    names = {x.label.name: x for x in manifest.names}
    earlier = zip(*(base.names[x] for x in _Row._fields), strict=True) if names else ()
    rows = {name: _Row(*row) for name, row in zip(names, earlier, strict=True)}
    for label in given:
        if (name := label.name) in examples:
            centred = F.normalize(F.normalize(examples[name]) - mean).mean(dim=0) @ axes @ axes.T
            vector = _EXAMPLE_SCALE * F.normalize(centred, dim=0)
            rows[name] = _Row(vector, typical, -typical * vector @ mean)
        else:
            prompt = embedded.get(name)
            prompt = (
                directions[places[name]] * space["lengths"][places[name]]
                if prompt is None
                else prompt
            )
            rows[name] = _Row(F.normalize(prompt, dim=0), prompt.norm(), torch.tensor(0.0))
        cosines = directions[: len(table)] @ F.normalize(rows[name].units, dim=0)
        names[name] = _with_grammar(label, cosines, manifest, table)
        if name in proper and name in examples and name not in places:  # "Rex lying on a couch"
            names[name] = replace(names[name], plural="", is_counted=False)
    columns = map(torch.stack, zip(*rows.values(), strict=True))
    return _with_names(manifest, [*names.values()]), dict(zip(_Row._fields, columns, strict=True))


def _with_grammar(label: Label, cosines: Tensor, manifest: Manifest, table: LabelTable) -> OwnName:
    """The name with the grammar of the label that it ends with, or else of the nearest label."""
    lexicon, words = manifest.lexicon, split_words(label.name)
    assert lexicon
    for start in range(len(words)):
        like = table.find(words[start:])
        if like is not None and " ".join(words[start:]) == table.labels[like].name:
            plural = lexicon.plurals[like] and " ".join([*words[:start], lexicon.plurals[like]])
            return OwnName(label, plural, like not in lexicon.uncounted, like, True)
    like = int(cosines.argmax())
    is_kind_of = bool(cosines[like] >= _KIND_ABOVE)
    if label.name.endswith("s") and not label.name.endswith(("ss", "us", "is")):
        return OwnName(label, label.name, False, like, is_kind_of)
    if like in lexicon.uncounted:  # a dish that is like rice has no plural
        return OwnName(label, "", False, like, is_kind_of)
    return OwnName(label, regular_plural(label.name), True, like, is_kind_of)


def _with_names(manifest: Manifest, names: Sequence[OwnName]) -> Manifest:
    lexicon = manifest.lexicon
    assert lexicon
    if after_an := lexicon.article_forms.get("an"):
        firsts = filter(takes_an, (x.label.name.split()[0] for x in names))
        lexicon = replace(lexicon, article_forms={"an": tuple(sorted({*after_an, *firsts}))})
    whole = [
        replace(
            x,
            label=Label(
                x.label.name, tuple(sorted({*x.label.forms, x.plural} - {"", x.label.name}))
            ),
        )
        for x in names
    ]
    return replace(manifest, lexicon=lexicon, names=tuple(whole))
