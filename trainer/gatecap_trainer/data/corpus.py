"""The training text: read, shuffled, and filtered by length and by how common its words are."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import chardet
import numpy as np

from gatecap.errors import SetupError
from gatecap.options import MAX_WORDS
from gatecap.text.tokenizer import TOKENIZERS, Tokenizer, is_character, tokenizer_for
from gatecap_trainer.recipes.schema import AUTO, Text
from gatecap_trainer.tokens import Sentence
from gatecap_trainer.vector_cache import key_of

MIN_SENTENCES = 20
_LANGUAGE_SAMPLE = 500  # sentences
_CHARACTERS_A_WORD = 2  # in a script without spaces, for the limits on length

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


class Dropped(NamedTuple):
    place: int  # among the texts that were given, from 0
    text: str
    reason: str


@dataclass(frozen=True)
class Corpus:
    sentences: list[Sentence]  # each once
    weights: list[int]  # how often each was given
    words: list[str]  # the vocabulary, commonest first
    dropped_lines: list[Dropped] = field(compare=False)
    rules: Text  # as applied, after any loosening, and with each "auto" decided

    @property
    def tokenizer(self) -> Tokenizer:
        return TOKENIZERS[self.rules.tokenizer]

    @property
    def is_english(self) -> bool:
        return bool(self.rules.english)

    @property
    def dropped(self) -> dict[str, int]:
        """How many lines, by reason, the commonest first."""
        return dict(Counter(line.reason for line in self.dropped_lines).most_common())

    def tokens_for(self, words: int) -> int:
        """A limit on a caption's words as one on its tokens, where those are characters."""
        tokens = sum(len(sentence.tokens) for sentence in self.sentences)
        return min(round(words * tokens / sum(map(_length, self.sentences))), MAX_WORDS)

    def digest(self) -> str:
        return key_of("\n".join(x.plain for x in self.sentences).encode()).hex()


def build_corpus(texts: Iterable[str], rules: Text) -> Corpus:
    texts = list(texts)
    if rules.tokenizer == AUTO:
        rules = rules.model_copy(update={"tokenizer": tokenizer_for(texts).name})
    distinct, keys = _distinct(texts, TOKENIZERS[rules.tokenizer])
    # Sorting by hash shuffles the same way whatever order the files were in.
    sentences = sorted(distinct, key=lambda x: key_of(f"{rules.shuffle_seed}:{x.plain}".encode()))
    weights = Counter(keys)
    reasons: dict[tuple[str, ...], str] = {}

    def drop(reason: str, flags: Iterable[object]) -> list[Sentence]:
        reasons.update((x.tokens, reason) for x, flag in zip(sentences, flags, strict=True) if flag)
        return [x for x in sentences if x.tokens not in reasons]

    sentences = drop("no words", (not x.tokens for x in sentences))
    if rules.drop_non_descriptions:
        sentences = drop("describing no picture", (_NO_PICTURE.search(x.plain) for x in sentences))
    counts = Counter(word for x in sentences for word in x.tokens * weights[x.tokens])

    rules = _loosen_lengths(rules, np.array(list(map(_length, sentences)), np.int64))
    shortest, longest = rules.min_words, rules.max_words
    sentences = drop(f"under {shortest} words", (_length(x) < shortest for x in sentences))
    sentences = drop(f"over {longest} words", (_length(x) > longest for x in sentences))
    sentences = drop(f"over {MAX_WORDS} characters", (len(x.tokens) > MAX_WORDS for x in sentences))

    passes = np.array([_highest_count_passed(x, counts, rules.max_unknown) for x in sentences])
    if sentences and rules.keep_at_least:
        needed = int(np.quantile(passes, 1 - rules.keep_at_least, method="lower"))
        rules = rules.model_copy(update={"min_count": min(rules.min_count, needed)})
    sentences = drop(f"words seen under {rules.min_count} times", passes < rules.min_count)

    if rules.english == AUTO:
        rules = rules.model_copy(update={"english": _is_english(sentences)})
    used = {word for sentence in sentences for word in sentence.tokens}
    common = (word for word in used if counts[word] >= rules.min_count)
    corpus = Corpus(
        sentences,
        [weights[x.tokens] for x in sentences],
        sorted(common, key=lambda word: (-counts[word], word)),
        [Dropped(at, texts[at], reasons[key]) for at, key in enumerate(keys) if key in reasons],
        rules,
    )
    if len(sentences) < MIN_SENTENCES:
        dropped = ", ".join(f"{count:,} for {reason}" for reason, count in corpus.dropped.items())
        raise SetupError(
            f"only {len(sentences)} different sentences of the {len(texts):,} given can be used, "
            f"and training needs {MIN_SENTENCES} at the very least. Dropped: {dropped or 'none'}. "
            "Give more text, or loosen the recipe's [text] settings."
        )
    return corpus


def _distinct(
    texts: Sequence[str], tokenizer: Tokenizer
) -> tuple[list[Sentence], list[tuple[str, ...]]]:
    """The different sentences, and each text's tokens."""
    distinct: dict[tuple[str, ...], Sentence] = {}
    keys = []
    for text in texts:
        sentence = Sentence.of(text, tokenizer)
        first = distinct.setdefault(sentence.tokens, sentence)
        if text < first.text:  # of several spellings, the same one whatever their order
            distinct[first.tokens] = Sentence(first.tokens, text)
        keys.append(first.tokens)
    return list(distinct.values()), keys


def _is_english(sentences: Sequence[Sentence]) -> bool:
    """`sentences` are shuffled. Accented words are left out, or a menu would pass for French."""
    words = [word for sentence in sentences[:_LANGUAGE_SAMPLE] for word in sentence.tokens]
    plain = [word for word in words if word.isascii()]
    language = chardet.detect(" ".join(plain).encode())["language"]
    return language == "en" and len(plain) > len(words) / 2


def _length(sentence: Sentence) -> int:
    """A sentence's length in words."""
    characters = 0 if sentence.text.isascii() else sum(map(is_character, sentence.tokens))
    return len(sentence.tokens) - characters + math.ceil(characters / _CHARACTERS_A_WORD)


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
