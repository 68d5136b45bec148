"""Which of a text's words name things, which only join, and which a bundle may hold."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from itertools import pairwise

from torch import Tensor

from gatecap.text.labels import Label, LabelTable
from gatecap.text.pieces import cut
from gatecap.text.tokenizer import is_character
from gatecap_trainer.captioner.names import builtin_names
from gatecap_trainer.data.corpus import Corpus
from gatecap_trainer.data.own_objects import find_own_objects
from gatecap_trainer.english import FUNCTION_WORDS
from gatecap_trainer.tokens import Tokens

# One word, or the characters that make one.
Term = tuple[str, ...]

# A built-in name is an object of the text if it ends a noun phrase in this share of its uses.
_LEAST_HEAD_SHARE = 0.3
_JOINERS = FUNCTION_WORDS - {"top", "front"}  # in a shop, a top is a thing
# In any language, a common word only joins if the sentences that have it are this little alike.
_LEAST_JOINER_SHARE, _MOST_LIKENESS = 0.01, 0.09
# Characters make a word if they stand together this often, and in this share of their uses.
_LEAST_PAIRS, _LEAST_BOND, _JOINING_ROUNDS = 4, 0.25, 2
_REPEATED_SHARE = 0.03  # of the sentences that have a word


def object_labels(corpus: Corpus, given: Sequence[Label]) -> list[Label]:
    """The user's names, then the built-in ones that an English text uses, then its other nouns."""
    builtin = [x.label for x in builtin_names() if x.root not in ("picture", "setting")]
    table = LabelTable([*given, *builtin * corpus.is_english], corpus.tokenizer)
    uses, heads = Counter[int](), Counter[int]()
    for sentence in corpus.sentences:
        words, pieces = sentence.tokens, cut(sentence.text, sentence.tokens)[0]
        for label, _, end in table.mentions(words):
            uses[label] += 1
            heads[label] += (
                end == len(words)
                or words[end] in FUNCTION_WORDS
                or words[end].endswith(("ing", "ed"))
                or bool(pieces[end].gap.strip())
            )
    used = (x for x, _ in uses.most_common() if x >= len(given))
    labels = [*given, *(table.labels[x] for x in used if heads[x] >= _LEAST_HEAD_SHARE * uses[x])]
    return labels + find_own_objects(corpus, LabelTable(labels, corpus.tokenizer))


def as_terms(rows: Iterable[Tokens]) -> list[list[Term]]:
    """In a script without spaces, characters that stand together are one term."""
    sentences: list[list[Term]] = [[(word,) for word in row] for row in rows]
    for _ in range(_JOINING_ROUNDS):
        uses = Counter(x for row in sentences for x in row)
        loose = {x for x in uses if is_character(x[0])}
        pairs = Counter(x for row in sentences for x in pairwise(row) if loose.issuperset(x))
        bonds = {
            (a, b): bond
            for (a, b), count in pairs.items()
            if count >= _LEAST_PAIRS and (bond := count / (uses[a] * uses[b]) ** 0.5) >= _LEAST_BOND
        }
        for terms in sentences if bonds else ():
            while found := [(bonds[x], at) for at, x in enumerate(pairwise(terms)) if x in bonds]:
                at = max(found)[1]
                terms[at : at + 2] = [terms[at] + terms[at + 1]]
    return sentences


def joining_words(sentences: Sequence[Tokens], vectors: Tensor, english: bool) -> set[str]:
    """`vectors` are the sentences', centred and of unit length."""
    if english:
        return {*_JOINERS}
    rows = defaultdict[str, list[int]](list)
    for at, words in enumerate(sentences):
        for word in set(words):
            rows[word].append(at)
    least = max(_LEAST_JOINER_SHARE * len(sentences), _LEAST_PAIRS)
    return {
        word
        for word, own in rows.items()
        if len(own) >= least
        and vectors[own].mean(dim=0).square().sum() - 1 / len(own) < _MOST_LIKENESS
    }


def shared_words(sentences: Iterable[Tokens], public: Collection[str]) -> list[str]:
    """The commonest first. A word of one sentence alone would give it away, unless it is public."""
    uses = Counter(word for words in sentences for word in dict.fromkeys(words))
    return [word for word, count in uses.most_common() if count > 1 or word in public]


def repeatable_words(sentences: Sequence[Tokens]) -> set[str]:
    counts = list(map(Counter, sentences))
    uses = Counter(word for x in counts for word in x)
    repeats = Counter(word for x in counts for word in x if x[word] > 1)
    return {word for word in repeats if repeats[word] > max(1, _REPEATED_SHARE * uses[word])}
