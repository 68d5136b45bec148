"""Learning how a text writes its words: capitals, marks between them, and the end of a sentence."""

import re
import warnings
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple, TypeVar

from gatecap.bundle.sections import Spelling
from gatecap.decoding.spelling import (
    STOPS,
    capital_features,
    capitalised,
    gap_features,
    is_code,
    is_stop,
    opening_form,
    pair_feature,
    plain_gap,
)
from gatecap.text.pieces import cut
from gatecap.text.tokenizer import Tokenizer, is_character
from gatecap_trainer.tokens import Sentence

# Of a larger text, sentences at even steps are read: for words' forms, and for the regressions.
_MAX_COUNTED, _MAX_FITTED = 100_000, 10_000
# A word has one form if this share of its uses agree.
_SETTLED_SHARE = 0.9
# Words used no more often than this show how the text would write one that it lacks.
_RARE_USES = 2
# A word in this share of the sentences is an anchor.
_ANCHOR_SHARE = 0.08
# A mark gets a regression if it is among the commonest, and is used this often.
_MAX_MARKS, _MIN_MARK_USES = 6, 10
_STRENGTH = 1.0  # scikit-learn's C
_CERTAIN = 100.0  # outweighs any sum of fitted weights
# These follow a sentence's build, so two words that once had one between them need not again.
_CLAUSE_MARKS = re.compile(r"[,;:!?()\[\]，、；：。！？（）]|^ $")
_QUOTES = re.compile(r"""["“”„]|(?<= )['‘]""")
# What stands for a word that the model cannot write. No token looks like it.
_OTHER = "?"

T = TypeVar("T")
Example = tuple[list[str], str]  # its features, and its class


class _Written(NamedTuple):
    """For each word, its form and the mark before it, which is empty where there is none."""

    words: list[str]
    forms: list[str]
    marks: list[str]
    end: str


def learn_spelling(
    sentences: Sequence[Sentence], tokenizer: Tokenizer, words: Collection[str]
) -> Spelling:
    """`words` are those that the model can write. The result holds only them, and pairs of them."""
    known = set(words)
    text = [_read(x, tokenizer) for x in _spread(sentences, _MAX_COUNTED) if x.tokens]
    if not text:
        return Spelling()
    cased = _in_usual_case(text)
    spelling = _with_forms(_habits(text, cased), cased, known)
    fitted = _spread(text, _MAX_FITTED)
    uses = Counter(word for x in fitted for word in set(x.words) if word in known)
    anchors = sorted(word for word in uses if uses[word] >= _ANCHOR_SHARE * len(fitted))
    return replace(
        spelling,
        capitals=_fit(list(_capital_examples(cased, spelling, known)), "capital"),
        marks=_marks(text, fitted, known, set(anchors)),
        anchors=tuple(anchors),
    )


def _read(sentence: Sentence, tokenizer: Tokenizer) -> _Written:
    words = list(sentence.tokens)
    pieces, end = cut(sentence.text, words)
    marks = [""]
    for before, word, piece in zip(words, words[1:], pieces[1:], strict=False):
        gap = piece.gap if piece.gap == " " else _tidy(piece.gap)
        marks.append("" if gap == plain_gap(tokenizer, before, word) else gap)
    stop = re.search(f"[ \xa0\u202f]?[{STOPS}]", _tidy(end))
    return _Written(words, [piece.form for piece in pieces], marks, stop[0] if stop else "")


def _tidy(gap: str) -> str:
    """A gap without quotes, or the traces of a tokenised text such as " ." and ". ."."""
    gap = re.sub(" +", " ", _QUOTES.sub("", gap))
    return re.sub(r"([.,])\1+", r"\1", re.sub(r" (?=[.,])", "", gap))


def _in_usual_case(text: Sequence[_Written]) -> list[_Written]:
    """The sentences, less those typed all in one case, unless most are."""

    def case(sentence: _Written) -> str:
        # The T of 穿T恤 does not make a sentence upper case.
        letters = "" if any(map(is_character, sentence.words)) else "".join(sentence.forms)
        return "lower" if letters.islower() else "upper" if letters.isupper() else "mixed"

    usual = _commonest(map(case, text), "mixed")
    return [x for x in text if case(x) in (usual, "mixed")]


def _habits(text: Sequence[_Written], cased: Sequence[_Written]) -> Spelling:
    firsts = [x.forms[0][0] for x in cased]
    forms = {form for x in cased for form in x.forms}
    # The letters that follow a hyphen, in words with a capital.
    seconds = [y for x in forms if x[0].isupper() for y in re.findall(r"-(\w)", x)]
    return Spelling(
        capital_first=_mostly_capitals(firsts),
        capital_after_hyphen=_mostly_capitals(seconds),
        capital_codes=_mostly_capitals([y for x in forms if is_code(x) for y in x[1:]]),
        apostrophe=_commonest((y for x in forms for y in x if y in "'’"), "'"),
        end=_commonest((x.end for x in text), ""),
    )


