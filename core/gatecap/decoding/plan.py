"""A photo's plan: the phrases that its caption will say, chosen from all that is true."""

import math
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from gatecap.bundle.lexicon import Level
from gatecap.decoding.phrases import (
    NUMBERS,
    PLAIN,
    Class,
    Look,
    Number,
    Phrase,
    Phrasebook,
    Role,
)

_SURE = 0.88
_FILLER_WORTH = 0.45
_TRANSITIVE_WORTH = 1.3  # the writer must guess what is "holding" what
_LINK_WORDS = 2  # about what a phrase costs beside its own words: "on a"
_ENDING = re.compile(r"(?<=...)ings?$|(?<=....)s$")
_SAID_ONCE = (Class.GROUND, Class.WATER)  # not "on the sand on the beach"
_EASILY_LINKED = (*_SAID_ONCE, Class.NEEDS_LOOK, Class.WORN)


class _Fact(NamedTuple):
    worth: float  # at 1, as many people would mention it as the level asks
    place: int  # of its phrase
    look: Look | None


def choose(
    book: Phrasebook, found: Sequence[Phrase], level: Level, most_words: int
) -> list[Phrase]:
    """The first phrase, and then the facts most worth their words while there is room."""
    facts = sorted(_facts(book, found, level), key=lambda fact: -fact.worth)
    plan = {0: _shortened(book, _bare(book, found[0]), most_words)}
    for worth, place, look in facts:
        # A frame or an optional phrase may leave the subject as bare as it was.
        firm = (x for x in plan.values() if not x.role)
        if worth < 1 and _length(book, firm) >= level.least_words:
            break
        if look and place in plan and _adds_to(book, plan[place], look, plan.values()):
            phrase = _with_look(plan[place], look)
        elif not look and _joins(book, found[place], plan, level):
            phrase = _bare(book, found[place])
            if _may_not_fit(book, phrase, plan.values()):
                phrase = replace(phrase, role=Role.OPTIONAL)
            if book.is_a(phrase.concept, Class.NEEDS_LOOK):
                own = [x.look for x in facts if x.look and x.place == place]
                if not (own := [x for x in own if _adds_to(book, phrase, x, plan.values())]):
                    continue
                phrase = _with_look(phrase, max(own, key=lambda x: x.true * x.mention))
        else:
            continue
        wider = plan | {place: phrase}
        fits = len(wider) <= book.lexicon.slots and _length(book, wider.values()) <= most_words
        if fits and not _has_echo(book, wider.values()):
            plan = wider
    # A map is on a white background, and not of one.
    others = [x.concept for x in plan.values()][1:]
    if others and all(book.is_a(x, Class.NEEDS_LOOK) for x in others):
        plan[0] = replace(plan[0], role=PLAIN)
    return [replace(x, role=x.role | Role.LONG) if level.is_long else x for x in plan.values()]


def _facts(book: Phrasebook, found: Sequence[Phrase], level: Level) -> Iterator[_Fact]:
    for place, phrase in enumerate(found):
        worth = phrase.mention / level.mention if place else math.inf
        # The writer would take a painting beside a woman for a painting of her.
        is_misread = book.is_a(phrase.concept, Class.ARTWORK) and not phrase.role
        if place and _is_safe(phrase, level.true, level) and not is_misread:
            yield _Fact(worth, place, None)
        for look in phrase.looks:  # each waits for its thing
            if look.look >= NUMBERS and _is_safe(look, level.look_true, level):
                yield _Fact(min(look.mention / level.look_mention, worth), place, look)


def _is_safe(fact: Phrase | Look, least: float, level: Level) -> bool:
    """The less a fact would be missed, the surer it must be."""
    is_worth_it = fact.mention >= level.caution * (1 - fact.true)
    return fact.true >= least and (is_worth_it or fact.true >= _SURE)


def _joins(book: Phrasebook, phrase: Phrase, plan: Mapping[int, Phrase], level: Level) -> bool:
    if phrase.mention < _least_worth(book, phrase) * level.mention:
        return False
    if not book.is_thing(phrase.concept):  # only the living do two things at once
        is_first = all(book.is_thing(x.concept) for x in plan.values())
        return is_first or any(book.is_a(x.concept, Class.GREGARIOUS) for x in plan.values())
    if phrase.role:
        return True
    # Each further thing needs a link, which the writer can only guess.
    things = [x.concept for x in plan.values() if book.is_thing(x.concept) and not x.role]
    rivals = (
        x for kind in _SAID_ONCE if book.is_a(phrase.concept, kind) for x in book.classes[kind]
    )
    return len(things) < level.most_things and set(things).isdisjoint(rivals)


def _least_worth(book: Phrasebook, phrase: Phrase) -> float:
    """A bare caption is filled out only with what the writer seldom links wrongly."""
    if book.is_a(phrase.concept, Class.UNFINISHED):
        return _TRANSITIVE_WORTH
    is_easy = phrase.role or any(book.is_a(phrase.concept, x) for x in _EASILY_LINKED)
    return _FILLER_WORTH if is_easy or not book.is_thing(phrase.concept) else 1.0


def _may_not_fit(book: Phrasebook, phrase: Phrase, plan: Iterable[Phrase]) -> bool:
    """It is an action that needs an object, or a second action."""
    if book.is_thing(phrase.concept):
        return False
    has_action = any(not book.is_thing(x.concept) for x in plan)
    return has_action or book.is_a(phrase.concept, Class.UNFINISHED)


def _adds_to(book: Phrasebook, phrase: Phrase, look: Look, plan: Iterable[Phrase]) -> bool:
    """The subject may have two looks and others one, if no rival and nothing said already."""
    groups, others = book.lexicon.look_groups, [x for x in phrase.looks if x.look >= NUMBERS]
    said = tuple(book.lexicon.looks[x.look] for other in plan for x in other.looks)
    return (
        len(others) <= phrase.is_main
        and not (Role.FRAME in phrase.role and book.name_of(phrase)[0] in book.lexicon.looks)
        and all(groups[x.look] != groups[look.look] for x in others)
        and not book.lexicon.looks[look.look].startswith(said)
    )


def _has_echo(book: Phrasebook, plan: Collection[Phrase]) -> bool:
    """Such as "snowy mountains in the snow"."""
    names = tuple(x for phrase in plan for x in book.name_of(phrase) if len(x) > 2)
    stems = tuple(_ENDING.sub("", x) for x in names)
    return any(book.lexicon.looks[x.look].startswith(stems) for y in plan for x in y.looks)


def _bare(book: Phrasebook, phrase: Phrase) -> Phrase:
    """With its count, or the photo's tones, and no other look."""
    if phrase.concept == book.lexicon.photo:
        return phrase
    return replace(phrase, looks=tuple(x for x in phrase.looks if x.look < NUMBERS))


def _shortened(book: Phrasebook, phrase: Phrase, most_words: int) -> Phrase:
    """A name that is too long gives way to its kind."""
    kinds = (book.as_kind(phrase, x, phrase.looks) for x in book.lineage(phrase.concept))
    return next((x for x in kinds if _length(book, [x]) <= max(most_words, 2)), phrase)


def _length(book: Phrasebook, plan: Iterable[Phrase]) -> int:
    """About how many words the writer will take."""
    words = links = 0
    for phrase in plan:
        words += len(book.words_of(phrase)) + 2 * (phrase.number == Number.MANY)
        links += _LINK_WORDS * book.is_thing(phrase.concept)
    return words + max(links - 1, 0)


def _with_look(phrase: Phrase, look: Look) -> Phrase:
    return replace(phrase, looks=tuple(sorted([*phrase.looks, look])))
