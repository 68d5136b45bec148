"""What the text alone says of each concept: how common it is, what goes with it, how it looks."""

import numpy as np
import torch
from scipy import sparse

from gatecap.arrays import Floats
from gatecap.text.labels import lineage
from gatecap_trainer.captioner.concepts import Concepts
from gatecap_trainer.captioner.tables import as_shares, largest
from gatecap_trainer.tensor_files import Tensors

_COMPANIONS_KEPT, _COMMON = 96, 1200
_SENTENCES_OF_KIND = 12  # a name's kind counts as this many sentences about it


def build_priors(
    concepts: Concepts,
    used: sparse.csr_array,
    looks: sparse.csr_array,
    is_world: np.ndarray,
    world_share: float,
) -> Tensors:
    count = len(concepts)
    parts = []
    for rows in (np.flatnonzero(~is_world), np.flatnonzero(is_world)):
        together = (used[rows].T @ used[rows]).toarray()
        seen = together.diagonal().copy()
        np.fill_diagonal(together, 0)
        own_looks = looks[rows].sum(axis=0).reshape(count, -1)
        parts.append((np.hstack([together, own_looks]), seen))
    (text, in_text), (world, in_world) = parts
    # However much text there is about a name, its row of the world keeps its share.
    boost = np.maximum(world_share / (1 - world_share) * in_text / in_world.clip(1), 1)
    boost = np.minimum(boost, in_world)
    shares = _inherit(concepts, text + boost[:, None] * world, in_text + boost * in_world)
    seen = in_text + in_world
    return {
        "frequency": torch.from_numpy(np.log((seen + 1) / used.shape[0])).float(),
        "common": torch.from_numpy(np.argsort(-seen, kind="stable")[:_COMMON].copy()),
        "look_priors": as_shares(shares[:, count:]),
        **largest("companions", sparse.csr_array(shares[:, :count]), _COMPANIONS_KEPT),
    }


def _inherit(concepts: Concepts, counts: Floats, seen: Floats) -> Floats:
    """Counts as shares, where a name with few sentences takes after its kind."""
    shares = np.zeros_like(counts)
    for concept, kind in enumerate(concepts.kinds):  # a kind comes before its names
        prior = shares[kind] if kind >= 0 else 0
        weight = _SENTENCES_OF_KIND if kind >= 0 else 1
        shares[concept] = (counts[concept] + weight * prior) / (seen[concept] + weight)
    shares[shares < 1e-3] = 0
    for concept in range(len(concepts)):
        shares[concept, list(lineage(concept, concepts.kinds))] = 0
    return shares
