"""Are captions written or retrieved? Measures against the training sentences nearest each photo."""

from collections.abc import Collection, Sequence

import numpy as np
from sklearn.neighbors import NearestNeighbors

from gatecap.arrays import Floats
from gatecap.text.vocabulary import Vocabulary, split_words
from gatecap_trainer.evaluation.agreement import Agreement, Neighbours
from gatecap_trainer.evaluation.scores import tokenise
from gatecap_trainer.papers.study.supervised import Described
from gatecap_trainer.tokens import token_rows

NEAREST_SENTENCES = 25  # about five photos' worth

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
    """Of each photo's sentences, the one most like the others: a caption with no decoder."""
    sentences = [split_words(text) for own in nearest for text in own]
    vocabulary = Vocabulary(sorted({word for words in sentences for word in words}))
    rows = np.arange(len(sentences)).reshape(len(nearest), -1)
    neighbours = Neighbours(rows, np.full(rows.shape, 1 / rows.shape[1], np.float32))
    agreement = Agreement(token_rows(sentences, vocabulary))
    scores = agreement.of_nearest(rows.shape[1], neighbours)
    return [own[best] for own, best in zip(nearest, scores.argmax(axis=1), strict=True)]


def _cider(captions: Sequence[str], references: Sentences) -> float:
    return float(tokenise(captions, references).photo_ciders().mean())


def _plain(text: str) -> str:
    return " ".join(split_words(text))
