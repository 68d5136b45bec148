"""All that a field's planner knows. No sentence can be read back from it."""

from collections.abc import Sequence

import numpy as np
import torch
from scipy import sparse
from torch import Tensor
from torch.nn import functional as F

from gatecap_trainer.captioner.memory import group
from gatecap_trainer.captioner.tables import as_bytes, largest
from gatecap_trainer.tensor_files import Tensors

_CONCEPTS_KEPT = 32  # of each topic
_PAIRED, _LEAST_USES = 400, 10  # the concepts whose company is counted
_THEMES = 200
_RIDGE_PENALTY = 0.5


def topic_tables(
    vectors: Tensor, topics: Tensor, used: sparse.csr_array, repeats: Sequence[int]
) -> Tensors:
    """`used` says which concepts each sentence has."""
    members = _members(topics, np.array(repeats, np.float32))
    means = torch.from_numpy(members @ vectors.numpy())
    uses = np.array(repeats, np.float32) @ used
    return {
        "topic_sizes": topics.bincount(torch.tensor(repeats).float()).log(),
        # A topic whose sentences differ has a short mean, and keeps some of that handicap.
        **as_bytes("topics", means / means.norm(dim=1, keepdim=True).clamp(min=1e-6).sqrt()),
        **largest("topic_concepts", members @ used, _CONCEPTS_KEPT),
        "frequency": torch.from_numpy(uses / sum(repeats)).log(),
    }


def pair_tables(used: sparse.csr_array) -> Tensors:
    """The pointwise mutual information of the commonest concepts. Row 0 is for all the others."""
    uses = used.sum(axis=0)
    paired = np.argsort(-uses, kind="stable")[:_PAIRED]
    paired = paired[uses[paired] >= _LEAST_USES]
    together = (used[:, paired].T @ used[:, paired]).toarray()
    expected = np.outer(uses[paired], uses[paired]) / used.shape[0]
    information = torch.from_numpy(np.log((together + 1) / (expected + 1))).float()
    rows = torch.zeros(len(uses), dtype=torch.int64)
    rows[paired] = torch.arange(len(paired)) + 1
    return {"pairs": F.pad(information.fill_diagonal_(0), (1, 0, 1, 0)), "pair_rows": rows}


def theme_tables(embeddings: Tensor, vectors: Tensor, prompt_mean: Tensor) -> Tensors:
    """What the text is about, in broad groups, to tell its photos from others."""
    themes = group(vectors, max(len(vectors) // _THEMES, 3))
    means = torch.from_numpy(
        _members(themes, np.ones(len(themes), np.float32)) @ embeddings.numpy()
    )
    return as_bytes("themes", F.normalize(means)) | as_bytes(
        "centred_themes", F.normalize(means - prompt_mean)
    )


def example_tables(photos: Tensor, used: sparse.csr_array) -> Tensors:
    """A ridge regression from a centred photo to the concepts of its caption."""
    targets = torch.from_numpy(used.toarray())
    means, inputs = targets.mean(dim=0), photos - photos.mean(dim=0)
    moments = inputs.T @ inputs + _RIDGE_PENALTY * torch.eye(inputs.shape[1])
    weights = torch.linalg.solve(moments, inputs.T @ (targets - means))
    return as_bytes("learnt", weights.T) | {"learnt_bias": means - photos.mean(dim=0) @ weights}


def _members(groups: Tensor, weights: np.ndarray) -> sparse.csr_array:
    """(groups, sentences): each sentence's share of its group."""
    rows = groups.numpy()
    shares = weights / np.bincount(rows, weights)[rows]
    return sparse.csr_array((shares, (rows, np.arange(len(rows)))), dtype=np.float32)
