"""From a caption's tokens to the sentence that a person would write.

Most words have one form. Whether the others take a capital, and which mark stands between two
words, is decided by logistic regressions over the words around. The trainer fits them on the
features that this module gives.
"""

import re
import unicodedata
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cache
from importlib.resources import files

from gatecap.bundle.sections import Spelling
from gatecap.text.pieces import Piece, cut
from gatecap.text.tokenizer import Tokenizer

# What stands for a word before the first and after the last.
EDGE = "|"
BRACKETS = dict(zip("([（【「『《«", ")]）】」』》»", strict=True))
STOPS = ".!?…。！？।؟"
_FAR = 5  # Distances from here on are alike.
_JOINING_MARKS = " ,;:-–—|/&，、；："


class Speller:
    def __init__(self, spelling: Spelling, tokenizer: Tokenizer, known: Collection[str]) -> None:
        """`known` are the model's own words."""
        self._spelling, self._tokenizer, self._known = spelling, tokenizer, set(known)
        self._anchors = set(spelling.anchors)

    def spell(self, words: Sequence[str], prefix: str = "") -> str:
        """`words` begin with those of `prefix`, which stays as it was typed."""
        if not words:
            return ""
        pieces, rest = self._given(prefix)
        given, mark = len(pieces), ""
        if not given and rest.strip():  # a prefix with no word, such as "★"
            return f"{rest.rstrip()} {self.spell(words)}"
        for at in range(given, len(words)):
            gap = plain = plain_gap(self._tokenizer, *words[at - 1 : at + 1]) if at else ""
            if at and at == given and rest.strip():
                gap = rest if rest.endswith(" ") else rest + plain
            elif at:
                gap = self._mark(words, at, mark) or plain
            mark = mark if gap == plain else gap
            pieces.append(Piece(gap, self._form(words, at, gap)))
        text = _balanced("".join(x.gap + x.form for x in pieces[given:]), _joined(pieces[:given]))
        if given == len(words):
            text += rest.rstrip(_JOINING_MARKS)
        return text if text[-1] in STOPS else text + self._spelling.end

    def _given(self, prefix: str) -> tuple[list[Piece], str]:
        prefix = "".join(" " if unicodedata.category(x) in ("Cc", "Cs") else x for x in prefix)
        prefix = re.sub(" +", " ", prefix).lstrip()
        pieces, rest = cut(prefix, self._tokenizer.split(prefix))
        # "a photo of" opens a sentence as any words do, but "adidas" and "iPhone" are names.
        if pieces and (first := pieces[0]).form in self._known and self._spelling.capital_first:
            pieces[0] = first._replace(form=first.form[0].title() + first.form[1:])
        return pieces, rest

    def _mark(self, words: Sequence[str], at: int, last_mark: str) -> str:
        if not self._spelling.marks:
            return ""
        features = gap_features(words, at, last_mark, self._anchors)
        score, mark = max((_score(x, features), mark) for mark, x in self._spelling.marks.items())
        return mark if score > 0 else ""

    def _form(self, words: Sequence[str], at: int, gap: str) -> str:
        spelling, word = self._spelling, words[at]
        if at == 0:
            form = spelling.openings.get(word) or opening_form(spelling, word)
        elif word in spelling.forms:
            form = spelling.forms[word]
        elif spelling.capital_codes and is_code(word):
            form = word.upper()
        elif _score(spelling.capitals, capital_features(words, at)) > 0:
            form = capitalised(word, spelling.capital_after_hyphen)
        else:
            form = word
        if spelling.capital_first and form == word and is_stop(gap):
            form = capitalised(word, False)
        return form.replace("'", spelling.apostrophe)


