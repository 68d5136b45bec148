"""Sentences as the scorers want them: lower-case tokens, one space apart, no punctuation."""

import re
from collections.abc import Callable, Sequence

from pycocoevalcap.tokenizer.ptbtokenizer import PUNCTUATIONS, STANFORD_CORENLP_3_4_1_JAR

from gatecap.errors import SetupError
from gatecap.text.tokenizer import SCRIPT_TOKENIZER, spaced_out
from gatecap.text.vocabulary import split_words
from gatecap_trainer.evaluation.java import run_java
from gatecap_trainer.readers.text import tidy

_CLITIC = re.compile(r"(?<=\w)(n't|'(?:s|re|ve|ll|d|m))\b")
# The tokeniser reads markup as one token, even from one caption into the next.
_OPEN_MARKUP = re.compile(r"<(?!/?\w+>)")
_FOREIGN_LETTER = re.compile(r"[^\W\d\0-\x7f]")
# Of the references. Half of German ones have such a letter, and a few in a hundred English ones.
_FOREIGN_SHARE = 0.25

Tokeniser = Callable[[Sequence[str]], list[str]]


def ptb_tokenise(sentences: Sequence[str]) -> list[str]:
    """Stanford's tokeniser, on which published scores rest. Needs Java."""
    text = "".join(f"{_OPEN_MARKUP.sub('< ', tidy(sentence))}\n" for sentence in sentences)
    output = run_java(
        "tokenizer",
        *("-cp", STANFORD_CORENLP_3_4_1_JAR, "edu.stanford.nlp.process.PTBTokenizer"),
        *("-preserveLines", "-lowerCase"),
        stdin=text,
    )
    lines = output.split("\n")[:-1]
    if len(lines) != len(sentences):
        raise SetupError(
            f"the PTB tokeniser made {len(lines)} lines of {len(sentences)} captions, so scores "
            "would be wrong. Remove markup and control characters from the captions."
        )
    return [
        " ".join(token for token in line.rstrip().split(" ") if token not in PUNCTUATIONS)
        for line in lines
    ]


def plain_tokenise(sentences: Sequence[str]) -> list[str]:
    """The library's own words, with endings such as "'s" split off as Stanford's does."""
    return [_CLITIC.sub(r" \1", " ".join(split_words(sentence))) for sentence in sentences]


def script_tokenise(sentences: Sequence[str]) -> list[str]:
    """Words of any language, and each character of a script without spaces."""
    # The "words" tokenizer leaves a dot on the Turkish İ.
    return [" ".join(SCRIPT_TOKENIZER.split(x.replace("i\u0307", "i"))) for x in sentences]


TOKENISERS: dict[str, Tokeniser] = {
    "PTB": ptb_tokenise,
    "plain": plain_tokenise,
    "words": script_tokenise,
    "characters": script_tokenise,
}


def tokeniser_for(references: Sequence[str], english: str) -> str:
    """The tokeniser's name. Stanford's is for English: it splits "braun/weißer" before the ß."""
    foreign = [text for text in references if _FOREIGN_LETTER.search(text)]
    if len(foreign) <= _FOREIGN_SHARE * len(references):
        return english
    unspaced = sum(spaced_out(text) != text for text in foreign)
    return "characters" if unspaced > _FOREIGN_SHARE * len(references) else "words"
