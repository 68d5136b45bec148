"""The training text: read, shuffled, and filtered by length and by how common its words are."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from gatecap.errors import SetupError
from gatecap.options import MAX_WORDS
from gatecap.text.tokenizer import TOKENIZERS
from gatecap_trainer.recipes.schema import Text
from gatecap_trainer.tokens import Sentence
from gatecap_trainer.vector_cache import key_of

MIN_SENTENCES = 20

# What people write when the picture to be described did not load.
_PICTURE = "(?:image|picture|photo|photograph)s?"
_NO_PICTURE = re.compile(
    rf"^(?:there (?:is|are) )?no {_PICTURE}\b"
    rf"|\bno {_PICTURE} (?:here|to|is|was|available|displayed|shown|on this|in this)\b"
    rf"|^(?:the |this )?{_PICTURE} (?:did|does|is|was|will)(?: not|n't) "
    r"(?:load|appear|show|display|available|have a photo)"
    r"|\b(?:unable to|can ?not|can't|do not|don't) (?:see|view|load|describe) "
    rf"(?:\w+ )?(?:{_PICTURE}|scene)\b"
    rf"|\b{_PICTURE} (?:\w+ )?to (?:describe|provide a caption)\b"
)


@dataclass(frozen=True)
class Corpus:
    sentences: list[Sentence]
    words: list[str]  # the vocabulary, commonest first
    dropped: dict[str, int]  # how many sentences, by reason
    rules: Text  # as applied, after any loosening

    def digest(self) -> str:
        return key_of("\n".join(x.plain for x in self.sentences).encode()).hex()


def build_corpus(texts: Iterable[str], rules: Text) -> Corpus:
    counts: Counter[str] = Counter()
    distinct: dict[tuple[str, ...], Sentence] = {}
    read = empty = pictureless = 0
    for text in texts:
        read += 1
        sentence = Sentence.of(text, TOKENIZERS[rules.tokenizer])
        if not sentence.tokens:
            empty += 1
            continue
        if rules.drop_non_descriptions and _NO_PICTURE.search(sentence.plain):
            pictureless += 1
            continue
        counts.update(sentence.tokens)
        # Of several spellings, the same one whatever their order.
        if text <= distinct.get(sentence.tokens, sentence).text:
            distinct[sentence.tokens] = sentence
    # Sorting by hash shuffles the same way whatever order the files were in.
    sentences = sorted(
        distinct.values(), key=lambda x: key_of(f"{rules.shuffle_seed}:{x.plain}".encode())
    )
    dropped = {"no words": empty, "describing no picture": pictureless}
    dropped["repeats of another"] = read - empty - pictureless - len(sentences)

    lengths = np.array([len(sentence.tokens) for sentence in sentences], np.int64)
    rules = _loosen_lengths(rules, lengths)
    dropped[f"under {rules.min_words} words"] = int((lengths < rules.min_words).sum())
    dropped[f"over {rules.max_words} words"] = int((lengths > rules.max_words).sum())
    fitting = np.flatnonzero((lengths >= rules.min_words) & (lengths <= rules.max_words))
    sentences = [sentences[at] for at in fitting]

    passes = np.array([_highest_count_passed(x, counts, rules.max_unknown) for x in sentences])
    if sentences and rules.keep_at_least:
        needed = int(np.quantile(passes, 1 - rules.keep_at_least, method="lower"))
        rules = rules.model_copy(update={"min_count": min(rules.min_count, needed)})
    kept = [sentences[at] for at in np.flatnonzero(passes >= rules.min_count)]
    dropped[f"words seen under {rules.min_count} times"] = len(sentences) - len(kept)
    dropped = {reason: count for reason, count in dropped.items() if count}

    if len(kept) < MIN_SENTENCES:
        reasons = ", ".join(f"{count:,} for {reason}" for reason, count in dropped.items())
        raise SetupError(
            f"only {len(kept)} of {read:,} sentences can be used, and training needs "
            f"{MIN_SENTENCES} at the very least. Dropped: {reasons or 'none'}. "
            "Give more text, or loosen the recipe's [text] settings."
        )
    used = {word for sentence in kept for word in sentence.tokens}
    common = (word for word in used if counts[word] >= rules.min_count)
    return Corpus(kept, sorted(common, key=lambda word: (-counts[word], word)), dropped, rules)


def _loosen_lengths(rules: Text, lengths: np.ndarray) -> Text:
    """Shop titles are short and catalogue entries long: move a limit that would drop too many."""
    if not len(lengths) or not rules.keep_at_least:
        return rules
    tail = (1 - rules.keep_at_least) / 2
    shortest, longest = np.quantile(lengths, [tail, 1 - tail], method="nearest").tolist()
    return rules.model_copy(
        update={
            "min_words": min(rules.min_words, shortest),
            "max_words": min(max(rules.max_words, longest), MAX_WORDS),
        }
    )


def _highest_count_passed(sentence: Sentence, counts: Counter[str], max_unknown: float) -> int:
    """The highest `min_count` that leaves no more than `max_unknown` of the words unknown."""
    ranked = sorted(map(counts.__getitem__, sentence.tokens))
    return ranked[min(int(max_unknown * len(ranked)), len(ranked) - 1)]
