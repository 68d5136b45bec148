"""Sentences about what captions seldom describe, drawn from a model-written table.

A row of `world/*.txt` is `name | looks | has | then | frames`, the likeliest entries first. In a
frame, `_` is the name with its article, `_s` its plural, and `someone` any person.
"""

import random
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from gatecap_trainer.captioner.names import Name, takes_an

_PEOPLE = ("a man", "a man", "a woman", "a woman", "a person")
_AMOUNTS = ("two ", "two ", "three ", "four ", "a group of ", "", "", "")
# The shares of a name's sentences that have each part.
_WITH_LOOK, _WITH_PART, _WITH_SEQUEL, _PLURAL = 0.6, 0.3, 0.9, 0.18


class Row(NamedTuple):
    name: str
    looks: list[str]
    has: list[str]
    then: list[str]
    frames: list[str]


def read_world() -> Iterator[Row]:
    for path in sorted(Path(__file__).with_name("world").glob("*.txt")):
        for line in path.read_text("utf-8").splitlines():
            name, looks, *phrases = line.split("|")
            yield Row(name.strip(), _entries(looks, ","), *(_entries(x, ";") for x in phrases))


def draw_sentences(names: Sequence[Name], per_phrase: int) -> list[str]:
    """A row's sentences do not change when another row does."""
    by_text = {name.label.name: name for name in names}
    sentences = []
    for row in read_world():
        if name := by_text.get(row.name):
            rng = random.Random(row.name)
            count = per_phrase * (len(row.has) + len(row.then) + len(row.frames))
            sentences += [_draw(row, name, rng) for _ in range(count)]
    return sentences


def _draw(row: Row, name: Name, rng: random.Random) -> str:
    def pick(entries: list[str], share: float = 1.0) -> str:
        if not entries or rng.random() > share:
            return ""
        weights = [1 / (rank + len(entries)) for rank in range(len(entries))]
        return rng.choices(entries, weights)[0]

    look = pick(row.looks, _WITH_LOOK)
    one, several = (f"{look} {x}".strip() for x in (name.label.name, name.plural))
    if name.is_countable:
        one = f"{'an' if takes_an(one) else 'a'} {one}"
    else:
        several = one
    if rng.random() * (len(row.then) + len(row.frames)) < len(row.frames):
        frame = pick(row.frames).replace("someone", rng.choice(_PEOPLE))
        return frame.replace("_s", several).replace("_", one)
    if name.is_countable and name.root not in ("place", "picture") and rng.random() < _PLURAL:
        return f"{rng.choice(_AMOUNTS)}{several} {pick(row.then)}".strip()
    return " ".join(filter(None, [one, pick(row.has, _WITH_PART), pick(row.then, _WITH_SEQUEL)]))


def _entries(column: str, separator: str) -> list[str]:
    return [entry for part in column.split(separator) if (entry := part.strip())]
