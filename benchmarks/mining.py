"""Time and memory to read and mine a corpus of the paper's size, and a tenth of it.

The sentences are generated. Their parse is known, so spaCy is timed on a sample and extrapolated.
"""

import argparse
import multiprocessing
import random
import resource
import time
from collections.abc import Sequence
from itertools import accumulate
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from gatecap.arrays import Ints
from gatecap.options import MAX_WORDS
from gatecap.text.labels import LabelTable
from gatecap_trainer.data.corpus import build_corpus
from gatecap_trainer.papers.honda.mining import mine
from gatecap_trainer.papers.honda.parser import NO_NOUN, AdjectiveParser
from gatecap_trainer.papers.honda.settings import HondaRecipe
from gatecap_trainer.readers.labels import builtin_labels
from gatecap_trainer.readers.sentences import read_sentences
from gatecap_trainer.recipes.loading import load_recipe
from gatecap_trainer.tokens import Sentence

ADJECTIVES = ("small", "large", "old", "red", "white", "wooden", "young", "shiny")
RELATIONS = ("on a", "next to the", "in front of a", "with a", "standing near the")
OTHER_WORDS = [f"word{number}" for number in range(30_000)]


def write_corpus(path: Path, count: int) -> None:
    """About 12 words each. Objects and other words are as uneven as in real text (Zipf's law)."""
    chance, names = random.Random(0), [label.name for label in builtin_labels("everyday")]
    name_weights, word_weights = (
        list(accumulate(1 / rank for rank in range(1, len(x) + 1))) for x in (names, OTHER_WORDS)
    )
    with path.open("w") as file:
        for _ in range(count):
            first, second = chance.choices(names, cum_weights=name_weights, k=2)
            rest = chance.choices(OTHER_WORDS, cum_weights=word_weights, k=chance.randint(2, 8))
            adjective, relation = chance.choice(ADJECTIVES), chance.choice(RELATIONS)
            print("A", adjective, first, relation, second, *rest, end=".\n", file=file)


def measure(path: Path, parser: str) -> None:
    recipe, parsed = load_recipe("honda-b"), 0
    assert isinstance(recipe, HondaRecipe)

    def known_parse(sentences: Sequence[Sentence]) -> Ints:
        nonlocal parsed
        parsed += len(sentences)
        places = np.full((len(sentences), MAX_WORDS), NO_NOUN)
        places[:, 1] = 2
        return places

    started = time.process_time()
    corpus = build_corpus(read_sentences(path), recipe.text)
    read = time.process_time()
    mined = mine(
        corpus.sentences, LabelTable(builtin_labels("everyday")), recipe.mining, known_parse
    )
    ended, parse = time.process_time(), AdjectiveParser(parser).parse
    parse(corpus.sentences[:10])
    loaded = time.process_time()
    parse(corpus.sentences[:1000])
    parsing = (time.process_time() - loaded) / 1000 * parsed
    print(
        f"{len(corpus.sentences):,} sentences kept: reading {read - started:.1f} s, "
        f"mining {ended - read:.1f} s ({len(mined.pairs):,} pairs), "
        f"peak {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.2f} GB; "
        f"parsing {parsed:,} of them {parsing / 60:.0f} min (extrapolated)"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sentences", type=int, default=3_000_000)
    parser.add_argument("--parser", default="en_core_web_sm")
    arguments = parser.parse_args()
    with TemporaryDirectory() as scratch:
        for count in (arguments.sentences // 10, arguments.sentences):
            write_corpus(path := Path(scratch, "corpus.txt"), count)
            # A process each, so that each has its own peak of memory.
            child = multiprocessing.Process(target=measure, args=(path, arguments.parser))
            child.start()
            child.join()


if __name__ == "__main__":
    main()
