"""From a planner's choices, through the writer, to the record that users get."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from gatecap.backend import Perception
from gatecap.bundle.lexicon import Lexicon
from gatecap.bundle.manifest import Manifest
from gatecap.decoding.findings import find, is_artwork, photo_itself
from gatecap.decoding.links import Link, another_try, judge_links, other_links
from gatecap.decoding.phrases import Class, Number, Phrase, Phrasebook, Role
from gatecap.decoding.plan import choose
from gatecap.decoding.prefix import Opening, PrefixReader
from gatecap.decoding.rules import BannedPhrases, Rule, forbidden_word
from gatecap.decoding.search import Constraints, Finish, Search, Written, constraints_of
from gatecap.decoding.spelling import Speller, sentence_case
from gatecap.errors import OptionError
from gatecap.options import Options
from gatecap.records import DOUBTFUL_WARNING, UNFAMILIAR_WARNING, Caption, DetectedObject, Word
from gatecap.text.labels import LabelTable
from gatecap.text.tokenizer import TOKENIZERS
from gatecap.text.vocabulary import END, UNKNOWN, Vocabulary

_DIGITS = 4
_OVERRUN = 8  # words that the writer may go past the limit, to finish a phrase that is then cut
_TONE_MENTION = 0.3  # about the share of people who would say that a photo is black and white
_SURE = 0.75  # a caption this confident needs no warning, however unfamiliar its photo


@dataclass(frozen=True)
class Plan:
    """What one caption is written from."""

    found: Sequence[Phrase]  # all that is probably true
    phrases: Sequence[Phrase]  # in the writer's slots
    most_words: int
    is_truncated: bool  # `max_words` kept a fact out
    lead: Phrase | None  # the thing that the prefix ends on, if the photo shows it


@dataclass(frozen=True)
class PlannedFinish:
    """A `Finish` that also shows how its caption was planned."""

    record: Finish
    book: Phrasebook
    seen: Perception
    plan: Plan

    def __call__(self, written: Sequence[Written]) -> Caption | Constraints:
        return self.record(written)


class PlannedDecoding:
    def __init__(self, manifest: Manifest, lexicon: Lexicon) -> None:
        self._manifest, self._lexicon = manifest, lexicon
        self.labels = LabelTable(manifest.labels, TOKENIZERS[manifest.tokenizer])
        self.book = Phrasebook(lexicon, self.labels)
        self._first_slot = len(joiners := Vocabulary(manifest.vocabulary))
        self._vocabulary = Vocabulary([*joiners.words, *(f"<{x}>" for x in range(lexicon.slots))])
        self._prefixes = PrefixReader(self.book, joiners)
        self._articles = {x: form for form, own in lexicon.article_forms.items() for x in own}
        known = (*joiners.words, *lexicon.article_forms, *lexicon.words, *lexicon.looks)
        spelling = manifest.spelling or sentence_case()
        self._speller = Speller(spelling, self.labels.tokenizer, known)

    def constrain(self, options: Options) -> Constraints:
        level = self._lexicon.levels[options.detail or "normal"]
        given = len(self.labels.tokenizer.split(options.prefix))
        banned = BannedPhrases(options.banned, self.labels)
        most = options.max_words or given + level.most_words
        constraints = constraints_of(options, self._manifest, self._vocabulary, banned, most)
        if most < given + 2 and self._prefixes.is_unfinished(options.prefix):
            raise OptionError(f"max_words is {most}, which leaves no room to finish the prefix")
        return replace(constraints, overrun=_OVERRUN)

    def start(self, seen: Perception, constraints: Constraints) -> tuple[Search, Finish]:
        plan, opening = self.plan(seen, constraints)
        lexicon, phrases = self._lexicon, plan.phrases
        tokens = {x.concept: self._first_slot + at for at, x in enumerate(phrases)}
        slots = {tokens[x.concept]: self._spell(x) for x in phrases}
        forced: list[tuple[int, tuple[str, ...]]] = [
            (self._vocabulary.encode([x])[0] if isinstance(x, str) else tokens[x.concept], ())
            for x in opening.said
        ]
        main = next((tokens[x.concept] for x in phrases if x.is_main), None)
        if opening.awaits_noun and main:
            forced.append((main, slots[main]))
        if not phrases:
            forced.append((END, ()))
        condition = np.zeros((2, lexicon.slots), np.float32)
        condition[:, : len(phrases)] = [[x.concept + 1 for x in phrases], [x.form for x in phrases]]
        lead = tuple(Written(word, UNKNOWN, 0.0, 0.0) for word in constraints.prefix)
        bias = np.zeros(len(self._vocabulary), np.float32)
        bias[self._first_slot + len(phrases) :] = -np.inf
        rules = [self._article_first(phrases)]
        if constraints.misworded:
            rules.append(other_links(self.book, phrases, constraints.misworded))
        own = replace(constraints, rules=rules, slots=slots, forced=forced, lead=lead, bias=bias)
        search = Search(own, condition.ravel(), self._manifest.decoder.state_size)
        record = partial(self._finish, seen, plan, constraints)
        return search, PlannedFinish(record, self.book, seen, plan)

    def plan(self, seen: Perception, constraints: Constraints) -> tuple[Plan, Opening]:
        book, given = self.book, len(constraints.prefix)
        level = self._lexicon.levels[constraints.detail]

        def allows(words: Sequence[str]) -> bool:
            return not forbidden_word(constraints.vetoes, (), tuple(words))

        found = find(book, seen, allows)
        opening = self._prefixes.read(constraints.typed_prefix, found)
        said = list({x.concept: x for x in opening.said if isinstance(x, Phrase)}.values())
        if len(said) >= self._lexicon.slots:
            opening, said = Opening([]), []
        rest = self._prefixes.fit(opening, found)
        rest = [x for x in rest if x.concept not in constraints.unlinked]
        photo = photo_itself(book, seen, allows)
        frames = [x for x in rest if x.role == Role.FRAME]
        is_pictured = is_artwork(seen) or any(
            x.is_main or x.mention >= _TONE_MENTION for x in frames
        )
        if photo and not found and not said:
            rest = [replace(photo, is_main=True)]
        elif photo and photo.looks and rest and not is_pictured and not opening.said:
            others = (x for x in rest[1:] if x not in frames)
            rest = [rest[0], replace(photo, mention=_TONE_MENTION), *others]

        def within(most: int) -> list[Phrase]:
            if said and not (rest and rest[0].is_main):  # the prefix has the subject
                return choose(book, [said[0], *rest], level, most + 2)[1:]
            return choose(book, rest, level, most) if rest else []

        room = constraints.max_words - given
        chosen = within(min(room, level.most_words))
        is_truncated = room < level.most_words and chosen != within(level.most_words)
        phrases = [*said, *chosen][: self._lexicon.slots]
        most_words, lead = given + min(room, level.most_words), self._prefixes.lead(opening, found)
        return Plan(found, phrases, most_words, is_truncated, lead), opening

    def blank(self, warnings: tuple[str, ...]) -> Caption:
        return Caption("", (), (), warnings, self._manifest.model_id, sentence="")

    def _article_first(self, phrases: Sequence[Phrase]) -> Rule:
        """The text has "in uniform", but "in blue uniform" and "a portrait doll" only by a slip."""
        counted = (x for x in phrases if self.book.is_counted(x.concept))
        openings = {self._spell(x)[0] for x in counted if x.number == Number.ONE and x.looks}
        links = set(self._manifest.vocabulary) - set(self._lexicon.determiners)
        forbidden = dict.fromkeys(links, openings)
        things = {self._spell(x)[0] for x in phrases if self.book.is_thing(x.concept)}
        forbidden |= {self._spell(x)[-1]: things for x in phrases if Role.FRAME in x.role}
        return lambda words: forbidden.get(words[-1], ()) if words else ()

    def _spell(self, phrase: Phrase) -> tuple[str, ...]:
        return tuple(word for word, _ in self.book.words_of(phrase))

    def links(self, seen: Perception, plan: Plan, written: Sequence[Written]) -> list[Link]:
        phrases = [self._phrase(x, plan) for x in written]
        if given := sum(x.token == UNKNOWN for x in written):
            phrases[given - 1] = plan.lead
        return judge_links(self.book, seen, written, phrases)

    def _finish(
        self, seen: Perception, plan: Plan, constraints: Constraints, written: Sequence[Written]
    ) -> Caption | Constraints:
        kept = self._within(written, len(constraints.prefix), plan)
        links, level = self.links(seen, plan, kept), self._lexicon.levels[constraints.detail]
        if again := another_try(self.book, links, level, constraints):
            return again
        is_cut = plan.is_truncated or len(written) > plan.most_words
        caption = self._record(seen, plan, constraints, kept, links)
        return replace(caption, truncated=is_cut and constraints.max_words == plan.most_words)

    def _record(
        self,
        seen: Perception,
        plan: Plan,
        constraints: Constraints,
        kept: Sequence[Written],
        links: Sequence[Link],
    ) -> Caption:
        words = self._given_words(constraints.prefix)
        words += [self._word(kept, at, plan) for at in range(len(words), len(kept))]
        for link in links:
            for at in link.linking:
                true = min(words[at].confidence or 1.0, round(link.true, _DIGITS))
                words[at] = replace(words[at], confidence=true)
        said = [x for at, x in enumerate(plan.phrases, self._first_slot) if _has(kept, at)]
        chances = [*(x.all_true for x in said), *(x.true for x in links)]
        confidence = math.prod(chances) if plan.found else 0.0
        familiarity = seen.familiarity or 0.0
        warnings: tuple[str, ...] = ()
        if familiarity < self._manifest.familiarity_threshold and confidence < _SURE:
            warnings = (UNFAMILIAR_WARNING,)
        elif confidence < self._lexicon.levels[constraints.detail].warn_below:
            warnings = (DOUBTFUL_WARNING,)
        tokens = [x.word for x in words]
        return Caption(
            self.labels.tokenizer.join(tokens),
            tuple(words),
            self._objects(plan.found, said),
            warnings,
            self._manifest.model_id,
            round(familiarity, _DIGITS),
            round(confidence, _DIGITS),
            self._speller.spell(tokens, constraints.typed_prefix),
        )

    def _within(self, written: Sequence[Written], given: int, plan: Plan) -> Sequence[Written]:
        """Up to the last whole phrase that fits. If that loses the subject, the subject alone."""
        ends = {
            at + 1: phrase
            for at, x in enumerate(written[: plan.most_words])
            if (phrase := self._phrase(x, plan))
            and not _has(written[at + 1 :], x.token)
            and not self.book.is_a(phrase.concept, Class.UNFINISHED)
        }
        things = {at: x for at, x in ends.items() if self.book.is_thing(x.concept)}
        doers = [x.concept for x in things.values() if Role.FRAME not in x.role]
        # "A dog sitting" is whole, unlike "a printer sitting" and "a man in a hat sitting".
        if len(doers) != 1 or not self.book.is_a(doers[0], Class.GREGARIOUS):
            ends = things
        kept = written[: max([given, *ends])]
        lost = [x for x in written[len(kept) :] if (p := self._phrase(x, plan)) and p.is_main]
        if not lost:
            return kept
        room = plan.most_words - given
        start = written.index(lost[0])
        has_article = start > given and written[start - 1].word == self._lexicon.article
        alone = [written[start - 1]] * has_article + lost
        return [*written[:given], *alone[max(len(alone) - room, 0) :]]

    def _phrase(self, word: Written, plan: Plan) -> Phrase | None:
        return (
            plan.phrases[word.token - self._first_slot] if word.token >= self._first_slot else None
        )

    def _given_words(self, prefix: Sequence[str]) -> list[Word]:
        """They are taken as true, and owe nothing to the image."""
        flags = self.labels.object_flags(prefix)
        joiners = (*self._vocabulary.words, *self._lexicon.article_forms)
        return [
            Word(word, 0.0, 1.0, is_object, None if word in joiners else 1.0)
            for word, is_object in zip(prefix, flags, strict=True)
        ]

    def _word(self, written: Sequence[Written], at: int, plan: Plan) -> Word:
        text, token, gate, log_prob = written[at]
        numbers = round(gate, _DIGITS), round(math.exp(log_prob), _DIGITS)
        if not (phrase := self._phrase(written[at], plan)):
            if text == self._lexicon.article and at + 1 < len(written):
                text = self._articles.get(written[at + 1].word, text)
            return Word(text, *numbers, False)
        left = sum(x.token == token for x in written[at:])
        is_name = left <= len(self.book.name_of(phrase))
        is_object = is_name and self._is_object(phrase)
        true = round(self.book.words_of(phrase)[-left][1], _DIGITS)
        return Word(text, *numbers, is_object, true, phrase.box if is_object else None)

    def _is_object(self, phrase: Phrase) -> bool:
        book = self.book
        return book.is_thing(phrase.concept) and not book.is_a(phrase.concept, Class.ABSTRACT)

    def _objects(
        self, found: Sequence[Phrase], said: Sequence[Phrase]
    ) -> tuple[DetectedObject, ...]:
        """What the caption names, and any other thing that is as sure as it would have to be."""
        least = max(level.true for level in self._lexicon.levels.values())
        named = {x.concept for x in said}
        things = [
            x
            for x in sorted(filter(self._is_object, found), key=lambda x: -x.true)
            if x.is_main
            or x.concept in named
            or (x.true >= least and not self.book.is_a(x.concept, Class.NEEDS_LOOK))
        ]
        labels = self._manifest.labels
        return tuple(
            DetectedObject(labels[x.concept].name, round(x.true, _DIGITS), x.box) for x in things
        )


def _has(written: Sequence[Written], token: int) -> bool:
    return any(x.token == token for x in written)
