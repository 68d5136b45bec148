"""Words and their token ids."""

import re
import unicodedata
from collections.abc import Iterable, Sequence

START, END, UNKNOWN = 0, 1, 2
SPECIAL_TOKENS = ("<start>", "<end>", "<unknown>")

# `\w` leaves out combining marks, which Hebrew, Arabic, Indic and Thai words need.
_MARKS = "".join(chr(c) for c in range(0x300, 0x1B00) if unicodedata.category(chr(c))[0] == "M")
_LETTERS = rf"[^\W_]+(?:[{_MARKS}]+[^\W_]*)*"
_WORD = re.compile(rf"{_LETTERS}(?:['-]{_LETTERS})*")


def split_words(text: str) -> list[str]:
    """Lower-case words without punctuation. "man's" and "t-shirt" each stay one word."""
    return _WORD.findall(unicodedata.normalize("NFC", text).lower().replace("’", "'"))


class Vocabulary:
    """The special tokens, then `words` in order."""

    def __init__(self, words: Iterable[str]) -> None:
        self.words = tuple(words)
        self.tokens = SPECIAL_TOKENS + self.words
        self._ids = {word: token for token, word in enumerate(self.tokens)}

    def __len__(self) -> int:
        return len(self.tokens)

    def __contains__(self, word: str) -> bool:
        return word in self._ids

    def encode(self, words: Sequence[str]) -> list[int]:
        return [self._ids.get(word, UNKNOWN) for word in words]
