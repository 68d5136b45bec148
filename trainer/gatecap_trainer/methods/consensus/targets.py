"""The memory's sentences as the decoder writes them: its vocabulary, and their object words."""

import numpy as np
from scipy import sparse

from gatecap.arrays import Ints
from gatecap.text.labels import LabelTable
from gatecap.text.vocabulary import SPECIAL_TOKENS, UNKNOWN, Vocabulary
from gatecap_trainer.tokens import row_words


class Targets:
    """`sentences` are rows of the whole corpus's tokens, and `chosen` those to be imitated."""

    def __init__(
        self,
        sentences: Ints,
        chosen: Ints,
        corpus_vocabulary: Vocabulary,
        labels: LabelTable,
        max_vocabulary: int,
    ) -> None:
        # The decoder needs only the words that its targets use.
        counts = np.bincount(sentences[chosen.ravel()].ravel())
        counts[: len(SPECIAL_TOKENS)] = 0
        commonest = np.argsort(-counts, kind="stable")[:max_vocabulary]
        self.vocabulary = Vocabulary(corpus_vocabulary.tokens[x] for x in commonest if counts[x])
        self.labels = labels
        self.to_corpus = np.array(corpus_vocabulary.encode(self.vocabulary.tokens))
        self.rows = np.array(self.vocabulary.encode(corpus_vocabulary.tokens))[sentences]
        self.is_object, mentions = find_objects(sentences, corpus_vocabulary, labels)
        self.names = mentions.sign()  # (sentences, labels)
        self._sayable = (self.rows != UNKNOWN).all(axis=1)

    def draw(self, options: Ints, random: np.random.Generator) -> Ints:
        """One sentence from each row of `options`, and one with no unknown word if there is any."""
        draws = random.random(options.shape) + self._sayable[options]
        drawn: Ints = options[np.arange(len(options)), draws.argmax(axis=1)]
        return drawn


def find_objects(
    rows: Ints, vocabulary: Vocabulary, labels: LabelTable
) -> tuple[np.ndarray, sparse.csr_array]:
    """Which tokens name objects, and how often each row names each label."""
    is_object = np.zeros(rows.shape, bool)
    places = []
    for at, row in enumerate(rows):
        for label, start, end in labels.mentions(row_words(row, vocabulary)):
            is_object[at, start:end] = True
            places.append((at, label))
    coordinates = np.array(places, np.int64).reshape(-1, 2).T
    ones, shape = np.ones(len(places), np.float32), (len(rows), len(labels))
    return is_object, sparse.csr_array((ones, tuple(coordinates)), shape)
