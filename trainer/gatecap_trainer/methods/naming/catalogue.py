"""A model's labels, with their grammar and their tree of kinds."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gatecap.errors import SetupError
from gatecap.text.labels import Label, LabelTable, lineage
from gatecap_trainer.captioner.names import Name, builtin_names, keep_only
from gatecap_trainer.data.corpus import Corpus
from gatecap_trainer.data.labels import NO_OBJECT, LabelChoice
from gatecap_trainer.data.own_objects import find_own_objects
from gatecap_trainer.english import regular_plural
from gatecap_trainer.methods.naming.settings import NamingRecipe
from gatecap_trainer.readers.labels import LabelFile, builtin_labels

_BACKDROPS = ("person", "body part", "place", "nature")
MAX_LABELS = 32_000  # the memory holds them as int16


def choose_names(recipe: NamingRecipe, corpus: Corpus, given: LabelFile | None) -> LabelChoice:
    """The user's labels, then the built-in names, then the text's own object words."""
    tokenizer = corpus.tokenizer
    taken = LabelTable(given.labels if given else (), tokenizer)
    listed = recipe.detector.builtin_labels if corpus.is_english else "none"
    builtin = [x.label for x in builtin_names()] if listed == "everyday" else []
    if recipe.names.use == "used":
        table = LabelTable(builtin, tokenizer)
        used = {x.label for sentence in corpus.sentences for x in table.mentions(sentence.tokens)}
        builtin = [builtin[index] for index in sorted(used)]
    builtin += builtin_labels(listed) if listed == "coco" else ()
    labels = [*taken.labels, *(x for x in builtin if taken.find(tokenizer.split(x.name)) is None)]
    known = LabelTable(labels, tokenizer)
    own = find_own_objects(corpus, known)
    if len(labels + own) > MAX_LABELS:
        raise SetupError(
            f"this recipe has {len(labels + own):,} object labels, and the most is "
            f"{MAX_LABELS:,}. Pass --labels with fewer names."
        )
    return LabelChoice("tagger", LabelTable(labels + own or [NO_OBJECT], tokenizer), given, own)


@dataclass(frozen=True)
class Catalogue:
    names: list[Name]

    @classmethod
    def of(cls, choice: LabelChoice, recipe: NamingRecipe) -> "Catalogue":
        if recipe.detector.builtin_labels != "everyday" or choice.is_empty:
            return cls(list(map(_plain, choice.table.labels)))
        first = len(choice.given.labels) if choice.given else 0
        labels, last = choice.table.labels, len(choice.table) - len(choice.own)
        builtin = keep_only(builtin_names(), {label.name for label in labels[first:last]})
        return cls([*map(_plain, labels[:first]), *builtin, *map(_plain, labels[last:])])

    @cached_property
    def kinds(self) -> list[int]:
        places = {name.label.name: index for index, name in enumerate(self.names)}
        return [places.get(name.kind, -1) for name in self.names]

    @cached_property
    def ends(self) -> np.ndarray:
        """A label's narrower names are those from it up to here."""
        ends = np.zeros(len(self.names), np.int64)
        for label in range(len(self.names)):
            ends[list(lineage(label, self.kinds))] = label + 1
        return ends

    @cached_property
    def backdrop(self) -> Sequence[bool]:
        return [name.root in _BACKDROPS for name in self.names]


def _plain(label: Label) -> Name:
    return Name(label, regular_plural(label.name))
