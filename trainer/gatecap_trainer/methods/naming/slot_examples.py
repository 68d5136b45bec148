"""Examples that teach the slot: a name, and a sentence in which a token has replaced a noun.

A photo of a cougar has neighbours about cats and lions. So the name that an example gives is often
not the noun that it replaces, and the decoder learns to put it where the likest thing would stand.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from gatecap.bundle.sections import PLURAL_SLOT, SLOT
from gatecap.text.labels import LabelTable, lineage
from gatecap_trainer.methods.consensus.examples import Examples
from gatecap_trainer.methods.consensus.memory import Memory
from gatecap_trainer.methods.naming.catalogue import Catalogue
from gatecap_trainer.methods.naming.english import Head, Number, heads
from gatecap_trainer.methods.naming.heads import SubjectChooser
from gatecap_trainer.methods.naming.settings import Slot
from gatecap_trainer.tokens import Tokens

_QUERIES_AT_ONCE, _CONTEXT_POOL, _CONTEXTS = 256, 8192, 40
# Beside the cosine between a name and the noun that it would replace.
_KIND_BONUS, _RANK_PENALTY, _BACKDROP_PENALTY = 0.3, 0.01, 0.3


def name_queries(
    memory: Memory, directions: Tensor, settings: Slot, generator: torch.Generator
) -> Iterator[Tensor]:
    """Like photos of each name in turn: it, a sentence loosely like it, and noise."""
    vectors = F.normalize(memory.vectors()[:_CONTEXT_POOL], dim=1)
    names = F.normalize(directions @ memory.axes, dim=1).repeat(settings.queries_a_name, 1)
    for part in names.split(_QUERIES_AT_ONCE) if len(names) else ():
        loose = (part @ vectors.T).topk(min(_CONTEXTS, len(vectors)), dim=1).indices
        picks = loose.gather(1, torch.randint(loose.shape[1], (len(part), 1), generator=generator))
        noise = F.normalize(torch.randn(part.shape, generator=generator) * memory.spread, dim=1)
        mixed = F.normalize(part + settings.context_weight * vectors[picks[:, 0]], dim=1)
        yield F.normalize(mixed + settings.name_noise * noise, dim=1)


@dataclass
class Slotter:
    sentences: Sequence[Tokens]
    labels: LabelTable
    catalogue: Catalogue
    similarities: np.ndarray  # (labels, labels)
    settings: Slot

    def __post_init__(self) -> None:
        names = self.catalogue.names
        self._heads = cache(lambda row: list(heads(self.sentences[row], self.labels, names)))
        self._alike = cache(lambda label: np.argsort(-self.similarities[label])[:100].copy())

    def rename(self, row: int, random: np.random.Generator) -> int | None:
        """A name for a thing in this sentence: its own, a narrower one, or a similar one."""
        things = [x.label for x in self._heads(row) if not self.catalogue.backdrop[x.label]]
        if not things:
            return None
        label = things[min(random.geometric(0.6), len(things)) - 1]
        narrower = np.arange(label, self.catalogue.ends[label])
        pools = ([label], narrower, self._alike(label)[: self.settings.similar_names])
        return int(random.choice(pools[random.integers(len(pools))]))

    def targets(self, name: int, candidates: Sequence[int]) -> list[Tokens]:
        """Of the candidates, the most agreed first, those with the best place for this name."""
        kinds, backdrop = set(lineage(name, self.catalogue.kinds)), self.catalogue.backdrop
        places = [
            (
                self.similarities[name, head.label]
                + _KIND_BONUS * (head.label in kinds)
                - _BACKDROP_PENALTY * (backdrop[head.label] != backdrop[name])
                - _RANK_PENALTY * rank,
                row,
                head,
            )
            for rank, row in enumerate(candidates)
            for head in self._heads(row)
            if self._fits(name, head)
        ]
        best: dict[int, Head] = {}
        for _, row, head in sorted(places, reverse=True):
            best.setdefault(row, head)
        return [self._with_slot(*place) for place in best.items()][: self.settings.targets]

    def _fits(self, label: int, head: Head) -> bool:
        name = self.catalogue.names[label]
        if name.is_countable:
            return head.number != Number.BARE
        return head.number == (Number.PLURAL if name.plural else Number.BARE)

    def _with_slot(self, row: int, head: Head) -> Tokens:
        words = self.sentences[row]
        slot = PLURAL_SLOT if head.number == Number.PLURAL else SLOT
        # Decoding mends the article, once it knows the name.
        lead = ["a" if word == "an" else word for word in words[: head.start]]
        return (*lead, slot, *words[head.end :])


def with_slots(
    examples: Examples,
    plain: int,
    of_names: Examples | None,
    slotter: Slotter,
    chooser: SubjectChooser,
) -> tuple[Examples, list[Tokens]]:
    """The first `plain` examples, then those with a slot, then the rest; and the new sentences.

    The new targets number the new sentences after the memory's.
    """
    random, width = np.random.default_rng(chooser.recipe.seed), examples.targets.shape[1]
    renamed = examples.targets[: min(plain, slotter.settings.renamed_queries)].tolist()
    sources = [(examples, [slotter.rename(rows[0], random) for rows in renamed])]
    if of_names:
        sources.append((of_names, [x % len(slotter.labels) for x in range(len(of_names))]))
    numbers: dict[Tokens, int] = {}
    parts: list[tuple[Tensor, ...]] = []
    for source, names in sources:
        kept, chosen = [], []
        for query, name in enumerate(names):
            if name is not None and (new := slotter.targets(name, source.targets[query].tolist())):
                rows = [numbers.setdefault(sentence, len(numbers)) for sentence in new]
                kept.append(query)
                chosen.append(np.resize(rows, width) + len(slotter.sentences))
        codes = chooser.name_codes(torch.tensor([names[x] for x in kept], dtype=torch.int64))
        conditions = torch.cat([source.conditions[kept], codes], dim=1)
        targets = torch.from_numpy(np.array(chosen, np.int64).reshape(-1, width))
        parts.append((conditions, source.rows[kept], source.weights[kept], targets))
    nameless = F.pad(examples.conditions, (0, codes.shape[1]))
    columns = (nameless, examples.rows, examples.weights, examples.targets)
    parts = [tuple(x[:plain] for x in columns), *parts, tuple(x[plain:] for x in columns)]
    return Examples(*map(torch.cat, zip(*parts, strict=True))), list(numbers)
