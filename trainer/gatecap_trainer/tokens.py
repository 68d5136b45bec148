"""Sentences as padded rows of token ids."""

from collections.abc import Sequence

import numpy as np

from gatecap.arrays import Ints
from gatecap.text.vocabulary import END, START, Vocabulary

# No sentence contains the start token, so it can fill the rows.
PAD = START


def token_rows(sentences: Sequence[str], vocabulary: Vocabulary) -> Ints:
    """(sentences, longest + 1): each sentence's words, the end token, then padding."""
    longest = max(sentence.count(" ") + 1 for sentence in sentences)
    rows = np.full((len(sentences), longest + 1), PAD, np.int64)
    for row, sentence in zip(rows, sentences, strict=True):
        tokens = [*vocabulary.encode(sentence.split(" ")), END]
        row[: len(tokens)] = tokens
    return rows


def row_words(row: Ints, vocabulary: Vocabulary) -> list[str]:
    return [vocabulary.tokens[token] for token in row.tolist() if token not in (PAD, END)]
