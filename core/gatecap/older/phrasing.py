"""Where an English caption may stop, and which article its words take."""

from collections.abc import Collection, Iterator, Sequence

from gatecap.bundle.sections import Grammar
from gatecap.text.labels import LabelTable, Mention

_ARTICLES = frozenset({"a", "an"})
_DETERMINERS = _ARTICLES | {"the", "some", "two", "three", "four", "five", "several", "many"}
_SEVERAL = frozenset({"and", "two", "three", "four", "five", "several", "many", "couple", "group"})


class Phrasing:
    """Phrase ends and articles, and a rule against a lone "each other" or a doubled pair."""

    def __init__(self, grammar: Grammar, labels: LabelTable) -> None:
        self._labels, self._uncounted = labels, set(grammar.uncounted)
        self._goes_with = {word: set(found) for word, found in grammar.prepositions.items()}
        self._after_an, self._joiners = set(grammar.after_an), set(grammar.joiners)
        self._unfinished = set(grammar.unfinished)
        # "sheep" may be one.
        pairs = zip(labels.labels, grammar.plurals, strict=True)
        plurals = (plural for label, plural in pairs if plural and plural != label.name)
        self._several = _SEVERAL | {plural.rpartition(" ")[2] for plural in plurals}

    def __call__(self, words: Sequence[str]) -> Iterator[str]:
        if self._several.isdisjoint(words):
            yield "each"
        if len(words) > 2 and words[-1] == words[-3]:  # "different colored different"
            yield words[-2]

    def with_articles(self, words: Sequence[str], subject: Mention | None) -> list[str | None]:
        """Mend "a owl" and "a lions". An article that must go ("a tinfoil") becomes None."""
        written: list[str | None] = list(words)
        for at, word in enumerate(words[:-1]):
            if word in _ARTICLES:
                written[at] = "an" if words[at + 1] in self._after_an else "a"
        if subject and words[start := self._phrase_start(words, subject)] in _ARTICLES:
            singular = self._labels.tokenizer.split(self._labels.labels[subject.label].name)
            is_head = subject.end == len(words) or words[subject.end] in self._joiners
            if is_head and subject.label in self._uncounted:
                written[start] = None
            elif len(singular) == subject.end - subject.start:
                written[subject.start : subject.end] = singular
        return written

    def preposition(self, words: Sequence[str], mention: Mention) -> str:
        """The word before its noun phrase. "On top of" and "on the side of" are "on"."""
        lead = words[: self._phrase_start(words, mention)]
        return "on" if list(lead[-2:]) in (["top", "of"], ["side", "of"]) else "".join(lead[-1:])

    def misfits_lead(self, words: Sequence[str], subject: Mention) -> bool:
        """The decoder knows little of a rare name: "a woman sitting on a terrier"."""
        word = self.preposition(words, subject)
        is_odd = word in ("on", "in") and subject.label not in self._goes_with[word]
        return is_odd or words[subject.end - 1] in words[: subject.start]  # "cups of tea cups"

    def misfits_tail(self, words: Sequence[str], subject: Mention) -> bool:
        """A mug can be "of coffee", and a microphone cannot."""
        has_of = "of" in words[subject.end : subject.end + 1]
        return has_of and subject.label not in self._goes_with["of"]

    def whole_span(
        self,
        words: Sequence[str],
        mentions: Sequence[Mention],
        anchor: Mention | None,
        doubtful: Collection[int],
        max_words: int,
        prefix: int,
    ) -> tuple[int, int]:
        """The most of the caption that is a whole phrase, fits, and has no `doubtful` word.

        It keeps `anchor`, the object that the caption is about, and the first `prefix` words.
        """
        ends = [x.end for x in mentions if x.end == len(words) or words[x.end] in self._joiners]
        if words and words[-1] not in self._unfinished:
            ends.append(len(words))
        fitting = [end for end in ends if prefix <= end <= max_words]
        first_doubt = min((at for at in doubtful if at >= prefix), default=len(words))
        least = anchor.end if anchor else 0
        if sure := [end for end in fitting if least <= end <= first_doubt]:
            return 0, max(sure)
        if anchor and not prefix and anchor.end - anchor.start <= max_words:
            # What leads up to it is doubtful or too long, so it stands alone: "a close up of" goes.
            start = self._phrase_start(words, anchor)
            return (start if anchor.end - start <= max_words else anchor.start), anchor.end
        return 0, max(fitting, default=min(len(words), max_words))

    def _phrase_start(self, words: Sequence[str], mention: Mention) -> int:
        """Where the noun phrase starts: at its determiner, or else at its first word."""
        for at in range(mention.start - 1, -1, -1):
            if words[at] in _DETERMINERS:
                return at
            # "a black and white cat"
            joins_adjectives = words[at] == "and" and at + 1 < mention.start
            if words[at] in self._joiners and not joins_adjectives:
                return at + 1
        return 0