def _with_forms(habits: Spelling, cased: Sequence[_Written], known: set[str]) -> Spelling:
    inside: dict[str, Counter[str]] = defaultdict(Counter)
    opening: dict[str, Counter[str]] = defaultdict(Counter)
    for sentence in cased:
        for at, word in enumerate(sentence.words):
            if word in known and not is_stop(sentence.marks[at]):
                (inside if at else opening)[word][sentence.forms[at].replace("’", "'")] += 1

    forms = {}
    for word in sorted(inside.keys() | opening.keys()):
        counts, capital = inside[word], capitalised(word, habits.capital_after_hyphen)
        usual = _commonest(counts or opening[word], word)
        # A capital on a first word says nothing, but "FILA" does.
        is_special = usual not in (word, capital, capitalised(word, False) if not counts else word)
        if is_special or (counts and counts[usual] >= _SETTLED_SHARE * counts.total()):
            forms[word] = usual
    spelling = replace(habits, forms=forms)
    firsts = {word: _commonest(opening[word], word) for word in sorted(opening) if opening[word]}
    openings = {word: x for word, x in firsts.items() if x != opening_form(spelling, word)}
    return replace(spelling, openings=openings)


def _capital_examples(
    cased: Sequence[_Written], spelling: Spelling, known: set[str]
) -> Iterator[Example]:
    """Examples of the words that have two forms, and of rare ones, which stand for unseen ones."""
    uses = Counter(word for x in cased for word in x.words)
    for sentence in _spread(cased, _MAX_FITTED):
        words = _masked(sentence.words, known)
        for at, (word, form) in enumerate(zip(sentence.words, sentence.forms, strict=True)):
            is_open = word in known and word not in spelling.forms
            if at and word != word.upper() and (is_open or uses[word] <= _RARE_USES):
                features = capital_features([*words[:at], word, *words[at + 1 :]], at)
                if not is_open:
                    features = [x for x in features if word not in x.split()[1:]]
                yield features, "capital" if form[0].isupper() else ""


def _marks(
    text: Sequence[_Written], fitted: Sequence[_Written], known: set[str], anchors: set[str]
) -> dict[str, dict[str, float]]:
    uses = Counter(mark for x in fitted for mark in x.marks if mark)
    ranked = sorted(uses, key=lambda mark: (-uses[mark], mark))[:_MAX_MARKS]
    common = [mark for mark in ranked if uses[mark] >= _MIN_MARK_USES]
    examples = [y for x in fitted for y in _gap_examples(x, known, anchors)] if common else []
    marks = {mark: _fit(examples, mark) for mark in common}

    # The mark of a name, as in "Reid & Taylor", is known from one use.
    between: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)
    for sentence in text:
        for *pair, mark in zip(
            sentence.words, sentence.words[1:], sentence.marks[1:], strict=False
        ):
            if known.issuperset(pair):
                between[pair[0], pair[1]][mark] += 1
    for (before, after), counts in sorted(between.items()):
        mark = _commonest(counts, "")
        if mark and not _CLAUSE_MARKS.search(mark) and (counts[mark] > 1 or not is_stop(mark)):
            marks.setdefault(mark, {})[pair_feature(before, after)] = _CERTAIN
    return {mark: x for mark, x in marks.items() if any(weight > 0 for weight in x.values())}


def _gap_examples(sentence: _Written, known: set[str], anchors: set[str]) -> Iterator[Example]:
    words, last = _masked(sentence.words, known), ""
    for at in range(1, len(words)):
        features = gap_features(words, at, last, anchors)
        yield [x for x in features if _OTHER not in x.split()], sentence.marks[at]
        last = sentence.marks[at] or last


def _fit(examples: Sequence[Example], wanted: str) -> dict[str, float]:
    """The few weights that tell the examples of this class from the rest."""
    truths = [found == wanted for _, found in examples]
    if len(set(truths)) < 2:
        return {"bias": 1.0} if any(truths) else {}
    from sklearn.exceptions import ConvergenceWarning  # slow to import
    from sklearn.feature_extraction.text import CountVectorizer
    from sklearn.linear_model import LogisticRegression

    vectorizer = CountVectorizer(analyzer=lambda example: example[0], min_df=2)
    model = LogisticRegression(
        l1_ratio=1, solver="liblinear", C=_STRENGTH, tol=1e-3, fit_intercept=False, random_state=0
    )
    # A text of few patterns is separable, and then the last digits never settle.
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        weights = model.fit(vectorizer.fit_transform(examples), truths).coef_[0].round(2).tolist()
    return {
        str(x): y for x, y in zip(vectorizer.get_feature_names_out(), weights, strict=True) if y
    }


def _masked(words: Iterable[str], known: set[str]) -> list[str]:
    return [word if word in known else _OTHER for word in words]


def _mostly_capitals(letters: Sequence[str]) -> bool:
    return sum(map(str.isupper, letters)) > sum(map(str.islower, letters))


def _commonest(values: Iterable[str], default: str) -> str:
    """A tie does not depend on the order of the text."""
    counts = Counter(values)
    return min(counts, key=lambda value: (-counts[value], value), default=default)


def _spread(items: Sequence[T], most: int) -> Sequence[T]:
    return items[:: len(items) // most + 1]
