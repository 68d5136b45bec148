"""The memory: groups of like sentences, called topics, and the share of each that uses a concept.

A topic mixes several sentences and keeps no word order, so a bundle cannot give a sentence back.
"""

from collections.abc import Sequence

import numpy as np
import torch
from scipy import sparse
from torch import Tensor
from torch.nn import functional as F

from gatecap_trainer.captioner.concepts import Concepts, Parse, phrases_of
from gatecap_trainer.captioner.settings import Topics
from gatecap_trainer.captioner.tables import as_bytes, largest
from gatecap_trainer.tensor_files import Tensors

LEAST_SENTENCES = 3  # in a topic
_CONCEPTS_KEPT, _LOOKS_KEPT = 28, 16
_CROWD_SAMPLE, _CROWD_ONE_IN = 9000, 440
_GROUPED_AT_ONCE, _ROUNDS = 4000, 4


def uses_of(parses: Sequence[Parse], concepts: Concepts) -> tuple[sparse.csr_array, ...]:
    """Which concepts each sentence has, and which looks, as `concept * looks + look`."""
    width = max(len(concepts.looks), 1)
    phrases = list(map(phrases_of, parses))
    used = [{x.concept for x in row} for row in phrases]
    looks = [{x.concept * width + look for x in row for look in x.looks} for row in phrases]
    return _matrix(used, len(concepts)), _matrix(looks, len(concepts) * width)


def build_memory(
    embeddings: Tensor, used: sparse.csr_array, looks: sparse.csr_array, settings: Topics
) -> Tensors:
    """`embeddings` are the sentences', by the student."""
    axes, vectors = project(embeddings, settings.dimensions, settings.whitening_power)
    topics = group(vectors, settings.sentences_a_topic).numpy()
    members = sparse.csr_array(
        (1 / np.bincount(topics)[topics], (topics, np.arange(len(topics)))), dtype=np.float32
    )
    means = torch.from_numpy(members @ vectors.numpy())
    # A topic whose sentences differ has a short mean, and keeps some of that handicap.
    means /= means.norm(dim=1, keepdim=True).sqrt()
    others = means[:: len(means) // _CROWD_SAMPLE + 1]
    crowd = max(len(others) // _CROWD_ONE_IN, 1)
    crowding = [(part @ others.T).topk(crowd).values.mean(dim=1) for part in means.split(2048)]
    return {
        "axes": axes.contiguous(),
        "topic_crowding": (x := torch.cat(crowding)) - x.mean(),
        **as_bytes("topics", means),
        **as_bytes("contexts", F.normalize(torch.from_numpy(used.T @ vectors.numpy()))),
        **largest("topic_concepts", members @ used, _CONCEPTS_KEPT),
        **largest("topic_looks", members @ looks, _LOOKS_KEPT),
    }


def project(embeddings: Tensor, dimensions: int, whitening_power: float) -> tuple[Tensor, Tensor]:
    """The main axes, partly whitened, and the embeddings along them as unit vectors."""
    centre = embeddings.mean(dim=0)
    sample = embeddings[:: len(embeddings) // 100_000 + 1] - centre
    variances, axes = (x.flip(-1).float() for x in torch.linalg.eigh((sample.T @ sample).double()))
    count = min(dimensions, len(embeddings) // 2)
    axes = axes[:, :count] * (variances[:count] / variances[0] + 1e-4) ** -whitening_power
    return axes, F.normalize(embeddings @ axes - centre @ axes)


def group(vectors: Tensor, size: int) -> Tensor:
    """Each vector's topic, by k-means within rough groups."""
    generator = torch.Generator().manual_seed(0)
    rough = _k_means(vectors, len(vectors) // _GROUPED_AT_ONCE + 1, generator)
    topics, count = torch.zeros(len(vectors), dtype=torch.int64), 0
    for group in rough.unique():
        rows = (rough == group).nonzero()[:, 0]
        own = _k_means(vectors[rows], max(len(rows) // size, 1), generator)
        topics[rows], count = own + count, count + int(own.max()) + 1
    return topics


def _k_means(vectors: Tensor, count: int, generator: torch.Generator) -> Tensor:
    centres = vectors[torch.randperm(len(vectors), generator=generator)[:count]]
    for _ in range(_ROUNDS):
        nearest = (vectors @ centres.T).argmax(dim=1)
        sizes = nearest.bincount(minlength=len(centres))
        sums = torch.zeros_like(centres).index_add_(0, nearest, vectors)
        centres = F.normalize(sums[sizes >= min(LEAST_SENTENCES, int(sizes.max()))])
    nearest = (vectors @ centres.T).argmax(dim=1)
    sizes = nearest.bincount(minlength=len(centres))
    centres = centres[sizes >= min(LEAST_SENTENCES, int(sizes.max()))]
    return (vectors @ centres.T).argmax(dim=1)


def _matrix(rows: Sequence[set[int]], width: int) -> sparse.csr_array:
    columns = np.fromiter((x for row in rows for x in row), np.int64)
    starts = np.cumsum([0, *map(len, rows)])
    return sparse.csr_array(
        (np.ones(len(columns), np.float32), columns, starts), (len(rows), width)
    )
