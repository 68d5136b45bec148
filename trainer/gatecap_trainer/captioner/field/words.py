"""A text's own words as concepts and joining words."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise

from torch import Tensor

from gatecap.text.labels import Label, LabelTable
from gatecap.text.pieces import cut
from gatecap.text.tokenizer import Tokenizer, is_character
from gatecap_trainer.captioner.concepts import Concepts, Parse, Phrase
from gatecap_trainer.captioner.names import Name, builtin_names
from gatecap_trainer.data.corpus import Corpus
from gatecap_trainer.data.own_objects import find_own_objects
from gatecap_trainer.english import FUNCTION_WORDS

# One word, or the few that make one name.
Term = tuple[str, ...]

# A built-in name is an object of the text if it ends a noun phrase in this share of its uses.
_LEAST_HEAD_SHARE = 0.3
_JOINERS = FUNCTION_WORDS - {"top", "front"}  # in a shop, a top is a thing
# In any language, a common word only joins if the sentences that have it are this little alike.
_LEAST_JOINER_SHARE, _MOST_LIKENESS = 0.01, 0.135
# Characters make a word if they stand together this often, and in this share of their uses.
_LEAST_PAIRS, _LEAST_BOND, _JOINING_ROUNDS = 4, 0.25, 2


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


def as_terms(rows: Iterable[Sequence[str]], labels: LabelTable) -> list[list[Term]]:
    """A name is one term, and so is a word of a script without spaces."""
    sentences = []
    for row in rows:
        terms: list[Term] = [(word,) for word in row]
        for _, start, end in reversed(labels.mentions(row)):
            terms[start:end] = [tuple(row[start:end])]
        sentences.append(terms)
    for _ in range(_JOINING_ROUNDS):
        uses = Counter(x for row in sentences for x in row)
        loose = {x for x in uses if is_character(x[0]) and labels.find(x) is None}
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


def joining_terms(sentences: Sequence[Sequence[Term]], vectors: Tensor, english: bool) -> set[Term]:
    """`vectors` are the sentences', centred and of unit length."""
    rows = defaultdict[Term, list[int]](list)
    for at, terms in enumerate(sentences):
        for term in set(terms):
            rows[term].append(at)
    if english:
        return {x for x in rows if len(x) == 1 and x[0] in _JOINERS}
    least = max(_LEAST_JOINER_SHARE * len(sentences), _LEAST_PAIRS)
    return {
        term
        for term, own in rows.items()
        if len(term) == 1
        and len(own) >= least
        and vectors[own].mean(dim=0).square().sum() - 1 / len(own) < _MOST_LIKENESS
    }


@dataclass(frozen=True)
class Reading:
    """A text as concepts. A term's second use in a sentence is a concept of its own."""

    concepts: Concepts
    terms: list[Term]  # of each concept
    parses: list[Parse]


def read(
    sentences: Sequence[Sequence[Term]],
    joiners: Collection[Term],
    things: dict[Term, Label],
    tokenizer: Tokenizer,
    most: int,
) -> Reading:
    """With the `most` commonest concepts. Other words are left out of the parses."""
    numbered = [[(x, row[:at].count(x)) for at, x in enumerate(row)] for row in sentences]
    uses = Counter(x for row in numbered for x in row if x[0] not in joiners)
    kept = [x for x, _ in uses.most_common(most)]
    named = [x for x in kept if x[0] in things and not x[1]]
    order = list(dict.fromkeys([*named, *kept]))
    places, names = {x: at for at, x in enumerate(order)}, []
    for term, _ in named:
        text, label = tokenizer.join(term), things[term]
        forms = tuple(x for x in (label.name, *label.forms) if x != text)
        names.append(Name(Label(text, forms), "", is_countable=False))
    words = [tokenizer.join(term) for term, _ in order[len(named) :]]
    used = {x[0] for row in sentences for x in row if x in joiners}
    parses: list[Parse] = [
        [
            Phrase(places[x]) if x in places else x[0][0]
            for x in row
            if x in places or x[0] in joiners
        ]
        for row in numbered
    ]
    return Reading(Concepts(names, words, (), sorted(used)), [x for x, _ in order], parses)
