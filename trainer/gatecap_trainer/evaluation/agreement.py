"""How well a sentence agrees with a weighted set of others, in the manner of CIDEr-D."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from gatecap.arrays import Floats, Ints
from gatecap_trainer.tokens import PAD

_ORDERS, _LENGTH_SIGMA = 4, 6.0
# CIDEr counts a phrase once for each photo's five sentences, in sets of a few thousand photos.
_SENTENCES_A_DOCUMENT, _DOCUMENTS = 5, 2000
_HASH_BASE = np.uint64(0x9E3779B97F4A7C15)


class Neighbours(NamedTuple):
    rows: Ints  # (queries, neighbours): places among the sentences
    weights: Floats  # (queries, neighbours), summing to 1

    def matrix(self, columns: int) -> sparse.csr_array:
        count, each = self.rows.shape
        starts = np.arange(count + 1) * each
        return sparse.csr_array((self.weights.ravel(), self.rows.ravel(), starts), (count, columns))


class Agreement:
    """Phrases include the end token, so that breaking off mid-phrase ("with a") never pays."""

    def __init__(self, sentences: Ints) -> None:
        phrases = _phrases(sentences)
        self._keys, counts = np.unique(phrases.keys, return_counts=True)
        share = 1 - (1 - counts / (len(sentences) + 1)) ** _SENTENCES_A_DOCUMENT
        self._idf = -np.log(share.clip(1 / _DOCUMENTS))
        self._vectors = self._embed(phrases, len(sentences))
        self._lengths = (sentences != PAD).sum(axis=1)

    def of_nearest(self, count: int, neighbours: Neighbours) -> Floats:
        """Score each query's first `count` neighbours by their agreement with the others."""
        rows = neighbours.rows[:, :count]
        with_self = self._score(self._vectors[rows.ravel()], self._lengths[rows], neighbours)
        return with_self - neighbours.weights[:, :count]

    def _score(self, vectors: sparse.csr_array, lengths: Ints, neighbours: Neighbours) -> Floats:
        queries, each = lengths.shape
        means = neighbours.matrix(len(self._lengths)) @ self._vectors
        means.sort_indices()
        entries = vectors.tocoo()
        products = entries.data * means[entries.row // each, entries.col]
        cosines = np.bincount(entries.row, products, queries * each).reshape(queries, each)
        gaps = lengths[:, :, None] - self._lengths[neighbours.rows][:, None, :]
        closeness = np.exp(-np.square(gaps, dtype=np.float32) / (2 * _LENGTH_SIGMA**2))
        penalties = np.einsum("qcn,qn->qc", closeness, neighbours.weights)
        scores: Floats = (cosines * penalties / _ORDERS).astype(np.float32)
        return scores

    def _embed(self, phrases: "_Phrases", count: int) -> sparse.csr_array:
        """Unit length for each order. A repeat counts towards the length and earns nothing."""
        keys, rows, orders, repeats = phrases
        columns = np.searchsorted(self._keys, keys)
        idf = self._idf[columns]
        groups = rows * _ORDERS + orders
        norms = np.sqrt(np.bincount(groups, (idf * repeats) ** 2))
        values = (idf / norms[groups].clip(1e-9)).astype(np.float32)
        return sparse.csr_array((values, (rows, columns)), (count, len(self._keys)))


class _Phrases(NamedTuple):
    """An entry for each distinct phrase of each sentence."""

    keys: np.ndarray
    rows: Ints
    orders: Ints
    repeats: Ints


def _phrases(sentences: Ints) -> _Phrases:
    tokens = sentences.astype(np.uint64)
    parts, keys = [], np.zeros((len(tokens), tokens.shape[1] + 1), np.uint64)
    for order in range(min(_ORDERS, tokens.shape[1])):
        keys = keys[:, :-1] * _HASH_BASE + tokens[:, order:]
        ranked = np.sort(np.where(tokens[:, order:] != PAD, keys, 0), axis=1)
        first = np.diff(ranked, prepend=np.uint64(0)) != 0
        rows, columns = np.nonzero(first)
        repeats = (ranked[rows] == ranked[rows, columns, None]).sum(axis=1)
        parts.append((ranked[rows, columns], rows, np.full(len(rows), order), repeats))
    return _Phrases(*map(np.concatenate, zip(*parts, strict=True)))
