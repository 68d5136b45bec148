"""What is probably true of a photo, as phrases, from the planner's outputs."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from gatecap.backend import Perception
from gatecap.decoding.phrases import (
    COUNTS,
    MANY,
    NUMBERS,
    PLURAL,
    Class,
    Look,
    Number,
    Phrase,
    Phrasebook,
    Role,
)
from gatecap.records import Box, as_box

# The planner's outputs beside `scores`, which has the probability that each concept is true.
_COLUMNS = ("concepts", "mentions", "boxes", "looks", "look_scores", "look_mentions")
OF_EACH_CHOICE = (*_COLUMNS, "usual_links", "relations")
OUTPUTS = (*OF_EACH_CHOICE, "subjects", "salience", "tones")
# Nothing less likely than this is ever written or listed.
PROBABLE = 0.5
# "A banana" is still true of several, so a plural must be well over an even chance.
_SURE_OF_PLURAL, _SURE_OF_COUNT, _SURE_OF_NAME = 0.72, 0.7, 0.8
_COUNT_SHARE, _NO_PAIR = 0.7, 0.4  # of the probabilities of all the numbers
_IS_ARTWORK = 3  # this one of `tones` follows those that the lexicon has looks for
_SAME_PLACE = 0.5  # the overlap of two boxes


def find(
    book: Phrasebook, seen: Perception, allows: Callable[[Sequence[str]], bool]
) -> list[Phrase]:
    """All that is probably true and is not banned, the subject first, each with every look."""
    phrases: list[Phrase] = []
    if seen.scores[0] < PROBABLE:  # everything else was chosen to go with it
        return phrases
    for phrase in consider(book, seen, PROBABLE):
        if phrases and book.is_a(phrases[0].concept, Class.PAGE) and not _fits_page(book, phrase):
            continue
        looks = [x for x in phrase.looks if allows(book.lexicon.looks[x.look].split())]
        if phrase.number == Number.COUNTED and looks[:1] != list(phrase.looks[:1]):
            phrase = replace(phrase, number=Number.SEVERAL)
        # A banned name gives way to its kind: a banned man is a person.
        kinds = book.lineage(phrase.concept)
        # So does a doubtful one, unless it is the user's own, which is always mentioned.
        is_doubtful = phrase.true < _SURE_OF_NAME and phrase.mention < 1
        if is_doubtful and (phrase.is_main or book.is_a(phrase.concept, Class.GENDERED)):
            kinds = kinds[1:] or kinds
        named = (book.as_kind(phrase, x, looks) for x in kinds)
        if allowed := next((x for x in named if allows(book.name_of(x))), None):
            _add(book, phrases, allowed)
    return phrases


def consider(book: Phrasebook, seen: Perception, least: float = 0.0) -> Iterator[Phrase]:
    """The planner's choices that are this likely."""
    rows = zip(seen.scores.tolist(), *(seen.extras[x].tolist() for x in _COLUMNS), strict=True)
    likely = seen.extras["concepts"][seen.scores >= _SURE_OF_NAME].tolist()
    # The signs of two people are those of a man and a woman too, as much as of two men.
    is_mixed = sum(book.is_a(x, Class.GENDERED) for x in likely) > 1
    for place, (true, concept, mention, edges, *of_looks) in enumerate(rows):
        if true < least:
            continue
        phrase = Phrase(concept, true, mention, is_main=not place, choice=place)
        if book.is_thing(concept):
            box = as_box([round(edge, 3) for edge in edges])
            looks = [Look(*x) for x in zip(*of_looks, strict=True)]
            if is_mixed and book.is_a(concept, Class.GENDERED) and looks[MANY].true < PROBABLE:
                looks[PLURAL] = looks[PLURAL]._replace(true=0.0)
            phrase = _with_looks(book, replace(phrase, box=box), looks)
        is_shown = book.is_a(concept, Class.ARTWORK) and place and not is_artwork(seen)
        if book.is_a(concept, Class.PICTURE) and not is_shown:
            phrase = replace(phrase, role=Role.FRAME, number=Number.ONE)
            looks = [x for x in phrase.looks if x.look >= NUMBERS and phrase.is_main]
            phrase = replace(phrase, looks=tuple(looks))
        yield phrase


