"""Batches that go round the pairs of objects, so that common ones do not crowd out the rest."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from gatecap.errors import SetupError
from gatecap.text.labels import LabelTable
from gatecap.text.vocabulary import Vocabulary
from gatecap_trainer.loop.fit import StepContext
from gatecap_trainer.papers.honda.losses import Batch
from gatecap_trainer.papers.honda.mining import Mined
from gatecap_trainer.tokens import Sentence, token_rows

# Each pair gives an example of both its objects, and one of each.
PARTS = 3


class PairBatches:
    """`has` is (photos, labels). `conditions` has a row for each photo."""

    def __init__(
        self,
        mined: Mined,
        sentences: Sequence[Sentence],
        has: np.ndarray,
        conditions: Tensor,
        labels: LabelTable,
        vocabulary: Vocabulary,
    ) -> None:
        self._sentences, self._conditions = sentences, conditions
        self._labels, self._vocabulary = labels, vocabulary
        self._pseudo_captions: dict[tuple[int, ...], list[int]] = {
            **{(label,): found for label, found in mined.singles.items()},
            **{(*pair,): found for pair, found in mined.pairs.items()},
        }
        by_label = np.ascontiguousarray(has.T)
        self._photos = {
            objects: np.flatnonzero(by_label[list(objects)].all(axis=0))
            for objects in self._pseudo_captions
        }
        self.pairs = [pair for pair in mined.pairs if len(self._photos[pair])]
        if not self.pairs:
            raise SetupError(
                f"no two objects are both in one photo and near each other in one sentence. The "
                f"text describes {len(mined.singles)} of the labels and relates {len(mined.pairs)} "
                f"pairs; {int((has.sum(axis=1) > 1).sum())} photos have two labels or more. Give "
                "more text or photos, or labels in the words that the text uses."
            )

    def batch(self, context: StepContext, size: int) -> Batch:
        random = context.random()
        pairs = [self.pairs[at] for at in context.batch(len(self.pairs), size)]
        wanted: list[tuple[int, ...]] = [*pairs, *[x[:1] for x in pairs], *[x[1:] for x in pairs]]
        photos = [int(random.choice(self._photos[objects])) for objects in wanted]
        options = [self._pseudo_captions[objects] for objects in wanted]
        sentences = [self._sentences[found[random.integers(len(found))]] for found in options]

        targets = token_rows([x.tokens for x in sentences], self._vocabulary)
        gate_labels = np.zeros(targets.shape, bool)
        for row, sentence, objects in zip(gate_labels, sentences, wanted, strict=True):
            for label, start, end in self._labels.mentions(sentence.tokens):
                row[start:end] = label in objects
        tensors = (self._conditions[photos], *map(torch.from_numpy, (targets, gate_labels)))
        return Batch(*(tensor.to(context.processes.device) for tensor in tensors))
