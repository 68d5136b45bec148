"""All that a field's planner knows. It holds no run of words that only one sentence has."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np
import torch
from scipy import sparse
from torch import Tensor
from torch.nn import functional as F

from gatecap.decoding.consensus import LONGEST_NGRAM
from gatecap.text.vocabulary import START, UNKNOWN
from gatecap_trainer.captioner.memory import group
from gatecap_trainer.captioner.tables import as_bytes, largest
from gatecap_trainer.tensor_files import Tensors

_MOST_NGRAMS, _NGRAMS_KEPT, _NGRAMS_LEARNT = 40_000, 128, 3000  # in all, in a topic, from examples
_THEMES = 200
_RIDGE_PENALTY = 0.5
_PULL, _AXES_PENALTY = 0.5, 1.0


def ngram_uses(rows: Sequence[Sequence[int]], tokens: int) -> tuple[Tensor, sparse.csr_array]:
    """The n-grams, of which the first are the tokens, and which of them each sentence has."""
    found = [dict.fromkeys(_ngrams(row)) for row in rows]
    uses = Counter(x for row in found for x in row if len(x) > 1)
    shared = (x for x, count in uses.most_common(_MOST_NGRAMS) if count > 1)
    places = {x: at for at, x in enumerate([*((x,) for x in range(tokens)), *shared])}
    cells = np.array([(at, places[x]) for at, row in enumerate(found) for x in row if x in places])
    ones, shape = np.ones(len(cells), np.float32), (len(rows), len(places))
    ngrams = torch.tensor([(START,) * (LONGEST_NGRAM - len(x)) + x for x in places])
    return ngrams, sparse.csr_array((ones, tuple(cells.T)), shape)


def topic_tables(
    vectors: Tensor, size: int, used: sparse.csr_array, repeats: Tensor, lengths: Tensor
) -> Tensors:
    """A topic is a group of about `size` like sentences."""
    topics = group(vectors, size)
    members = _members(topics, repeats)
    means = torch.from_numpy(members @ vectors.numpy())
    return {
        "topic_sizes": topics.bincount(repeats).log(),
        "topic_lengths": torch.from_numpy(members @ lengths.numpy()),
        # A topic whose sentences differ has a short mean, and keeps some of that handicap.
        **as_bytes("topics", means / means.norm(dim=1, keepdim=True).clamp(min=1e-6).sqrt()),
        **largest("topic_ngrams", members @ used, _NGRAMS_KEPT),
        "frequency": torch.from_numpy(repeats.numpy() @ used) / repeats.sum(),
    }


def theme_tables(embeddings: Tensor, vectors: Tensor, prompt_mean: Tensor) -> Tensors:
    """What the text is about, in broad groups, to tell its photos from others."""
    themes = group(vectors, max(len(vectors) // _THEMES, 3))
    means = torch.from_numpy(_members(themes, torch.ones(len(themes))) @ embeddings.numpy())
    return as_bytes("themes", F.normalize(means)) | as_bytes(
        "centred_themes", F.normalize(means - prompt_mean)
    )


def example_tables(photos: Tensor, used: sparse.csr_array) -> Tensors:
    """A ridge regression from a centred photo to the commonest n-grams of the captions."""
    uses = used.sum(axis=0)
    learnt = np.argsort(-uses, kind="stable")[: min(_NGRAMS_LEARNT, np.count_nonzero(uses))]
    targets = torch.from_numpy(used[:, learnt].toarray())
    means = targets.mean(dim=0)
    weights = _ridge(photos - photos.mean(dim=0), targets - means, _RIDGE_PENALTY)
    return as_bytes("learnt", weights.T) | {
        "learnt_bias": means - photos.mean(dim=0) @ weights,
        "learnt_ngrams": torch.from_numpy(learnt),
    }


def corrected_axes(axes: Tensor, photos: Tensor, captions: Tensor) -> Tensor:
    """So that the examples' centred photos land nearer to their own captions."""
    return axes + _ridge(photos, _PULL * captions - photos @ axes, _AXES_PENALTY)


def _ridge(inputs: Tensor, targets: Tensor, penalty: float) -> Tensor:
    moments = inputs.T @ inputs + penalty * torch.eye(inputs.shape[1])
    weights: Tensor = torch.linalg.solve(moments, inputs.T @ targets)
    return weights


def _ngrams(row: Sequence[int]) -> Iterator[tuple[int, ...]]:
    for length in range(1, LONGEST_NGRAM + 1):
        runs = (tuple(row[at : at + length]) for at in range(len(row) - length + 1))
        yield from (x for x in runs if UNKNOWN not in x)


def _members(groups: Tensor, weights: Tensor) -> sparse.csr_array:
    """(groups, sentences): each sentence's share of its group."""
    shares = (weights / groups.bincount(weights)[groups]).numpy()
    return sparse.csr_array((shares, (groups.numpy(), np.arange(len(groups)))), dtype=np.float32)
