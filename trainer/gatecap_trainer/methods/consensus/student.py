"""A cheap stand-in for the text tower, which is too slow to embed a whole corpus on a CPU.

It is a ridge regression from tf-idf. It retrieves better than the tower that taught it, because it
keeps what words mean and loses each sentence's quirks.
"""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from scipy import linalg, sparse
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.preprocessing import normalize

from gatecap.arrays import Floats

_PENALTY = 0.3
_WORD_PAIR_WEIGHT = 0.5


def choose_teachers(sentences: Sequence[str], count: int) -> list[str]:
    """Half at random (`sentences` are shuffled), half for the words that the rest show least."""
    if len(sentences) <= count:
        return list(sentences)
    chosen = list(sentences[: count // 2])
    seen = Counter(word for sentence in chosen for word in sentence.split(" "))
    waiting, level = sentences[count // 2 :], 0
    while len(chosen) < count:
        # Each pass asks for more sightings of every word, until the budget is spent.
        passed_over, level = [], level + 1 + level // 8
        for sentence in waiting:
            words = sentence.split(" ")
            if len(chosen) < count and any(seen[word] < level for word in words):
                chosen.append(sentence)
                seen.update(words)
            else:
                passed_over.append(sentence)
        waiting = passed_over
    return chosen


class Student:
    def __init__(self, texts: Sequence[str], embeddings: Floats) -> None:
        self._vectoriser = TfidfVectorizer(
            ngram_range=(1, 2), token_pattern=r"\S+", sublinear_tf=True, norm=None, dtype=np.float32
        ).fit(texts)
        names = self._vectoriser.get_feature_names_out()
        weights = [_WORD_PAIR_WEIGHT if " " in name else 1 for name in names]
        self._scale = sparse.diags_array(np.array(weights, np.float32))

        # The dual form: there are fewer sentences than features.
        inputs, targets = self._features(texts), normalize(embeddings)
        kernel = np.empty((len(texts), len(texts)), np.float32, order="F")
        for start in range(0, len(texts), 1024):  # whole, the sparse product would be far larger
            kernel[:, start : start + 1024] = (inputs @ inputs[start : start + 1024].T).toarray()
        kernel[np.diag_indices_from(kernel)] += _PENALTY
        factor = linalg.cho_factor(kernel, overwrite_a=True, check_finite=False)
        self.mean: Floats = targets.mean(axis=0)
        self._weights = inputs.T @ linalg.cho_solve(factor, targets - self.mean, check_finite=False)

    def embed(self, texts: Sequence[str]) -> Floats:
        """Less `mean`, the mean of the teachers' unit embeddings."""
        embedded: Floats = self._features(texts) @ self._weights
        return embedded

    def _features(self, texts: Sequence[str]) -> sparse.csr_array:
        return sparse.csr_array(normalize(self._vectoriser.transform(texts) @ self._scale))
