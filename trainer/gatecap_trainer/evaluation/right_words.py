"""Which words of a caption say something, and which of those are true of the photo."""

from collections.abc import Iterable, Sequence
from functools import cache

from gatecap.text.tokenizer import SCRIPT_TOKENIZER
from gatecap.text.vocabulary import split_words
from gatecap_trainer.english import FUNCTION_WORDS
from gatecap_trainer.evaluation.grounding import category_mentions, true_categories


def is_content_word(word: str) -> bool:
    return word.lower() not in FUNCTION_WORDS


def right_words(
    words: Sequence[str], references: Sequence[str], tags: Iterable[str] = ()
) -> list[bool]:
    """For each word of a caption, whether it is right.

    It is if a reference holds it, in the singular or the plural, or if it names a COCO category
    that the references or the photo's tags have. A true word that nobody wrote counts as wrong.
    """
    words = [plain(word) for word in words]
    written = {plain(word) for text in references for word in split_words(text)}
    # A model's tokens may be words or characters.
    written |= {
        word for text in references if not text.isascii() for word in SCRIPT_TOKENIZER.split(text)
    }
    written |= {part for word in written for part in word.split("-")}
    plurals = {form for word in written if is_content_word(word) for form in with_plurals(word)}
    right = [word in plurals or not written.isdisjoint(with_plurals(word)) for word in words]
    true = true_categories(references, tags)
    for category, start, end in category_mentions(words):
        if category in true:
            right[start:end] = [True] * (end - start)
    return right


def plain(word: str) -> str:
    """The word in lower case, with no possessive ending."""
    return word.strip().lower().removesuffix("'s")


@cache
def with_plurals(word: str) -> frozenset[str]:
    """The word and its plurals, of which "person" and "fish" have a regular one too."""
    if not word or not is_content_word(word):
        return frozenset({word})
    import inflect  # takes a second, and most measures never need it

    return frozenset({word, f"{word}s", inflect.engine().plural_noun(word)})
