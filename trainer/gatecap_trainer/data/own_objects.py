"""Find the object words of a corpus that no label list has, without a parser.

In English, a noun for a thing ends a phrase that an article began ("a blue amphora on"). German
gives its nouns capitals. In other languages nothing marks them, and none is offered.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise
from statistics import fmean

from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

from gatecap.text.labels import Label, LabelTable
from gatecap_trainer.data.corpus import Corpus
from gatecap_trainer.english import DETERMINERS
from gatecap_trainer.readers.labels import usual_forms
from gatecap_trainer.tokens import Sentence, Tokens


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_OPENERS = DETERMINERS | _words("two three four five six")
_CLOSERS = _OPENERS | _words(
    "about above across against along alongside among and are around as at atop be behind below "
    "beneath beside between but by down during for from has have in inside into is it near next "
    "of off on onto or out outside over past that through to together toward towards under "
    "underneath up was were where which while who with without after before made"
)
# Nouns that stand where objects do, and name no thing.
_ABSTRACT = _words(
    "afternoon air area back background bottom camera center centre close closeup close-up corner "
    "dark day daytime distance edge end evening event few foreground front item items left match "
    "middle morning night object objects one other others photo photograph picture image ready "
    "right scene setting side sides something space style surface thing things time top view way "
    "year years call case couple female game jump male moment pitch place pose show task trick"
)
_NEVER_NOUNS = ENGLISH_STOP_WORDS - {"bill", "fire", "mill"}
_MIN_SIGHTINGS = 3
_MIN_SHARE_OF_SENTENCES = 0.001
_MIN_CLEAR_SHARE = 0.25  # of a word's sightings at the end of a phrase
# Of the words after a sentence's first. Names alone give less, and titles more.
_CAPITALS_OF_NOUNS = (0.15, 0.45)
_MIN_CAPITAL_SHARE = 0.8  # of a noun's sightings
_MAX_LABELS = 300
_MAX_SENTENCES = 200_000


def find_own_objects(corpus: Corpus, known: LabelTable) -> list[Label]:
    """The corpus's object words that `known` lacks, the commonest first."""
    if not corpus.rules.own_objects:
        return []
    sentences = corpus.sentences[:_MAX_SENTENCES]
    fewest = max(_MIN_SIGHTINGS, _MIN_SHARE_OF_SENTENCES * len(sentences))
    if corpus.is_english:
        names = _english_nouns(sentences, known, fewest, corpus.rules.own_objects == "strict")
        return [Label(name, usual_forms(name)) for name in names[:_MAX_LABELS]]
    names = [x for x in _capitalised_nouns(sentences, known, fewest) if known.find([x]) is None]
    return list(map(Label, names[:_MAX_LABELS]))


def _capitalised_nouns(
    sentences: Sequence[Sentence], known: LabelTable, fewest: float
) -> list[str]:
    seen: Counter[str] = Counter()
    capitals: Counter[str] = Counter()
    for sentence in sentences:
        for before, written in pairwise(sentence.text.split()):
            if before[-1] not in ".!?:" and len(tokens := known.tokenizer.split(written)) == 1:
                seen[tokens[0]] += 1
                capitals[tokens[0]] += written[0].isupper() and not written.isupper()
    least, most = _CAPITALS_OF_NOUNS
    if not least * seen.total() < capitals.total() < most * seen.total():
        return []
    found = (x for x in seen if capitals[x] >= max(fewest, _MIN_CAPITAL_SHARE * seen[x]))
    return sorted(found, key=lambda word: (-capitals[word], word))


def _english_nouns(
    sentences: Sequence[Sentence], known: LabelTable, fewest: float, strict: bool
) -> list[str]:
    seen: Counter[str] = Counter()
    sightings: defaultdict[str, list[tuple[Tokens, int, bool]]] = defaultdict(list)
    for sentence in sentences:
        words = sentence.tokens
        is_known = known.object_flags(words)
        seen.update(words)
        for at in _heads(words, is_known):
            if not is_known[at]:
                sightings[words[at]].append((words, at, is_known[at - 1]))

    found = {
        word
        for word, places in sightings.items()
        if len(places) >= max(fewest, 0.4 * seen[word])
        and word not in _ABSTRACT
        and word[0].isalpha()
    }
    if strict:
        found = {
            word
            for word in found - _NEVER_NOUNS
            if len(word) > 1
            and fmean(_is_clear(*place, found) for place in sightings[word]) >= _MIN_CLEAR_SHARE
        }
    plurals = {form for word in found for form in usual_forms(word)}
    return sorted(found - plurals, key=lambda word: (-len(sightings[word]), word))


def _is_clear(words: Tokens, at: int, follows_label: bool, nouns: set[str]) -> bool:
    """Whether it is surely a noun, unlike "go" in "a road go across" or "medium" before "sized"."""
    after = words[at + 1] if at + 1 < len(words) else ""
    may_qualify = after in ("and", "but") or (_is_inflected(after) and after.endswith("ed"))
    return not (follows_label or words[at - 1] in nouns or may_qualify)


def _heads(words: Tokens, is_known: list[bool]) -> Iterator[int]:
    """Where each phrase that follows an article has its noun."""
    for opener in (at for at, word in enumerate(words) if word in _OPENERS):
        end = opener + 1
        while end < len(words) and words[end] not in _CLOSERS:
            if end > opener + 1 and _is_verb(words, opener, end, is_known):
                break
            end += 1
        # "a bunch of" and "the top of" count or place something else.
        if (
            end > opener + 1
            and "of" not in words[end : end + 1]
            and not _is_inflected(words[end - 1])
        ):
            yield end - 1


def _is_inflected(word: str) -> bool:
    return len(word) > 4 and word.endswith(("ing", "ed", "ly", "'s"))


def _is_verb(words: Tokens, opener: int, at: int, is_known: list[bool]) -> bool:
    """A participle; "a dog runs", as a plural cannot follow "a"; or "two dogs run"."""
    word, before = words[at], words[at - 1]
    looks_plural = word.endswith("s") and not word.endswith(("ss", "us"))
    after_plural = is_known[at - 1] and before.endswith(("s", "men", "people", "children"))
    singular_subject = words[opener] in ("a", "an") or is_known[at - 1]
    return _is_inflected(word) or after_plural or (looks_plural and singular_subject)
