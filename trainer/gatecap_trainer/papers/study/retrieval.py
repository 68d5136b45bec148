"""Are captions written or retrieved? Measures against the training sentences nearest each photo."""

from collections.abc import Collection, Sequence

import numpy as np
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.neighbors import NearestNeighbors

from gatecap.arrays import Floats
from gatecap.text.vocabulary import split_words
from gatecap_trainer.evaluation.scores import tokenise
from gatecap_trainer.papers.study.supervised import Described

NEAREST_SENTENCES = 25  # about five photos' worth
_ORDERS, _LENGTH_SIGMA = 4, 6.0
# CIDEr counts a phrase once for each photo's five sentences, in sets of a few thousand photos.
_SENTENCES_A_PHOTO, _PHOTOS = 5, 2000

Sentences = Sequence[Sequence[str]]  # for each photo


def nearest_captions(queries: Floats, train: Described) -> list[list[str]]:
    """The captions of the nearest training photos, the same number for every query."""
    search = NearestNeighbors(n_neighbors=min(NEAREST_SENTENCES, len(train.vectors)))
    found = search.fit(train.vectors).kneighbors(queries, return_distance=False)
    texts = [[text for at in photos for text in train.captions[at]] for photos in found]
    count = min(NEAREST_SENTENCES, *map(len, texts))
    return [own[:count] for own in texts]


def retrieval_measures(
    captions: Sequence[str], references: Sentences, nearest: Sentences, training: Collection[str]
) -> dict[str, float]:
    known = set(map(_plain, training))
    return {
        "copied": sum(_plain(caption) in known for caption in captions) / len(captions),
        "CIDEr_against_neighbours": _cider(captions, nearest),
        "neighbours_CIDEr": _cider(most_agreed(nearest), references),
    }


def most_agreed(nearest: Sentences) -> list[str]:
    """Of each photo's sentences, the one most like the others, in the manner of CIDEr-D."""
    # With its end as a word, so that breaking off mid-phrase ("with a") never pays.
    texts = [f"{_plain(text)} ." for own in nearest for text in own]
    shape = len(nearest), len(nearest[0])
    cosines = np.zeros(shape)
    for order in range(1, min(_ORDERS, max(len(x.split()) for x in texts)) + 1):
        phrases = CountVectorizer(token_pattern=r"\S+", ngram_range=(order, order))
        counts = phrases.fit_transform(texts)
        shares = 1 - (1 - counts.getnnz(axis=0) / (len(texts) + 1)) ** _SENTENCES_A_PHOTO
        idf = -np.log(shares.clip(1 / _PHOTOS))
        # A repeat counts towards the length, and earns nothing.
        norms = np.sqrt(counts.power(2) @ idf**2).clip(1e-9)
        vectors = counts.sign().multiply(idf).multiply(1 / norms[:, None]).tocsr()
        for at, row in enumerate(cosines):
            own = vectors[at * len(row) : (at + 1) * len(row)]
            row += (own @ own.T).toarray().mean(axis=1)
    lengths = np.array([len(text.split()) for text in texts]).reshape(shape)
    gaps = lengths[:, :, None] - lengths[:, None, :]
    scores = cosines * np.exp(-(gaps**2) / (2 * _LENGTH_SIGMA**2)).mean(axis=2)
    return [own[best] for own, best in zip(nearest, scores.argmax(axis=1), strict=True)]


def _cider(captions: Sequence[str], references: Sentences) -> float:
    return float(tokenise(captions, references).photo_ciders().mean())


def _plain(text: str) -> str:
    return " ".join(split_words(text))
