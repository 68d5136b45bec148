"""Find the object words of a corpus that no label list has, from where they stand in English.

It needs no parser: a noun for a thing ends a phrase that an article began ("a blue amphora on").
"""

from collections import Counter
from collections.abc import Iterator, Sequence

from gatecap.text.labels import Label, LabelTable
from gatecap_trainer.readers.labels import usual_forms
from gatecap_trainer.tokens import Sentence, Tokens


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_OPENERS = _words(
    "a an the this some several many two three four five six his her its their another each"
)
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
_MIN_SIGHTINGS = 3
_MIN_SHARE_OF_SENTENCES = 0.001
_MAX_LABELS = 300
_MAX_SENTENCES = 200_000


def find_own_objects(sentences: Sequence[Sentence], known: LabelTable) -> list[Label]:
    """The commonest first, each with its plural."""
    sentences = sentences[:_MAX_SENTENCES]
    seen: Counter[str] = Counter()
    as_head: Counter[str] = Counter()
    for sentence in sentences:
        words = sentence.tokens
        is_known = known.object_flags(words)
        seen.update(words)
        as_head.update(words[at] for at in _heads(words, is_known) if not is_known[at])

    fewest = max(_MIN_SIGHTINGS, _MIN_SHARE_OF_SENTENCES * len(sentences))
    found = {
        word
        for word, count in as_head.items()
        if count >= max(fewest, 0.4 * seen[word]) and word not in _ABSTRACT and word[0].isalpha()
    }
    plurals = {form for word in found for form in usual_forms(word)}
    names = sorted(found - plurals, key=lambda word: (-as_head[word], word))
    return [Label(name, usual_forms(name)) for name in names[:_MAX_LABELS]]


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