def photo_itself(
    book: Phrasebook, seen: Perception, allows: Callable[[Sequence[str]], bool]
) -> Phrase | None:
    """The photo itself, as dark, blurred or black and white as it is."""
    tones = zip(book.lexicon.tones, seen.extras["tones"].tolist(), strict=False)
    looks = [Look(look, true, 1.0) for look, true in tones if true >= PROBABLE]
    looks = [x for x in looks if allows(book.lexicon.looks[x.look].split())]
    phrase = Phrase(book.lexicon.photo, 1.0, looks=tuple(looks), role=Role.FRAME)
    return phrase if allows(book.name_of(phrase)) else None


def is_artwork(seen: Perception) -> bool:
    """Whether the picture is drawn or printed, and so no photo."""
    return bool(seen.extras["tones"][_IS_ARTWORK] >= PROBABLE)


def _with_looks(book: Phrasebook, phrase: Phrase, looks: Sequence[Look]) -> Phrase:
    others = tuple(x for x in looks[NUMBERS:] if x.true >= PROBABLE)
    if not book.is_a(phrase.concept, Class.GREGARIOUS):
        others = tuple(x for x in others if x.look not in book.looks_of_animals)
    is_plural = looks[PLURAL].true >= _SURE_OF_PLURAL
    is_unsure = not is_plural and looks[PLURAL].true >= PROBABLE
    if is_unsure and book.is_a(phrase.concept, Class.NEEDS_LOOK):
        return phrase  # with no look it goes unsaid: not "a cat with a green eye"
    is_plural &= not book.is_a(phrase.concept, Class.COLLECTIVE)
    if not is_plural or not book.is_counted(phrase.concept):
        return replace(phrase, looks=others)
    phrase = replace(phrase, plural=looks[PLURAL].true)
    count = max((looks[x] for x in COUNTS), key=lambda x: x.true)
    total = sum(x.true for x in looks[PLURAL + 1 : NUMBERS])
    is_group = book.is_a(phrase.concept, Class.GREGARIOUS)
    # Nobody counts the beards of two men.
    if (is_group or phrase.is_main) and count.true >= max(_SURE_OF_COUNT, _COUNT_SHARE * total):
        return replace(phrase, number=Number.COUNTED, looks=(count, *others))
    is_group &= looks[COUNTS[0]].true < _NO_PAIR * total
    number = Number.MANY if is_group else Number.SEVERAL
    return replace(phrase, number=number, looks=others)


def _add(book: Phrasebook, phrases: list[Phrase], phrase: Phrase) -> None:
    """Unless it is there already: a picture is of one kind, and a "train station" a station."""
    name = book.name_words(phrase.concept)
    for other in phrases:
        own = book.name_words(other.concept)
        if own <= name or name <= own or book.are_related(other.concept, phrase.concept):
            return
        if phrase.role == other.role == Role.FRAME or _is_rival(book, phrase, other):
            return
    if phrase.number == Number.MANY and any(x.number == Number.MANY for x in phrases):
        phrase = replace(phrase, number=Number.SEVERAL)  # one group is enough
    is_vague = book.is_a(phrase.concept, Class.ABSTRACT) and not phrase.is_main
    if phrases or (book.is_thing(phrase.concept) and not is_vague):
        is_main = not phrases
        phrases.append(phrase if phrase.is_main == is_main else replace(phrase, is_main=is_main))


def _is_rival(book: Phrasebook, phrase: Phrase, other: Phrase) -> bool:
    """Two names of one broad kind in one place: a whale is not "next to a dolphin"."""
    if not (phrase.box and other.box) or book.is_a(phrase.concept, Class.PERSON):
        return False
    is_akin = book.lineage(phrase.concept)[-1] == book.lineage(other.concept)[-1]
    return is_akin and _overlap(phrase.box, other.box) > _SAME_PLACE


def _overlap(one: Box, other: Box) -> float:
    """Intersection over union."""
    shared = (*map(max, one[:2], other[:2]), *map(min, one[2:], other[2:]))
    first, second, both = (max(x[2] - x[0], 0) * max(x[3] - x[1], 0) for x in (one, other, shared))
    return both / max(first + second - both, 1e-9)


def _fits_page(book: Phrasebook, phrase: Phrase) -> bool:
    return any(book.is_a(phrase.concept, x) for x in (Class.PAGE, Class.ABSTRACT, Class.NEEDS_LOOK))
