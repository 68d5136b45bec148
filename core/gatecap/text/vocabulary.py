"""Words and their token ids."""

from collections.abc import Iterable, Sequence

from gatecap.text.tokenizer import WORD_TOKENIZER

START, END, UNKNOWN = 0, 1, 2
SPECIAL_TOKENS = ("<start>", "<end>", "<unknown>")

split_words = WORD_TOKENIZER.split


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
