"""What the planner considered for a photo, and what became of each."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from gatecap import Caption
from gatecap.decoding.findings import PROBABLE, consider
from gatecap.decoding.phrases import Class, Look, Number, Phrase
from gatecap.decoding.rules import forbidden_word
from gatecap.decoding.search import Constraints
from gatecap.decoding.writing import PlannedFinish

WRITTEN = "written"


class Considered(NamedTuple):
    text: str
    true: float
    mention: float
    fate: str


def subjects(finish: PlannedFinish) -> list[tuple[str, float]]:
    """The likeliest names for the subject. A kind's probability includes its narrower names'."""
    rows = zip(*(finish.seen.extras[x].tolist() for x in ("subjects", "salience")), strict=True)
    return [(_name(finish, Phrase(concept, chance)), chance) for concept, chance in rows]


def considered(finish: PlannedFinish, caption: Caption, rules: Constraints) -> list[Considered]:
    """Each of the planner's choices, followed by those of its looks that are probably true."""
    rows = []
    for phrase in consider(finish.book, finish.seen):
        if phrase.true:
            fate = _fate(finish, phrase, caption, rules)
            rows.append(Considered(_name(finish, phrase), phrase.true, phrase.mention, fate))
            rows += _looks(finish, phrase, rules) if fate == WRITTEN else ()
    return rows


def _fate(finish: PlannedFinish, phrase: Phrase, caption: Caption, rules: Constraints) -> str:
    book, plan = finish.book, finish.plan
    level, name = book.lexicon.levels[rules.detail], book.name_of(phrase)
    if phrase.true < PROBABLE:
        return "probably false"
    kept = next((x for x in plan.phrases if x.concept in book.lineage(phrase.concept)), None)
    is_banned = forbidden_word(rules.vetoes, (), name)
    if kept and kept.concept != phrase.concept:
        return f'{"banned" if is_banned else "given way"}, so it is "{_name(finish, kept)}"'
    if kept:
        words, own = tuple(x.word for x in caption.words), book.name_of(kept)
        is_said = any(words[at : at + len(own)] == own for at in range(len(words)))
        return WRITTEN if is_said else "planned, but the writer could not fit it"
    if is_banned:
        return "banned"
    if not rules.unlinked.isdisjoint(book.lineage(phrase.concept)):
        return "not sure how it goes with the rest"
    if all(x.concept != phrase.concept for x in plan.found):
        return "it does not go with the subject, or is said already"
    if phrase.true < level.true:
        return "not sure enough"
    if book.is_a(phrase.concept, Class.NEEDS_LOOK):
        return "nothing sure to say of it"
    return "few would mention it" if phrase.mention < level.mention else "no room"


def _looks(finish: PlannedFinish, phrase: Phrase, rules: Constraints) -> Iterator[Considered]:
    lexicon = finish.book.lexicon
    kept = next(x for x in finish.plan.phrases if x.concept == phrase.concept)

    def fate(look: Look) -> str:
        if look in kept.looks:
            return WRITTEN
        if look.true < lexicon.levels[rules.detail].look_true:
            return "not sure enough"
        is_banned = forbidden_word(rules.vetoes, (), tuple(lexicon.looks[look.look].split()))
        return "banned" if is_banned else "other words say more"

    for look in phrase.looks:
        text = f"{_name(finish, phrase)}: {lexicon.looks[look.look]}"
        yield Considered(text, look.true, look.mention, fate(look))


def _name(finish: PlannedFinish, phrase: Phrase) -> str:
    book = finish.book
    return book.labels.tokenizer.join(book.name_of(replace(phrase, number=Number.ONE)))
