"""An English sentence as its concepts: each noun with its number and looks, and each action.

The vocabulary is closed, so a model never learns a word that nobody screened. The result is also
plainer than the sentence: "the dogs are running" is read as "dogs running".
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from gatecap.decoding.phrases import COUNTS, MANY, PLURAL, Number
from gatecap.text.labels import LabelTable
from gatecap.text.vocabulary import split_words
from gatecap_trainer.captioner import lexicon
from gatecap_trainer.captioner.concepts import BREAK, Concepts, Parse, Phrase
from gatecap_trainer.captioner.lexicon import Words
from gatecap_trainer.captioner.names import Name

_COMMA = "_"  # no word has it
_ARTICLES = ("a", "the", "some")
_POSSESSIVES = ("his", "her", "its", "their", "my", "our", "your")
_CROWDS = ("group", "herd", "flock", "bunch")
_VERB_LIKE = re.compile(r".{2,}(ing|ed|[^su']s)")
_LONGEST = 6  # words in a name or a phrase


def english_concepts(names: Sequence[Name]) -> Concepts:
    actions = list(enumerate(lexicon.builtin_actions(), len(names)))
    return Concepts(
        names,
        [x.participle for _, x in actions],
        list(lexicon.builtin_looks()),
        sorted({word for phrase in lexicon.builtin_joiners() for word in phrase}),
        {at: x.link for at, x in actions if x.link},
        frozenset(at for at, x in actions if x.needs_object),
    )


@dataclass
class _Meanings:
    """What one run of words can be."""

    thing: int | None = None
    is_plural: bool = False
    look: int | None = None
    action: int | None = None
    is_joiner: bool = False


@dataclass
class _Reading:
    parse: Parse = field(default_factory=list)
    looks: list[int] = field(default_factory=list)  # waiting for their noun
    in_phrase: bool = False  # a noun must come
    is_owned: bool = False  # by a possessive

    def cut(self) -> None:
        self.parse.append(BREAK)
        self.looks, self.in_phrase, self.is_owned = [], False, False


class EnglishParser:
    def __init__(self, concepts: Concepts) -> None:
        self._concepts = concepts
        self._rewrites = lexicon.builtin_rewrites()
        self._is_part = concepts.under("body part", "part")
        self._meanings: dict[Words, _Meanings] = {}
        labels = LabelTable(name.label for name in concepts.names)
        for thing, (name, forms) in enumerate(zip(concepts.names, labels.phrases, strict=True)):
            for form in forms:
                text, meanings = " ".join(form), self._of(form)
                meanings.thing = thing
                is_other = text != name.label.name and name.is_countable
                meanings.is_plural = is_other and (text == name.plural or _is_plural(text, name))
        for at, (look, others) in enumerate(lexicon.builtin_looks().items()):
            for text in (look.text, *others) if at not in (PLURAL, MANY) else ():
                self._of(tuple(text.split())).look = at
        for at, action in enumerate(lexicon.builtin_actions(), len(concepts.names)):
            for word in (action.participle, *action.forms):
                self._of((word,)).action = at
        for phrase in lexicon.builtin_joiners():
            self._of(phrase).is_joiner = True
        self._openings = {words[0] for words in (*self._meanings, *self._rewrites) if words[1:]}

    def __call__(self, text: str) -> Parse:
        parts = re.split(r"[,;]|\.\s", text.replace("&", " and "))
        words = [word for part in parts for word in (_COMMA, *split_words(part))][1:]
        runs = list(self._runs(self._rewritten(words)))
        reading = _Reading()
        for at, (run, meanings) in enumerate(runs):
            self._read(reading, run, meanings, runs[at + 1 : at + 3])
        return reading.parse

    def _of(self, words: Words) -> _Meanings:
        return self._meanings.setdefault(words, _Meanings())

    def _spans(self, words: list[str], at: int) -> Iterator[Words]:
        """From here, the longest first."""
        longest = min(_LONGEST, len(words) - at) if words[at] in self._openings else 1
        return (tuple(words[at : at + size]) for size in range(longest, 0, -1))

    def _rewritten(self, words: list[str]) -> list[str]:
        result, at = list[str](), 0
        while at < len(words):
            for span in self._spans(words, at):
                rewrite = self._rewrites.get(span)
                if rewrite and (not rewrite.cues or not rewrite.cues.isdisjoint(words)):
                    result += rewrite.plain
                    break
                if len(span) == 1 or span in self._meanings:
                    result += span
                    break
            at += len(span)
        return result

    def _runs(self, words: list[str]) -> Iterator[tuple[Words, _Meanings]]:
        at = 0
        while at < len(words):
            span = next((x for x in self._spans(words, at) if x in self._meanings), (words[at],))
            yield span, self._meanings.get(span) or _Meanings()
            at += len(span)

    def _read(
        self, reading: _Reading, run: Words, own: _Meanings, ahead: list[tuple[Words, _Meanings]]
    ) -> None:
        parse, word = reading.parse, run[0]
        follows = parse[-1] if parse and not reading.in_phrase else None
        after_thing = isinstance(follows, Phrase) and self._concepts.is_thing(follows.concept)
        goes_on = _goes_on(ahead)
        is_second = reading.in_phrase and _goes_on(ahead[1:]) and ahead[0][1] == _Meanings()
        is_modifier = (goes_on or is_second) and not isinstance(follows, Phrase)
        is_verb = word.endswith(("ing", "ed")) or own.thing is None or after_thing
        if own.action is not None and follows == "to":
            reading.cut()
        elif own.action is not None and follows and is_verb:
            parse.append(Phrase(own.action))
        elif own.look is not None and (goes_on or own.thing is None):
            reading.looks.append(own.look)
            reading.in_phrase = True
        elif own.thing is not None and goes_on and not own.is_plural:
            reading.in_phrase = True  # "a metal park bench" is a bench
        elif own.thing is not None:
            if after_thing:
                parse.append("and")
            self._add_thing(reading, own.thing, own.is_plural)
        elif word in (_COMMA, "and") and reading.looks:
            return
        elif word == _COMMA:
            return  # a noun after it gets its "and" then
        elif word in _POSSESSIVES:
            parse.append("a")
            reading.in_phrase = reading.is_owned = True
        elif own.is_joiner:
            if reading.in_phrase and not (word in _ARTICLES and parse and parse[-1] in _ARTICLES):
                reading.cut()
            elif reading.in_phrase:
                parse.pop()
            parse += ["and"] * (after_thing and word in _ARTICLES) + list(run)
            reading.in_phrase = run[-1] in _ARTICLES
        elif word.endswith("ly") or (word != BREAK and is_modifier):
            return  # an unknown word before a noun is left out
        else:
            if after_thing and word != BREAK and not _VERB_LIKE.fullmatch(word):
                parse.insert(-1, BREAK)  # "a baseball uniform" is no baseball
            reading.cut()

    def _add_thing(self, reading: _Reading, thing: int, is_plural: bool) -> None:
        parse, looks, name = reading.parse, set(reading.looks), self._concepts.names[thing]
        if parse[-2:] == ["pair", "of"] and name.root in ("animal", "person", "vehicle"):
            del parse[-3:]
            looks.add(COUNTS[0])
        is_crowd = len(parse) > 1 and parse[-1] == "of" and parse[-2] in _CROWDS
        if name.is_countable and looks & set(COUNTS):
            number, looks = Number.COUNTED, looks | {PLURAL}
        elif is_crowd and name.is_countable:
            number, looks = Number.MANY, looks | {PLURAL, MANY}
        elif is_plural:
            number, looks = Number.SEVERAL, looks | {PLURAL}
        else:
            number, looks = Number.ONE, looks - set(COUNTS)
        takes_article = number == Number.ONE and name.is_countable
        if reading.is_owned and self._is_part[thing]:
            parse.insert(-1, BREAK)  # "in a hand" would be odd
        is_first = all(unit in _ARTICLES for unit in parse)
        if parse and parse[-1] in _ARTICLES and (is_first or parse[-1] != "the"):
            parse.pop()
            is_first = True
        parse += ["a"] * (is_first and takes_article)
        parse.append(Phrase(thing, number, tuple(sorted(looks))))
        reading.looks, reading.in_phrase, reading.is_owned = [], False, False


def _goes_on(ahead: list[tuple[Words, _Meanings]]) -> bool:
    """Whether the next words belong to the same noun phrase."""
    if not ahead:
        return False
    (word, *_), following = ahead[0]
    if following.action is not None and (word.endswith(("ing", "ed", "s")) or not following.thing):
        return False
    return following.thing is not None or following.look is not None


def _is_plural(form: str, name: Name) -> bool:
    """Of a synonym."""
    return form.endswith("s") and any(
        form in (f"{x}s", f"{x}es", f"{x[:-1]}ies") for x in name.label.forms
    )
