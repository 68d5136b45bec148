"""A photo's plan: the phrases that its caption will say, chosen from what the planner found."""

import math
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum, IntFlag, StrEnum
from functools import cache
from typing import NamedTuple

from gatecap.backend import Perception
from gatecap.bundle.lexicon import Level, Lexicon
from gatecap.records import Box, as_box
from gatecap.text.labels import LabelTable, lineage

# The planner's outputs beside `scores`, which has the probability that each concept is true.
OUTPUTS = (
    *("concepts", "mentions", "boxes", "looks", "look_scores", "look_mentions"),
    *("subjects", "salience", "tones"),
)
# The first looks are the numbers: more than one, two, three, four, and more than that.
PLURAL, COUNTS, MANY, NUMBERS = 0, (1, 2, 3), 4, 5
# Nothing less likely than this is ever written or listed.
PROBABLE = 0.5
_SURE_OF_PLURAL, _SURE_OF_NAME, _SURE = 0.6, 0.8, 0.88
_COUNT_SHARE = 0.7  # of the probabilities of all the numbers
_IS_ARTWORK = 3  # this one of `tones` follows those that the lexicon has looks for
_LEAST_WORTH = 0.45  # of a thing or an action, even in a caption that is too bare
_LINK_WORDS = 2  # about what a phrase costs beside its own words: "on a"


class Number(IntEnum):
    ONE, SEVERAL, COUNTED, MANY = range(4)  # "a dog", "dogs", "two dogs", "a group of dogs"


class Class(StrEnum):
    PERSON = "person"
    WORN = "worn"
    PICTURE = "picture"  # a kind of picture
    PAGE = "page"  # a picture whose text may speak of things that it does not show
    ABSTRACT = "abstract"  # no object of the photo: a slice, a background
    ARTWORK = "artwork"  # a picture that a photo may also show on a wall
    NEEDS_LOOK = "needs_look"  # "on a background" says nothing
    GREGARIOUS = "gregarious"  # many of them are "a group"
    COLLECTIVE = "collective"  # one of them is many already
    GENDERED = "gendered"
    UNFINISHED = "unfinished"  # no sentence ends with it: "a man holding"
    GROUND = "ground"
    WATER = "water"


_SAID_ONCE = (Class.GROUND, Class.WATER)  # not "on the sand on the beach"


class Role(IntFlag):
    """What the writer is told of a phrase. With its number added, this is the phrase's form."""

    HAS_LOOKS = 4
    OPTIONAL = 8  # it is left out unless it fits well
    FRAME = 16  # the picture itself: "a painting of"
    LONG = 32  # the caption may go on longer than most sentences do
    MAIN = 64  # it may not be left out


PLAIN = Role(0)


class Look(NamedTuple):
    look: int
    true: float
    mention: float


class _Fact(NamedTuple):
    worth: float  # at 1, as many people would mention it as the level asks
    place: int  # of its phrase
    look: Look | None


@dataclass(frozen=True)
class Phrase:
    """A concept, with its number and looks if it is a thing."""

    concept: int
    true: float
    mention: float = 1.0
    box: Box | None = None
    number: Number = Number.ONE
    looks: tuple[Look, ...] = ()  # a count is the first
    is_main: bool = False
    role: Role = PLAIN

    @property
    def form(self) -> int:
        has_looks = self.number == Number.ONE and bool(self.looks)
        return self.number + int(self.role) + Role.HAS_LOOKS * has_looks + Role.MAIN * self.is_main


