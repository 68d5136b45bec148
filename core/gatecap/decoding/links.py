"""How likely each link of a caption is to be right: the "on" of "a man on a tripod".

The writer guesses links from text alone, so a judge checks them afterwards. A link is also wrong
if it is badly worded, or joins two names for one thing.
"""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise, product, takewhile
from types import MappingProxyType
from typing import NamedTuple

from gatecap.backend import Perception
from gatecap.bundle.lexicon import Level
from gatecap.decoding.findings import PROBABLE
from gatecap.decoding.phrases import Class, Phrase, Phrasebook, Role
from gatecap.decoding.rules import Rule
from gatecap.decoding.search import Constraints, Written

# The kind of a link whose action takes the next thing as its object. The lexicon has the others.
VERB = "verb"
# The last axis of the planner's `relations`.
RELATIONS = ("alike", "overlap", "together", "together_nearby")
_WEAKEST = ("with", "and", "near")  # no other words would claim less, so none are tried
_ALLOWANCE = 0.35  # a link may be this much less sure for a thing that everyone would mention
_SORTS = (
    *(Class.PERSON, Class.GREGARIOUS, Class.WORN, Class.PICTURE, Class.ABSTRACT),
    *(Class.NEEDS_LOOK, Class.PLACE, Class.FOOD, Class.VEHICLE),
)


class Link(NamedTuple):
    before: Phrase
    action: Phrase | None
    after: Phrase
    kind: str
    words: Mapping[int, str]  # those between the things, by their place in the caption
    linking: Sequence[int]  # the places of those that say how they relate
    signals: Mapping[str, float] = MappingProxyType({})
    true: float = 1.0


def kind_of(kinds: Mapping[str, Collection[str]], joiners: Collection[str]) -> str:
    """`joiners` are those after the last action. "On top of" is of the first kind that it has."""
    return next((x for x, words in kinds.items() if any(y in words for y in joiners)), VERB)


def judge_links(
    book: Phrasebook, seen: Perception, written: Sequence[Written], phrases: Sequence[Phrase | None]
) -> list[Link]:
    """`phrases` has each word's. Only links between the planner's own choices are judged."""
    weights, links = book.lexicon.link_weights, list[Link]()
    for link in _links(book, written, phrases):
        signals = dict.fromkeys(_flags(book, link, links), 1.0) | _measures(book, seen, link, links)
        signals["fluency"] = sum(written[at].log_prob for at in link.words)
        signals["fluency of thing"] = written[max(link.words) + 1].log_prob
        logit = sum(weights.get(name, 0.0) * value for name, value in signals.items())
        true = (1 + math.tanh(logit / 2)) / 2 if link.linking else 0.0  # "while a woman"
        links.append(link._replace(signals=signals, true=true))
    return links


def another_try(
    book: Phrasebook, links: Sequence[Link], level: Level, constraints: Constraints
) -> Constraints | None:
    """If a link is doubtful: first in other words, and then without one of its things."""
    unlinked, misworded = set(constraints.unlinked), dict(constraints.misworded)
    for link in links:
        lesser = link.before if link.after.is_main > link.before.is_main else link.after
        is_doer = lesser is link.before and book.is_a(lesser.concept, Class.GREGARIOUS)
        worth = 1.0 if is_doer else lesser.mention  # not "an appliance" for a dog in one
        if link.true >= max(level.link_true - _ALLOWANCE * worth, PROBABLE):
            continue
        has_other_words = link.kind not in _WEAKEST and Role.FRAME not in link.before.role
        if link.action and (_is_transitive(book, link.action) or link.kind == VERB):
            unlinked.add(link.action.concept)
        elif has_other_words and link.linking and link.before.concept not in misworded:
            misworded[link.before.concept] = link.words[link.linking[0]]
        else:
            unlinked.add(lesser.concept)
    if unlinked == constraints.unlinked and misworded == constraints.misworded:
        return None
    return replace(constraints, unlinked=frozenset(unlinked), misworded=misworded)


