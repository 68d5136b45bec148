"""The words of a text that a photo does not show: brands, makers, years and product codes."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from itertools import pairwise

from gatecap.text.labels import Label, LabelTable
from gatecap.text.pieces import cut
from gatecap_trainer.captioner.lexicon import builtin_looks
from gatecap_trainer.captioner.names import builtin_names
from gatecap_trainer.data.corpus import Corpus
from gatecap_trainer.english import FUNCTION_WORDS
from gatecap_trainer.tokens import Sentence

_SHORTEST_CODE = 3
_NEARLY_ALWAYS = 0.8
_SEVERAL = 3
_COMMON, _USUAL = 0.1, 0.03  # of the titles
_LONGEST_BRAND = 4
# A text whose nouns have capitals, or a text of titles, has more than this share of them.
_MOST_CAPITALS = 0.15


def seen_words(corpus: Corpus, names: Sequence[Label]) -> list[tuple[str, ...]]:
    """Each sentence without those words. The user's own names are kept, whatever they are."""
    kept = LabelTable(names, corpus.tokenizer)
    rows = [x.tokens for x in corpus.sentences]
    brands = _brand_lengths(rows) if corpus.is_english else [0] * len(rows)
    lines = _words_of_one_brand(rows) if any(brands) else set()
    uses = Counter(word for row in rows for word in row)
    before_code = Counter(a for row in rows for a, b in pairwise(row) if _is_code(b))
    unseen = {x for x in uses if _is_code(x) or before_code[x] >= max(uses[x], _SEVERAL)}
    unseen |= _proper_nouns(corpus.sentences) | lines
    seen = []
    for row, brand in zip(rows, brands, strict=True):
        flags = kept.object_flags(row)
        words = [x for at, x in enumerate(row) if flags[at] or (at >= brand and x not in unseen)]
        # "a vase by Wedgwood" ends at the vase.
        while words and words[-1] != row[-1] and words[-1] in FUNCTION_WORDS:
            words.pop()
        seen.append(tuple(words))
    return seen


def public_words() -> set[str]:
    """The built-in names of one word, and the looks."""
    names = {x for name in builtin_names() for x in (name.label.name, name.plural)}
    return names | _looks()


def _looks() -> set[str]:
    return {word for look in builtin_looks() for word in look.text.split()}


def _is_code(word: str) -> bool:
    return len(word) >= _SHORTEST_CODE and any(map(str.isdigit, word))


def _proper_nouns(sentences: Sequence[Sentence]) -> set[str]:
    """Those with a capital inside a sentence, in a text where few words have one."""
    uses, capitals = Counter[str](), Counter[str]()
    for sentence in sentences:
        pieces = cut(sentence.text, sentence.tokens)[0]
        for word, piece in list(zip(sentence.tokens, pieces, strict=True))[1:]:
            uses[word] += 1
            capitals[word] += piece.form.istitle() and not piece.gap.strip() and len(word) > 1
    if capitals.total() > _MOST_CAPITALS * uses.total():
        return set()
    return {word for word in uses if capitals[word] >= _NEARLY_ALWAYS * uses[word]}


def _words_of_one_brand(rows: Sequence[tuple[str, ...]]) -> set[str]:
    """The rest of a small brand's name, and its product lines. A last word is a product."""
    firsts, uses = Counter(row[0] for row in rows), Counter(x for row in rows for x in row[1:])
    together = Counter((row[0], x) for row in rows for x in row[1:])
    return (
        {
            word
            for (first, word), count in together.items()
            if count >= max(_NEARLY_ALWAYS * uses[word], _SEVERAL)
            and firsts[first] < _COMMON * len(rows)
        }
        - {row[-1] for row in rows}
        - _looks()
        - FUNCTION_WORDS
    )


def _brand_lengths(rows: Sequence[tuple[str, ...]]) -> list[int]:
    """How many of each title's first words are its brand, if most titles begin with one."""
    looks, known = _looks(), public_words() - FUNCTION_WORDS
    uses, firsts = Counter(x for row in rows for x in row), Counter(row[0] for row in rows)
    openers = {x for x in firsts if firsts[x] >= _NEARLY_ALWAYS * uses[x]} - FUNCTION_WORDS - looks
    strange = {x for x in openers - known if not x.endswith(("ed", "ing", "'s"))}
    if len(strange) < _SEVERAL or 2 * sum(firsts[x] for x in strange) < len(rows):
        return [0] * len(rows)
    before = defaultdict[str, Counter[str]](Counter)
    for row in rows:
        for first, second in pairwise(row):
            before[second][first] += 1
    free = {x for x in before if len(before[x]) >= _SEVERAL} - FUNCTION_WORDS
    lengths = [_brand_length(row, free, known, before, uses) for row in rows]
    # "Red Tape" is of ordinary words, but it comes before "Men", which follows most brands.
    after = Counter(row[at] for row, at in zip(rows, lengths, strict=True))
    usual = {x for x in after if after[x] >= max(_NEARLY_ALWAYS * uses[x], _USUAL * len(rows))}
    return [
        next((at for at, x in enumerate(row[: _LONGEST_BRAND + 1]) if x in usual), length)
        for row, length in zip(rows, lengths, strict=True)
    ]


def _brand_length(
    row: Sequence[str],
    free: Collection[str],
    known: Collection[str],
    before: defaultdict[str, Counter[str]],
    uses: Counter[str],
) -> int:
    """Up to the first word that goes with many others. The last word is the product."""
    if row[0] in free and before[row[0]].total() > uses[row[0]] / 2:
        return 0
    for at, word in enumerate(row[1:-1], 1):
        together = before[word][row[at - 1]]
        # "Flying Machine" is one name, though there are other machines.
        is_bound = together >= max(_NEARLY_ALWAYS * uses[row[at - 1]], uses[word] / 8, _SEVERAL)
        if (word in free or word in known) and not is_bound:
            return at
    return len(row) - 1
