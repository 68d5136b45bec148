"""A cheap stand-in for the text tower, which is too slow to embed a whole corpus on a CPU.

It is a ridge regression from tf-idf. It retrieves better than the tower that taught it, because it
keeps what words mean and loses each sentence's quirks.
"""

from collections import Counter
from collections.abc import Sequence
from typing import Self

import numpy as np
import torch
from scipy import linalg, sparse
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.preprocessing import normalize

from gatecap.arrays import Floats
from gatecap_trainer.captioner.settings import StudentSettings
from gatecap_trainer.tensor_files import Tensors
from gatecap_trainer.tokens import Sentence


def choose_teachers(sentences: Sequence[Sentence], count: int) -> list[Sentence]:
    """Half at random (`sentences` are shuffled), half for the words that the rest show least."""
    if len(sentences) <= count:
        return list(sentences)
    chosen = list(sentences[: count // 2])
    seen = Counter(word for sentence in chosen for word in sentence.tokens)
    waiting, level = sentences[count // 2 :], 0
    while len(chosen) < count:
        # Each pass asks for more sightings of every word, until the budget is spent.
        passed_over, level = [], level + 1 + level // 8
        for sentence in waiting:
            words = sentence.tokens
            if len(chosen) < count and any(seen[word] < level for word in words):
                chosen.append(sentence)
                seen.update(words)
            else:
                passed_over.append(sentence)
        waiting = passed_over
    return chosen


class Student:
    """All of it is in `tensors`, so that a run can store it."""

    def __init__(self, tensors: Tensors) -> None:
        self.tensors = tensors
        self._vectoriser = _vectoriser(tensors["terms"].numpy().tobytes().decode().split("\n"))
        self._vectoriser.idf_ = tensors["idf"].numpy()

    @classmethod
    def fit(cls, texts: Sequence[str], embeddings: Floats, settings: StudentSettings) -> Self:
        counted = _vectoriser().fit(texts)
        terms = counted.get_feature_names_out()
        scale = np.array([settings.word_pair_weight if " " in x else 1 for x in terms], np.float32)

        # The dual form: there are fewer sentences than features.
        inputs, targets = _features(counted, scale, texts), normalize(embeddings)
        kernel = np.empty((len(texts), len(texts)), np.float32, order="F")
        for start in range(0, len(texts), 1024):  # whole, the sparse product would be far larger
            kernel[:, start : start + 1024] = (inputs @ inputs[start : start + 1024].T).toarray()
        kernel[np.diag_indices_from(kernel)] += settings.ridge_penalty
        factor = linalg.cho_factor(kernel, overwrite_a=True, check_finite=False)
        mean = targets.mean(axis=0)
        arrays = {
            "terms": np.frombuffer(bytearray("\n".join(terms).encode()), np.uint8),
            "idf": counted.idf_,
            "scale": scale,
            "mean": mean,
            "weights": inputs.T @ linalg.cho_solve(factor, targets - mean, check_finite=False),
        }
        return cls({name: torch.from_numpy(array) for name, array in arrays.items()})

    def embed(self, texts: Sequence[str]) -> Floats:
        """Less the tensor "mean", which is that of the teachers' unit embeddings."""
        features = _features(self._vectoriser, self.tensors["scale"].numpy(), texts)
        embedded: Floats = features @ self.tensors["weights"].numpy()
        return embedded


def _vectoriser(terms: list[str] | None = None) -> TfidfVectorizer:
    return TfidfVectorizer(
        vocabulary=terms,
        ngram_range=(1, 2),
        token_pattern=r"\S+",
        sublinear_tf=True,
        norm=None,
        dtype=np.float32,
    )


def _features(vectoriser: TfidfVectorizer, scale: Floats, texts: Sequence[str]) -> sparse.csr_array:
    return sparse.csr_array(normalize(vectoriser.transform(texts) @ sparse.diags_array(scale)))