class Planning:
    """Chooses plans for one model."""

    def __init__(self, lexicon: Lexicon, labels: LabelTable) -> None:
        self.lexicon, self.labels = lexicon, labels
        self._classes = {name: set(lexicon.classes.get(name, ())) for name in Class}
        self._uncounted = set(lexicon.uncounted)
        self._split = cache(lambda text: tuple(labels.tokenizer.split(text)))
        self._lineage = cache(lambda concept: tuple(lineage(concept, lexicon.kinds)))
        # "A baby elephant" is one, but "a baby crib" would seem to have a baby in it.
        people = {labels.labels[x].name for x in self._classes[Class.PERSON]}
        self._of_animals = {at for at, look in enumerate(lexicon.looks) if look in people}

    def is_thing(self, concept: int) -> bool:
        return concept < len(self.labels)

    def is_a(self, concept: int, kind: Class) -> bool:
        return concept in self._classes[kind]

    def is_counted(self, concept: int) -> bool:
        return self.is_thing(concept) and concept not in self._uncounted

    def lineage(self, concept: int) -> tuple[int, ...]:
        return self._lineage(concept) if self.is_thing(concept) else (concept,)

    def are_related(self, one: int, other: int) -> bool:
        return one in self.lineage(other) or other in self.lineage(one)

    def name_of(self, phrase: Phrase) -> tuple[str, ...]:
        if not self.is_thing(phrase.concept):
            text = self.lexicon.words[phrase.concept - len(self.labels)]
        elif phrase.number == Number.ONE:
            text = self.labels.labels[phrase.concept].name
        else:
            text = self.lexicon.plurals[phrase.concept]
        return self._split(text)

    def words_of(self, phrase: Phrase) -> list[tuple[str, float]]:
        """Each with the probability that it is true."""
        looks = [
            (word, x.true) for x in phrase.looks for word in self.lexicon.looks[x.look].split()
        ]
        return looks + [(word, phrase.true) for word in self.name_of(phrase)]

    def found(self, seen: Perception, allows: Callable[[Sequence[str]], bool]) -> list[Phrase]:
        """All that is probably true and is not banned, the subject first, each with every look."""
        phrases: list[Phrase] = []
        if seen.scores[0] < PROBABLE:  # everything else was chosen to go with it
            return phrases
        for phrase in self.considered(seen, PROBABLE):
            if (
                phrases
                and self.is_a(phrases[0].concept, Class.PAGE)
                and not self._fits_page(phrase)
            ):
                continue
            looks = [x for x in phrase.looks if allows(self.lexicon.looks[x.look].split())]
            if phrase.number == Number.COUNTED and looks[:1] != list(phrase.looks[:1]):
                phrase = replace(phrase, number=Number.SEVERAL)
            # A banned name gives way to its kind: a banned man is a person.
            kinds = self.lineage(phrase.concept)
            # So does a doubtful one, unless it is the user's own, which is always mentioned.
            is_doubtful = phrase.true < _SURE_OF_NAME and phrase.mention < 1
            if is_doubtful and (phrase.is_main or self.is_a(phrase.concept, Class.GENDERED)):
                kinds = kinds[1:] or kinds
            named = (self._as_kind(phrase, x, looks) for x in kinds)
            if allowed := next((x for x in named if allows(self.name_of(x))), None):
                self._add(phrases, allowed)
        return phrases

    def considered(self, seen: Perception, least: float = 0.0) -> Iterator[Phrase]:
        """The planner's choices that are this likely."""
        columns = ("concepts", "mentions", "boxes", "looks", "look_scores", "look_mentions")
        rows = zip(seen.scores.tolist(), *(seen.extras[x].tolist() for x in columns), strict=True)
        likely = seen.extras["concepts"][seen.scores >= _SURE_OF_NAME].tolist()
        # The signs of two people are those of a man and a woman too, as much as of two men.
        is_mixed = sum(self.is_a(x, Class.GENDERED) for x in likely) > 1
        for place, (true, concept, mention, edges, *of_looks) in enumerate(rows):
            if true < least:
                continue
            if not self.is_thing(concept):
                phrase = Phrase(concept, true, mention, is_main=not place)
            else:
                box = as_box([round(edge, 3) for edge in edges])
                looks = [Look(*x) for x in zip(*of_looks, strict=True)]
                if is_mixed and self.is_a(concept, Class.GENDERED) and looks[MANY].true < PROBABLE:
                    looks[PLURAL] = looks[PLURAL]._replace(true=0.0)
                phrase = self._with_looks(
                    Phrase(concept, true, mention, box, is_main=not place), looks
                )
            is_shown = self.is_a(concept, Class.ARTWORK) and place and not is_artwork(seen)
            if self.is_a(concept, Class.PICTURE) and not is_shown:
                phrase = replace(phrase, role=Role.FRAME, number=Number.ONE)
                looks = [x for x in phrase.looks if x.look >= NUMBERS and phrase.is_main]
                phrase = replace(phrase, looks=tuple(looks))
            yield phrase

    def photo(self, seen: Perception, allows: Callable[[Sequence[str]], bool]) -> Phrase | None:
        """The photo itself, as dark, blurred or black and white as it is."""
        tones = zip(self.lexicon.tones, seen.extras["tones"].tolist(), strict=False)
        looks = [Look(look, true, 1.0) for look, true in tones if true >= PROBABLE]
        looks = [x for x in looks if allows(self.lexicon.looks[x.look].split())]
        phrase = Phrase(self.lexicon.photo, 1.0, looks=tuple(looks), role=Role.FRAME)
        return phrase if allows(self.name_of(phrase)) else None

    def choose(self, found: Sequence[Phrase], level: Level, most_words: int) -> list[Phrase]:
        """The first phrase, and then the facts most worth their words while there is room."""
        facts = sorted(self._facts(found, level), key=lambda fact: -fact.worth)
        plan = {0: self._shortened(self._bare(found[0]), most_words)}
        for worth, place, look in facts:
            # A frame or an optional phrase may leave the subject as bare as it was.
            if (
                worth < 1
                and self._length(x for x in plan.values() if not x.role) >= level.least_words
            ):
                break
            if look and place in plan and self._adds_to(plan[place], look, plan.values()):
                phrase = _with_look(plan[place], look)
            elif not look and worth >= _LEAST_WORTH and self._joins(found[place], plan, level):
                phrase = self._bare(found[place])
                if self._may_not_fit(phrase, plan.values()):
                    phrase = replace(phrase, role=Role.OPTIONAL)
                if self.is_a(phrase.concept, Class.NEEDS_LOOK):
                    if not (own := [x.look for x in facts if x.look and x.place == place]):
                        continue
                    phrase = _with_look(phrase, max(own, key=lambda x: x.true * x.mention))
            else:
                continue
            wider = plan | {place: phrase}
            fits = len(wider) <= self.lexicon.slots and self._length(wider.values()) <= most_words
            if fits and not self._has_echo(wider.values()):
                plan = wider
        # A map is on a white background, and not of one.
        others = [x.concept for x in plan.values()][1:]
        if others and all(self.is_a(x, Class.NEEDS_LOOK) for x in others):
            plan[0] = replace(plan[0], role=PLAIN)
        return [replace(x, role=x.role | Role.LONG) if level.is_long else x for x in plan.values()]

    def _facts(self, found: Sequence[Phrase], level: Level) -> Iterator[_Fact]:
        for place, phrase in enumerate(found):
            worth = phrase.mention / level.mention if place else math.inf
            # The writer would take a painting beside a woman for a painting of her.
            is_misread = self.is_a(phrase.concept, Class.ARTWORK) and not phrase.role
            if place and _is_safe(phrase, level.true, level) and not is_misread:
                yield _Fact(worth, place, None)
            for look in phrase.looks:  # each waits for its thing
                if look.look >= NUMBERS and _is_safe(look, level.look_true, level):
                    yield _Fact(min(look.mention / level.look_mention, worth), place, look)

    def _joins(self, phrase: Phrase, plan: Mapping[int, Phrase], level: Level) -> bool:
        if not self.is_thing(phrase.concept):  # only the living do two things at once
            is_first = all(self.is_thing(x.concept) for x in plan.values())
            return is_first or any(self.is_a(x.concept, Class.GREGARIOUS) for x in plan.values())
        if phrase.role:
            return True
        # Each further thing needs a link, which the writer can only guess.
        things = [x.concept for x in plan.values() if self.is_thing(x.concept) and not x.role]
        rivals = (
            x for kind in _SAID_ONCE if self.is_a(phrase.concept, kind) for x in self._classes[kind]
        )
        return len(things) < level.most_things and set(things).isdisjoint(rivals)

    def _may_not_fit(self, phrase: Phrase, plan: Iterable[Phrase]) -> bool:
        """It is an action that needs an object, or a second action."""
        if self.is_thing(phrase.concept):
            return False
        has_action = any(not self.is_thing(x.concept) for x in plan)
        return has_action or self.is_a(phrase.concept, Class.UNFINISHED)

    def _has_echo(self, plan: Collection[Phrase]) -> bool:
        """Such as "snowy mountains in the snow"."""
        names = tuple(x for phrase in plan for x in self.name_of(phrase) if len(x) > 2)
        stems = tuple(x.removesuffix("s").removesuffix("ing") if len(x) > 5 else x for x in names)
        return any(self.lexicon.looks[x.look].startswith(stems) for y in plan for x in y.looks)

    def _with_looks(self, phrase: Phrase, looks: Sequence[Look]) -> Phrase:
        others = tuple(x for x in looks[NUMBERS:] if x.true >= PROBABLE)
        if not self.is_a(phrase.concept, Class.GREGARIOUS):
            others = tuple(x for x in others if x.look not in self._of_animals)
        is_plural = looks[PLURAL].true >= _SURE_OF_PLURAL
        is_plural &= not self.is_a(phrase.concept, Class.COLLECTIVE)
        if not is_plural or not self.is_counted(phrase.concept):
            return replace(phrase, looks=others)
        count = max((looks[x] for x in COUNTS), key=lambda x: x.true)
        total = sum(x.true for x in looks[PLURAL + 1 : NUMBERS])
        is_group = self.is_a(phrase.concept, Class.GREGARIOUS)
        # Nobody counts the beards of two men.
        if (is_group or phrase.is_main) and count.true >= max(
            _SURE_OF_PLURAL, _COUNT_SHARE * total
        ):
            return replace(phrase, number=Number.COUNTED, looks=(count, *others))
        is_group &= looks[COUNTS[0]].true < (1 - _SURE_OF_PLURAL) * total
        return replace(phrase, number=Number.MANY if is_group else Number.SEVERAL, looks=others)

    def _as_kind(self, phrase: Phrase, kind: int, looks: Sequence[Look]) -> Phrase:
        if self.is_counted(kind):
            return replace(phrase, concept=kind, looks=tuple(looks))
        uncounted = tuple(x for x in looks if x.look >= NUMBERS)
        return replace(phrase, concept=kind, number=Number.ONE, looks=uncounted)

    def _add(self, phrases: list[Phrase], phrase: Phrase) -> None:
        """Unless it is there already: a picture is of one kind, and a "train station" a station."""
        name = set(self.name_of(Phrase(phrase.concept, 1.0)))
        for other in phrases:
            own = set(self.name_of(Phrase(other.concept, 1.0)))
            if own <= name or name <= own or self.are_related(other.concept, phrase.concept):
                return
            if phrase.role == other.role == Role.FRAME:
                return
        if phrase.number == Number.MANY and any(x.number == Number.MANY for x in phrases):
            phrase = replace(phrase, number=Number.SEVERAL)  # one group is enough
        is_vague = self.is_a(phrase.concept, Class.ABSTRACT) and not phrase.is_main
        if phrases or (self.is_thing(phrase.concept) and not is_vague):
            phrases.append(replace(phrase, is_main=not phrases))

    def _fits_page(self, phrase: Phrase) -> bool:
        return any(
            self.is_a(phrase.concept, x) for x in (Class.PAGE, Class.ABSTRACT, Class.NEEDS_LOOK)
        )

    def _bare(self, phrase: Phrase) -> Phrase:
        """With its count, or the photo's tones, and no other look."""
        if phrase.concept == self.lexicon.photo:
            return phrase
        return replace(phrase, looks=tuple(x for x in phrase.looks if x.look < NUMBERS))

    def _shortened(self, phrase: Phrase, most_words: int) -> Phrase:
        """A name that is too long gives way to its kind."""
        kinds = (self._as_kind(phrase, x, phrase.looks) for x in self.lineage(phrase.concept))
        return next((x for x in kinds if self._length([x]) <= max(most_words, 2)), phrase)

    def _adds_to(self, phrase: Phrase, look: Look, plan: Iterable[Phrase]) -> bool:
        """The subject may have two looks and others one, if no rival and nothing said already."""
        groups, others = self.lexicon.look_groups, [x for x in phrase.looks if x.look >= NUMBERS]
        said = tuple(self.lexicon.looks[x.look] for other in plan for x in other.looks)
        return (
            len(others) <= phrase.is_main
            and not (Role.FRAME in phrase.role and self.name_of(phrase)[0] in self.lexicon.looks)
            and all(groups[x.look] != groups[look.look] for x in others)
            and not self.lexicon.looks[look.look].startswith(said)
        )

    def _length(self, plan: Iterable[Phrase]) -> int:
        """About how many words the writer will take."""
        words = links = 0
        for phrase in plan:
            words += len(self.words_of(phrase)) + 2 * (phrase.number == Number.MANY)
            links += _LINK_WORDS * self.is_thing(phrase.concept)
        return words + max(links - 1, 0)


def is_artwork(seen: Perception) -> bool:
    """Whether the picture is drawn or printed, and so no photo."""
    return bool(seen.extras["tones"][_IS_ARTWORK] >= PROBABLE)


def _with_look(phrase: Phrase, look: Look) -> Phrase:
    return replace(phrase, looks=tuple(sorted([*phrase.looks, look])))


def _is_safe(fact: Phrase | Look, least: float, level: Level) -> bool:
    """The less a fact would be missed, the surer it must be."""
    is_worth_it = fact.mention >= level.caution * (1 - fact.true)
    return fact.true >= least and (is_worth_it or fact.true >= _SURE)
