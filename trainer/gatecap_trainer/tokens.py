"""Sentences as tokens, and as padded rows of token ids."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from gatecap import Caption
from gatecap.arrays import Ints
from gatecap.text.tokenizer import WORD_TOKENIZER, Tokenizer
from gatecap.text.vocabulary import END, START, Vocabulary

# No sentence contains the start token, so it can fill the rows.
PAD = START

Tokens = Sequence[str]


@dataclass(frozen=True, slots=True)
class Sentence:
    tokens: tuple[str, ...]
    text: str  # as it was written

    @classmethod
    def of(cls, text: str, tokenizer: Tokenizer = WORD_TOKENIZER) -> Self:
        # Millions of sentences share some thousands of words.
        return cls(tuple(map(sys.intern, tokenizer.split(text))), text)

    @property
    def plain(self) -> str:
        """The tokens with spaces between them: what is embedded, hashed and stored."""
        return " ".join(self.tokens)


def caption_tokens(caption: Caption) -> list[str]:
    return [word.word for word in caption.words]


def token_rows(sentences: Sequence[Tokens], vocabulary: Vocabulary) -> Ints:
    """(sentences, longest + 1): each sentence's words, the end token, then padding."""
    rows = np.full((len(sentences), max(map(len, sentences)) + 1), PAD, np.int64)
    for row, tokens in zip(rows, sentences, strict=True):
        row[: len(tokens) + 1] = [*vocabulary.encode(tokens), END]
    return rows
