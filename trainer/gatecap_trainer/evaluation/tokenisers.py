"""Sentences as the scorers want them: lower-case tokens, one space apart, no punctuation."""

import re
from collections.abc import Sequence

from pycocoevalcap.tokenizer.ptbtokenizer import PUNCTUATIONS, STANFORD_CORENLP_3_4_1_JAR

from gatecap.errors import SetupError
from gatecap.text.vocabulary import split_words
from gatecap_trainer.evaluation.java import run_java
from gatecap_trainer.readers.text import tidy

_CLITIC = re.compile(r"(?<=\w)(n't|'(?:s|re|ve|ll|d|m))\b")
# The tokeniser reads markup as one token, even from one caption into the next.
_OPEN_MARKUP = re.compile(r"<(?!/?\w+>)")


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
