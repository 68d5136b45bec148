"""The share of held-out sentences that a learnt spelling restores exactly, from their tokens.

python benchmarks/spelling.py sentences.txt.gz ...
"""

import argparse
import gzip
import random
import re
from pathlib import Path

from gatecap.decoding.spelling import Speller, sentence_case
from gatecap.text.tokenizer import tokenizer_for
from gatecap_trainer.data.spelling import learn_spelling
from gatecap_trainer.tokens import Sentence


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("texts", nargs="+", type=Path, help="gzipped UTF-8, a sentence a line")
    parser.add_argument("--sentences", type=int, default=3000, help="to learn from")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    print("text", "held out", "sentence case", "learnt", "learnt, but for the end", sep="\t")
    for path in arguments.texts:
        lines = gzip.decompress(path.read_bytes()).decode().splitlines()
        random.Random(arguments.seed).shuffle(lines)
        tokenizer, size = tokenizer_for(lines), min(arguments.sentences, len(lines) * 4 // 5)
        sentences = [Sentence.of(_published(x), tokenizer) for x in lines[: size + 2000]]
        learnt = [Sentence.of(x, tokenizer) for x in lines[:size]]
        seen = {x.tokens for x in learnt}
        held = [x for x in sentences[size:] if x.tokens and x.tokens not in seen]
        words = {word for tokens in seen for word in tokens}
        plain, own = (
            [Speller(spelling, tokenizer, words).spell(x.tokens) for x in held]
            for spelling in (sentence_case(), learn_spelling(learnt, tokenizer, words))
        )
        shares = [
            sum(x.rstrip(ends) == y.text.rstrip(ends) for x, y in zip(spelt, held, strict=True))
            / len(held)
            for spelt, ends in ((plain, ""), (own, ""), (own, ".。"))
        ]
        print(path, len(held), *(f"{share:.1%}" for share in shares), sep="\t")


def _published(line: str) -> str:
    """Nobody wants a double space or " ." back."""
    return re.sub(r"\.+$", ".", re.sub(r" ([.,])", r"\1", " ".join(line.split())))


if __name__ == "__main__":
    main()
