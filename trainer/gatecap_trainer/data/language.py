"""Whether a text is English, which the built-in names, plurals and prompts are."""

from collections.abc import Sequence

import chardet

from gatecap_trainer.tokens import Sentence

_SAMPLED_SENTENCES = 500


def is_english(sentences: Sequence[Sentence]) -> bool:
    """`sentences` are shuffled. Accented words are left out, or a menu would pass for French."""
    words = [word for sentence in sentences[:_SAMPLED_SENTENCES] for word in sentence.tokens]
    plain = [word for word in words if word.isascii()]
    language = chardet.detect(" ".join(plain).encode())["language"]
    return language == "en" and len(plain) > len(words) / 2
