"""What the text alone says of each concept: how common it is, what goes with it, how it looks."""

from collections.abc import Sequence
from itertools import takewhile

import numpy as np
import torch
from scipy import sparse

from gatecap.arrays import Floats
from gatecap.decoding.links import VERB, kind_of
from gatecap.text.labels import lineage
from gatecap_trainer.captioner.concepts import BREAK, Concepts, Parse
from gatecap_trainer.captioner.lexicon import builtin_link_kinds
from gatecap_trainer.captioner.tables import as_shares, largest
from gatecap_trainer.tensor_files import Tensors

_COMPANIONS_KEPT, _COMMON = 96, 1200
_SENTENCES_OF_KIND = 12  # a name's kind counts as this many sentences about it
_LINKS_OF_KIND = 3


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


def build_usual_links(concepts: Concepts, parses: Sequence[Parse]) -> Tensors:
    """(concepts, 2, kinds of link): each kind's share of the links from a thing, and to it."""
    kinds = builtin_link_kinds()
    columns = {kind: at for at, kind in enumerate([*kinds, VERB])}
    counts = np.zeros((len(concepts), 2, len(columns)), np.float32)
    for parse in parses:
        before, joiners = None, list[str]()
        for unit in takewhile(lambda x: x != BREAK, parse):
            if isinstance(unit, str):
                joiners.append(unit)
                continue
            if concepts.is_thing(unit.concept):
                if before is not None:
                    kind_of_link = kind_of(kinds, list(takewhile(lambda x: x != "a", joiners)))
                    counts[(before, unit.concept), (0, 1), columns[kind_of_link]] += 1
                before = unit.concept
            joiners = []
    everything = counts.sum(axis=0) + 1
    shares = np.zeros_like(counts)
    for concept, kind in enumerate(concepts.kinds):
        prior = shares[kind] if kind >= 0 else everything / everything.sum(axis=1, keepdims=True)
        own = counts[concept] + _LINKS_OF_KIND * prior
        shares[concept] = own / own.sum(axis=1, keepdims=True)
    return {"usual_links": as_shares(shares)}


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
