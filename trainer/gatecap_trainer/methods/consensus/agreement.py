"""How well a sentence agrees with a weighted set of others, in the manner of CIDEr-D."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from gatecap.arrays import Floats, Ints
from gatecap_trainer.methods.consensus.settings import AgreementSettings
from gatecap_trainer.tokens import PAD

_ORDERS = 4
_HASH_BASE = np.uint64(0x9E3779B97F4A7C15)


class Neighbours(NamedTuple):
    rows: Ints  # (queries, neighbours): positions in the memory
    weights: Floats  # (queries, neighbours), summing to 1

    def matrix(self, columns: int) -> sparse.csr_array:
        count, each = self.rows.shape
        starts = np.arange(count + 1) * each
        return sparse.csr_array((self.weights.ravel(), self.rows.ravel(), starts), (count, columns))


class Agreement:
    """Phrases include the end token, so that breaking off mid-phrase ("with a") never pays."""

    def __init__(self, sentences: Ints, settings: AgreementSettings) -> None:
        self._settings = settings
        phrases = _phrases(sentences)
        self._keys, counts = np.unique(phrases.keys, return_counts=True)
        share = 1 - (1 - counts / (len(sentences) + 1)) ** settings.sentences_a_document
        self._idf = -np.log(share.clip(1 / settings.documents))
        self._vectors = self._embed(sentences)
        self._lengths = (sentences != PAD).sum(axis=1)

    def of_sentences(self, candidates: Ints, neighbours: Neighbours) -> Floats:
        """Score rows of tokens, (queries, candidates, time), against each query's neighbours."""
        flat = candidates.reshape(-1, candidates.shape[-1])
        return self._score(self._embed(flat), (candidates != PAD).sum(axis=2), neighbours)

    def of_nearest(self, count: int, neighbours: Neighbours) -> Floats:
        """Score each query's first `count` neighbours by their agreement with the others."""
        rows = neighbours.rows[:, :count]
        with_self = self._score(self._vectors[rows.ravel()], self._lengths[rows], neighbours)
        return with_self - neighbours.weights[:, :count]

    def typicality(self) -> Floats:
        """Each sentence's agreement with all of them, in standard deviations from the mean."""
        scores = self._vectors @ self._vectors.mean(axis=0)
        return np.asarray((scores - scores.mean()) / max(scores.std(), 1e-6), np.float32)

    def _score(self, vectors: sparse.csr_array, lengths: Ints, neighbours: Neighbours) -> Floats:
        queries, each = lengths.shape
        means = neighbours.matrix(len(self._lengths)) @ self._vectors
        means.sort_indices()
        entries = vectors.tocoo()
        products = entries.data * means[entries.row // each, entries.col]
        cosines = np.bincount(entries.row, products, queries * each).reshape(queries, each)
        gaps = lengths[:, :, None] - self._lengths[neighbours.rows][:, None, :]
        closeness = np.exp(
            -np.square(gaps, dtype=np.float32) / (2 * self._settings.length_sigma**2)
        )
        penalties = np.einsum("qcn,qn->qc", closeness, neighbours.weights)
        scores: Floats = (cosines * penalties / _ORDERS).astype(np.float32)
        return scores

    def _embed(self, sentences: Ints) -> sparse.csr_array:
        """Unit length for each order. A repeat counts towards the length and earns nothing."""
        keys, rows, orders, repeats = _phrases(sentences)
        columns = np.searchsorted(self._keys, keys).clip(max=len(self._keys) - 1)
        known = self._keys[columns] == keys
        idf = np.where(known, self._idf[columns], np.log(self._settings.documents))
        groups = rows * _ORDERS + orders
        norms = np.sqrt(np.bincount(groups, (idf * repeats) ** 2))
        values = (idf / norms[groups].clip(1e-9)).astype(np.float32)
        shape = (len(sentences), len(self._keys))
        return sparse.csr_array((values[known], (rows[known], columns[known])), shape)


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