@cache
def sentence_case() -> Spelling:
    """English, with the capitals that are certain in any sentence."""
    names = files(__package__).joinpath("capitals.txt").read_text("utf-8").strip()
    phrases = [name.split() for name in re.split(r",\s*", names)]
    pairs = [x for x in phrases if len(x) > 1]
    return Spelling(
        forms={x[-1].lower(): x[-1] for x in phrases},
        capitals={f"and next {first} {second}".lower(): 1.0 for first, second in pairs},
    )


def opening_form(spelling: Spelling, word: str) -> str:
    form = spelling.forms.get(word, word)
    if form == word and spelling.capital_first:
        return capitalised(word, spelling.capital_after_hyphen)
    return form


def capitalised(word: str, after_hyphen: bool) -> str:
    parts = word.split("-") if after_hyphen else [word]
    return "-".join(part[:1].title() + part[1:] for part in parts)


def plain_gap(tokenizer: Tokenizer, before: str, after: str) -> str:
    return tokenizer.join([before, after])[len(before) : -len(after)]


def is_code(word: str) -> bool:
    return word[0].isalpha() and any(map(str.isdigit, word))


def is_stop(gap: str) -> bool:
    """Whether it ends a sentence, as the point of "1.5" does not."""
    return len(gap) > 1 and gap[0] in STOPS and gap[-1] == " "


def capital_features(words: Sequence[str], at: int) -> list[str]:
    before, word, after = (_word(words, at + x) for x in (-1, 0, 1))
    ending = word[-2:] if len(word) > 4 else ""
    return [
        "bias",
        f"word {word}",
        f"ending {ending}",
        f"length {min(len(word), _FAR)}",
        f"before {before}",
        f"ending before {before[-2:] if len(before) > 4 else ''}",
        f"next {after}",
        f"and before {before} {word}",
        f"and next {word} {after}",
    ]


def gap_features(
    words: Sequence[str], at: int, last_mark: str, anchors: Collection[str]
) -> list[str]:
    """Of the gap before `words[at]`. `anchors`, such as "with" and "and", give a list its shape."""
    earlier, before, after, later = (_word(words, at + x) for x in (-2, -1, 0, 1))
    behind = _nearest(reversed(words[:at]), anchors)
    ahead = _nearest(words[at:], anchors)
    return [
        "bias",
        f"earlier {earlier}",
        f"before {before}",
        f"after {after}",
        f"later {later}",
        pair_feature(before, after),
        f"pair before {earlier} {before}",
        f"pair after {after} {later}",
        f"digits {before.isdigit()} {after.isdigit()}",
        f"left {min(len(words) - at, _FAR)}",
        f"behind {behind}",
        f"ahead {ahead}",
        f"between {behind} {ahead}",
        f"marked {last_mark} {ahead}",
    ]


def pair_feature(before: str, after: str) -> str:
    return f"pair {before} {after}"


def _word(words: Sequence[str], at: int) -> str:
    return words[at] if 0 <= at < len(words) else EDGE


def _nearest(words: Iterable[str], anchors: Collection[str]) -> str:
    """The first anchor, and how far away it is."""
    found = (
        (word, at) for at, word in enumerate([*words, EDGE]) if word == EDGE or word in anchors
    )
    word, distance = next(found)
    return f"{word} {min(distance, _FAR)}"


def _score(weights: Mapping[str, float], features: Iterable[str]) -> float:
    return sum(weights.get(feature, 0.0) for feature in features)


def _joined(pieces: Iterable[Piece]) -> str:
    return "".join(piece.gap + piece.form for piece in pieces)


def _balanced(text: str, lead: str) -> str:
    """Each mark was chosen alone, so a bracket may lack its partner. `lead` is left as it is."""
    kept, expected = lead, list[str]()
    for at, character in enumerate(lead + text):
        is_stray = character in BRACKETS.values() and expected[-1:] != [character]
        if character in BRACKETS:
            expected.append(BRACKETS[character])
        elif expected[-1:] == [character]:
            expected.pop()
        if at >= len(lead) and not is_stray:
            kept += character
    return kept + "".join(reversed(expected))
