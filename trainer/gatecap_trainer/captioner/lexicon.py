"""The built-in English words that are not names, read from the files in `english/`."""

import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

from gatecap_trainer.captioner.concepts import Look

Words = tuple[str, ...]

BASIC_COLOURS = (
    *("black", "white", "gray", "brown", "red", "orange"),
    *("yellow", "green", "blue", "purple", "pink"),
)


class Action(NamedTuple):
    participle: str
    forms: Words
    needs_object: bool
    link: str


class Rewrite(NamedTuple):
    plain: Words
    cues: frozenset[str]  # if there are any, the sentence must have one


@cache
def builtin_looks() -> dict[Look, list[str]]:
    """Each with its other forms."""
    looks = {}
    for line in _lines("looks"):
        group, _, entries = line.partition(": ")
        for entry in entries.split(", "):
            head, _, forms = entry.partition(" = ")
            text, _, basic = head.partition("|")
            colours = tuple(x for x in (basic or text).split() if x in BASIC_COLOURS)
            looks[Look(text, group, colours)] = forms.split("/") if forms else []
    return looks


@cache
def builtin_actions() -> list[Action]:
    actions = []
    for line in _lines("actions"):
        forms, _, link = line.partition(" >")
        first, *others = forms.split()
        actions.append(Action(first.rstrip("*"), tuple(others), first.endswith("*"), link))
    return actions


@cache
def builtin_rewrites() -> dict[Words, Rewrite]:
    rewrites: dict[Words, Rewrite] = {}
    for line in _lines("rewrites"):
        entry = re.fullmatch(r"(.+?)(?: \((.+)\))? =(.*)", line)
        assert entry, line
        rewrite = Rewrite(tuple(entry[3].split()), frozenset((entry[2] or "").split()))
        rewrites |= {tuple(phrase.split()): rewrite for phrase in entry[1].split(", ")}
    return rewrites


@cache
def builtin_joiners() -> list[Words]:
    """The phrases that link concepts and say nothing of their own."""
    return [tuple(x.split()) for line in _lines("joiners") for x in line.split(", ")]


@cache
def builtin_link_kinds() -> dict[str, Words]:
    rows = (line.split(": ") for line in _lines("links"))
    return {kind: tuple(words.split(", ")) for kind, words in rows}


def _lines(name: str) -> Iterator[str]:
    text = (Path(__file__).with_name("english") / f"{name}.txt").read_text("utf-8")
    return (line for line in text.splitlines() if line and not line.startswith("#"))