def other_links(book: Phrasebook, phrases: Sequence[Phrase], misworded: Mapping[int, str]) -> Rule:
    """Keeps the writer from a link that an earlier try doubted."""
    things = {book.name_of(x)[-1]: x.concept for x in phrases if book.is_thing(x.concept)}

    def forbidden(words: Sequence[str]) -> Collection[str]:
        last = next((things[x] for x in reversed(words) if x in things), -1)
        return (misworded[last],) if last in misworded else ()

    return forbidden


def _links(
    book: Phrasebook, written: Sequence[Written], phrases: Sequence[Phrase | None]
) -> Iterator[Link]:
    kinds, article = book.lexicon.link_kinds, book.lexicon.article
    things = [(at, x) for at, x in enumerate(phrases) if x and book.is_thing(x.concept)]
    for (start, before), (end, after) in pairwise(things):
        if start + 1 == end or min(before.choice, after.choice) < 0:
            continue
        words = {at: written[at].word for at in range(start + 1, end)}
        verb = max((at for at in words if phrases[at]), default=start)
        # What follows the article is of the next thing: "a group of".
        own = list(takewhile(lambda at: written[at].word != article, range(verb + 1, end)))
        kind = kind_of(kinds, [words[at] for at in own])
        action = phrases[verb] if verb > start else None
        linking = [at for at in own if kind_of(kinds, [words[at]]) != VERB]
        if action and not linking:
            linking = [verb]
        yield Link(before, action, after, kind, words, linking)


def _is_transitive(book: Phrasebook, action: Phrase) -> bool:
    return book.is_a(action.concept, Class.UNFINISHED)


def _things(link: Link, earlier: Sequence[Link]) -> list[Phrase]:
    """Those that are said before it, without the picture's own kind."""
    things = [x.before for x in (*earlier, link)]
    return [x for x in things if Role.FRAME not in x.role] or things


def _flags(book: Phrasebook, link: Link, earlier: Sequence[Link]) -> list[str]:
    kind, verb = link.kind, "no"
    if link.action:
        verb = "transitive" if _is_transitive(book, link.action) else "plain"
    things = {"first": _things(link, earlier)[0], "before": link.before, "after": link.after}
    sorts = {role: _sorts(book, x) for role, x in things.items()}
    roles = [f"{role} {x}" for role, own in sorts.items() for x in own]
    return [
        *("always", kind, f"{kind} with {verb} verb"),
        f"{kind} follows {earlier[-1].kind if earlier else 'nothing'}",
        *roles,
        *(f"{kind}, {x}" for x in roles),
        *(f"{x} to {y}" for x, y in product(sorts["before"], sorts["after"])),
        *(f"{x} does {verb} verb" for x in sorts["first"]),
    ]


def _measures(
    book: Phrasebook, seen: Perception, link: Link, earlier: Sequence[Link]
) -> dict[str, float]:
    before, after, things = link.before, link.after, _things(link, earlier)
    usual = seen.extras["usual_links"][..., [*book.lexicon.link_kinds, VERB].index(link.kind)]
    relations = seen.extras["relations"]
    related = {
        "before": relations[before.choice, after.choice],
        "back": relations[after.choice, before.choice],
        "first": relations[things[0].choice, after.choice],
        "any": relations[[x.choice for x in things], after.choice].max(axis=0),
    }
    return {
        "things": len(things) - 1.0,
        "mention": _log(after.mention),
        "mention of action": _log(link.action.mention) if link.action else 0.0,
        "is subject": float(after.is_main),
        "one to several": float(not before.number and bool(after.number)),
        "several to one": float(bool(before.number) and not after.number),
        "usual from": _log(usual.item(before.choice, 0)),
        "usual to": _log(usual.item(after.choice, 1)),
        "share to": 4 * usual.item(after.choice, 1),
        **{
            f"{name} {role}": value
            for role, values in related.items()
            for name, value in zip(RELATIONS, values.tolist(), strict=True)
        },
    }


def _sorts(book: Phrasebook, phrase: Phrase) -> list[str]:
    return [x.value for x in _SORTS if book.is_a(phrase.concept, x)] or ["other"]


def _log(share: float) -> float:
    return math.log(share + 0.01)
