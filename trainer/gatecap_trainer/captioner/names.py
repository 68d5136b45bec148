"""The built-in list of visible things, scenes and kinds of picture. It is model-written.

Each file is a tree, indented by two spaces, in which a name's parent is its broader kind:

    name[/irregular plural] [*mass|*plural|*heading] [= synonym, synonym] [(sense)]

A heading only groups names, and is too broad to be written in a caption.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from gatecap.text.labels import Label
from gatecap_trainer.english import regular_plural

_LINE = re.compile(
    r"(?P<indent> *)(?P<name>[^/*=(]+?)(?:/(?P<plural>[^*=(]+?))?"
    r"(?: \*(?P<mark>mass|plural|heading))?(?: = (?P<synonyms>[^(]+?))?(?: \((?P<sense>.+)\))?"
)
# Those that begin with a vowel's sound.
_TAKES_AN = re.compile(r"(?!uni|eu|ewe|uk|ut|us[be]|uf|u-|one|uri)[aeiou]|hour|heir|x-")


@dataclass(frozen=True)
class Name:
    label: Label
    plural: str  # empty for a mass noun
    kind: str = ""  # the broader name
    root: str = ""  # the top of its tree, which may be a heading
    is_countable: bool = True
    sense: str = ""  # tells the text tower which "crane" is meant

    @property
    def prompt(self) -> str:
        name = self.label.name
        article = ("an " if takes_an(name) else "a ") * self.is_countable
        phrase = f"{article}{name} ({self.sense})" if self.sense else article + name
        return phrase if self.root == "picture" else f"a photo of {phrase}"


def takes_an(word: str) -> bool:
    return bool(_TAKES_AN.match(word))


@cache
def builtin_names() -> tuple[Name, ...]:
    """Each name is followed at once by all the narrower ones."""
    paths = sorted(Path(__file__).with_name("names").glob("*.txt"))
    return tuple(x for path in paths for x in _parse(path.read_text("utf-8").splitlines()))


def _parse(lines: Iterable[str]) -> Iterator[Name]:
    above: list[re.Match[str]] = []
    for line in lines:
        entry = _LINE.fullmatch(line)
        assert entry, line
        above = [*above[: len(entry["indent"]) // 2], entry]
        name, mark = entry["name"], entry["mark"]
        if mark == "heading":
            continue
        synonyms = entry["synonyms"].split(", ") if entry["synonyms"] else []
        plural = {"mass": "", "plural": name}.get(mark, entry["plural"] or regular_plural(name))
        forms = synonyms if mark else [plural, *synonyms, *map(regular_plural, synonyms)]
        kinds = [x["name"] for x in above[:-1] if x["mark"] != "heading"] or [""]
        label = Label(name, tuple(form for form in forms if form != name))
        yield Name(label, plural, kinds[-1], above[0]["name"], not mark, entry["sense"] or "")
