"""What a caption earns: agreement with a query's neighbours, less a penalty for invention."""

from dataclasses import dataclass

import numpy as np

from gatecap.arrays import Floats, Ints
from gatecap_trainer.methods.consensus.agreement import Agreement, Neighbours
from gatecap_trainer.methods.consensus.targets import Targets, find_objects
from gatecap_trainer.recipes.schema import SelfCritical


@dataclass(frozen=True)
class Reward:
    targets: Targets
    agreement: Agreement
    settings: SelfCritical

    def __call__(self, rows: Ints, neighbours: Neighbours) -> tuple[Floats, np.ndarray]:
        """The rewards, (queries, captions), and which tokens name objects.

        `rows` are the decoder's tokens, with the same number of captions for each query in turn.
        """
        targets, queries = self.targets, len(neighbours.rows)
        candidates = targets.to_corpus[rows].reshape(queries, len(rows) // queries, -1)
        is_object, mentions = find_objects(rows, targets.vocabulary, targets.labels)
        support = (neighbours.matrix(len(targets.rows)) @ targets.names).toarray()
        doubt = (1 - support / self.settings.full_support).clip(0)[:, None]  # (queries, 1, labels)
        named = mentions.toarray().reshape(*candidates.shape[:2], -1)
        faults = (named.clip(max=1) * doubt + (named - 1).clip(0)).sum(axis=2)
        penalties = self.settings.invention_penalty * faults
        return self.agreement.of_sentences(candidates, neighbours) - penalties, is_object
