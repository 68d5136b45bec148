"""Text as tokens, and back. A bundle names its tokenizer, which `TOKENIZERS` holds."""

import re
import unicodedata
from collections.abc import Iterable

# `\w` leaves out combining marks, which Hebrew, Arabic, Indic and Thai words need.
_MARKS = "".join(chr(c) for c in range(0x300, 0x1B00) if unicodedata.category(chr(c))[0] == "M")
_LETTERS = rf"[^\W_]+(?:[{_MARKS}]+[^\W_]*)*"
_WORD = re.compile(rf"{_LETTERS}(?:['-]{_LETTERS})*")

# The blocks of the scripts that put no spaces between words. Korean has spaces.
UNSPACED_BLOCKS = (
    "\u0e00-\u109f\ua9e0-\ua9ff\uaa60-\uaa7f\u1780-\u17ff"  # Thai, Lao, Tibetan, Myanmar, Khmer
    "\u3040-\u30ff\u31f0-\u31ff\uff66-\uff9f\U0001b000-\U0001b16f"  # kana
    "\u3005-\u3007\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U0003ffff"  # Han
)
# With the voicing marks of kana, Myanmar's later tones, and the dot that ends a Tibetan syllable.
ATTACHED_MARKS = f"{_MARKS}\u3099\u309a\ua9e5\uaa7b-\uaa7d\u0f0b"
_CHARACTER = re.compile(rf"((?=\w)[{UNSPACED_BLOCKS}][{ATTACHED_MARKS}]*)")
# A few names in another script do not change how a text is split.
_MIN_SCRIPTS_SHARE = 0.02


class Tokenizer:
    """Lower-case words without punctuation. "man's" and "t-shirt" each stay one word."""

    # Stored bundles depend on what a name means, so a change of behaviour needs a new name.
    name = "words"

    def split(self, text: str) -> list[str]:
        return _WORD.findall(unicodedata.normalize("NFC", text).lower().replace("’", "'"))

    def join(self, tokens: Iterable[str]) -> str:
        return " ".join(tokens)


class ScriptTokenizer(Tokenizer):
    """As "words", but each character of a script without spaces is a token, with its marks."""

    name = "scripts"

    def split(self, text: str) -> list[str]:
        # `lower` would leave the dot of the Turkish capital behind as a mark.
        parts = _CHARACTER.split(unicodedata.normalize("NFC", text).replace("İ", "i"))
        return [
            token
            for at, part in enumerate(parts)
            for token in ([part] if at % 2 else WORD_TOKENIZER.split(part))
        ]

    def join(self, tokens: Iterable[str]) -> str:
        text = last = ""
        for token in tokens:
            is_spaced = last and not is_character(last) and not is_character(token)
            text, last = f"{text} {token}" if is_spaced else text + token, token
        return text


WORD_TOKENIZER = Tokenizer()
SCRIPT_TOKENIZER: Tokenizer = ScriptTokenizer()
TOKENIZERS = {x.name: x for x in (WORD_TOKENIZER, SCRIPT_TOKENIZER)}


def is_character(token: str) -> bool:
    """Whether it is one character of a script without spaces, and so perhaps part of a word."""
    return bool(_CHARACTER.fullmatch(token))


def spaced_out(text: str) -> str:
    """The text with a space either side of each character of a script that has none."""
    return _CHARACTER.sub(r" \1 ", text)


def tokenizer_for(texts: Iterable[str]) -> Tokenizer:
    """The one to train with: "words", which older releases have, unless the texts need more."""
    differs = [
        not x.isascii() and SCRIPT_TOKENIZER.split(x) != WORD_TOKENIZER.split(x) for x in texts
    ]
    return SCRIPT_TOKENIZER if sum(differs) > _MIN_SCRIPTS_SHARE * len(differs) else WORD_TOKENIZER
