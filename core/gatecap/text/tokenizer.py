"""Text as tokens, and back. A bundle names its tokenizer, which `TOKENIZERS` holds."""

import re
import unicodedata
from collections.abc import Iterable
from typing import Protocol

# `\w` leaves out combining marks, which Hebrew, Arabic, Indic and Thai words need.
_MARKS = "".join(chr(c) for c in range(0x300, 0x1B00) if unicodedata.category(chr(c))[0] == "M")
_LETTERS = rf"[^\W_]+(?:[{_MARKS}]+[^\W_]*)*"
_WORD = re.compile(rf"{_LETTERS}(?:['-]{_LETTERS})*")


class Tokenizer(Protocol):
    """Stored bundles depend on what a name means, so a change of behaviour needs a new name."""

    name: str

    def split(self, text: str) -> list[str]: ...

    def join(self, tokens: Iterable[str]) -> str: ...


class WordTokenizer:
    """Lower-case words without punctuation. "man's" and "t-shirt" each stay one word."""

    name = "words"

    def split(self, text: str) -> list[str]:
        return _WORD.findall(unicodedata.normalize("NFC", text).lower().replace("’", "'"))

    def join(self, tokens: Iterable[str]) -> str:
        return " ".join(tokens)


WORD_TOKENIZER: Tokenizer = WordTokenizer()
TOKENIZERS = {WORD_TOKENIZER.name: WORD_TOKENIZER}
