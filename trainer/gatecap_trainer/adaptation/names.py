"""The user's own names: where each lies among the photos, and how English writes it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from gatecap.bundle.manifest import Manifest
from gatecap.text.labels import Label, LabelTable
from gatecap.text.vocabulary import split_words
from gatecap_trainer.adaptation.base import Base
from gatecap_trainer.adaptation.embedding import Embedder
from gatecap_trainer.adaptation.graphs import NAMES, OwnNames
from gatecap_trainer.captioner.names import Name, regular_plural, takes_an
from gatecap_trainer.methods.naming.building import slot_codes


class _Row(NamedTuple):
    """One name, as `OwnNames` holds it."""

    directions: Tensor
    lengths: Tensor
    offsets: Tensor
    slot_codes: Tensor


def learn_names(
    base: Base,
    given: Sequence[Label],
    examples: Mapping[str, Tensor],
    proper: set[str],
    embedder: Embedder,
) -> tuple[Manifest, OwnNames]:
    """`examples` are the photos of some of the names. `proper` names were given with a capital."""
    manifest, settings, built_in = base.manifest, base.recipe.own_names, len(base.directions)
    table = LabelTable(manifest.labels[:built_in])
    places = {label.name: at for at, label in enumerate(manifest.labels)}
    unknown = [
        x for x in given if x.name not in examples and places.get(x.name, built_in) >= built_in
    ]
    prompts = embedder.prompts([Name(x, "").prompt for x in unknown]) if unknown else torch.empty(0)
    embedded = dict(zip((x.name for x in unknown), prompts, strict=True))

    rows, length = _earlier_rows(base), embedder.prompt_length
    names: list[tuple[Name, int]] = []
    for label in given:
        at = places.setdefault(label.name, len(places))
        if label.name in examples:
            mean = base.means["photo_mean"]
            centred = F.normalize(examples[label.name] - mean).mean(dim=0) @ base.about_things
            direction = settings.example_scale * F.normalize(centred, dim=0)
            sizes = length, -length * direction @ mean
        else:
            prompt = embedded.get(label.name)
            prompt = length * base.directions[at] if prompt is None else prompt
            direction, sizes = F.normalize(prompt, dim=0), (prompt.norm(), torch.tensor(0.0))
        name, kind = _with_grammar(label, F.normalize(direction, dim=0), base, table)
        if label.name in proper and label.name in examples and at >= built_in:
            name = replace(name, plural="", is_countable=False)  # "Rex lying on a couch"
        if at >= len(manifest.labels):
            names.append((name, kind))
        gist = (direction @ base.to_gist)[None]
        rows[at] = _Row(direction, *sizes, slot_codes([name], gist, base.recipe.slot.dimensions)[0])

    labels = sorted(rows)
    columns = map(torch.stack, zip(*(rows[at] for at in labels), strict=True))
    tensors = dict(zip(_Row._fields, columns, strict=True))
    tensors["labels"] = torch.tensor(labels)
    tensors["added"] = (tensors["labels"] >= built_in).nonzero()[:, 0]
    manifest = replace(_with_labels(manifest, names), own_names=tuple(labels))
    return manifest, OwnNames(base.means | tensors, base.recipe)


def _earlier_rows(base: Base) -> dict[int, _Row]:
    if not (labels := base.manifest.own_names):
        return {}
    columns = base.weights(NAMES, *_Row._fields).values()
    return {at: _Row(*row) for at, *row in zip(labels, *columns, strict=True)}


def _with_grammar(
    label: Label, direction: Tensor, base: Base, table: LabelTable
) -> tuple[Name, int]:
    """And its kind, or -1. It goes by the label that it ends with, or else by the nearest."""
    grammar, words = base.manifest.grammar, split_words(label.name)
    assert grammar
    for start in range(len(words)):
        if (like := table.find(words[start:])) is not None:
            lead, head, plural = words[:start], " ".join(words[start:]), grammar.plurals[like]
            if head == table.labels[like].name:
                plural = plural and " ".join([*lead, plural])
                return Name(label, plural, is_countable=like not in grammar.uncounted), like
    cosine, nearest = (base.directions @ direction).max(dim=0)
    kind = int(nearest) if cosine >= base.recipe.own_names.kind_above else -1
    if label.name.endswith("s") and not label.name.endswith(("ss", "us", "is")):
        return Name(label, label.name, is_countable=False), kind
    if kind >= 0 and not grammar.plurals[kind]:  # a dish that is like rice has no plural
        return Name(label, "", is_countable=False), kind
    return Name(label, regular_plural(label.name)), kind


def _with_labels(manifest: Manifest, names: Sequence[tuple[Name, int]]) -> Manifest:
    """With these names, each beside its kind, after its own labels."""
    grammar, verification = manifest.grammar, manifest.verification
    assert grammar and verification
    added = list(enumerate(names, len(manifest.labels)))
    first_words = {name.label.name.split()[0] for name, _ in names}
    grammar = replace(
        grammar,
        plurals=(*grammar.plurals, *(name.plural for name, _ in names)),
        uncounted=(*grammar.uncounted, *(at for at, (x, _) in added if not x.is_countable)),
        prepositions={
            word: (*labels, *(at for at, (_, kind) in added if kind in labels))
            for word, labels in grammar.prepositions.items()
        },
        after_an=tuple(sorted({*grammar.after_an, *filter(takes_an, first_words)})),
    )
    labels = [
        Label(x.label.name, tuple(sorted({*x.label.forms, x.plural} - {"", x.label.name})))
        for x, _ in names
    ]
    kinds = (*verification.kinds, *(kind for _, kind in names))
    return replace(
        manifest,
        labels=(*manifest.labels, *labels),
        grammar=grammar,
        verification=replace(verification, kinds=kinds),
    )
