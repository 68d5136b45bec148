"""Labels files: a list of object names, or tags for each photo."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from gatecap.errors import SetupError
from gatecap.text.labels import Label
from gatecap.text.vocabulary import split_words
from gatecap_trainer.english import regular_plural
from gatecap_trainer.readers.fields import (
    ID_FIELDS,
    NAME_FIELDS,
    PHOTO_SUFFIX,
    TAG_FIELDS,
    field,
    places,
    quoted,
)
from gatecap_trainer.readers.formats import Json, parse
from gatecap_trainer.readers.photo_index import Photo, PhotoIndex
from gatecap_trainer.readers.tables import Table, find_header, read_table
from gatecap_trainer.readers.tags import Tags, tags_from_json, tags_from_table
from gatecap_trainer.readers.text import read_text, tidy

_BUILTIN_FOLDER = Path(__file__).with_name("label_lists")
_LABEL_FIELDS = ("name", "names", *TAG_FIELDS)
_FORM_FIELDS = ("forms", "synonyms", "plural", "plurals")
_WIDE_MARKS = str.maketrans("：，、；", ":,,;")
_COLUMNS = NAME_FIELDS + ID_FIELDS + _LABEL_FIELDS

# Each name with its forms, or with None where the file leaves them to us.
_Entries = dict[str, tuple[str, ...] | None]
_Found = tuple[_Entries, PhotoIndex[tuple[str, ...]] | None]  # with the tags, if any


@dataclass(frozen=True)
class LabelFile:
    """`tags` holds the names of each photo's labels, and is None for a plain list."""

    labels: tuple[Label, ...]
    tags: PhotoIndex[tuple[str, ...]] | None = None

    def tags_for(self, relative_path: str) -> tuple[str, ...] | None:
        """The photo's label names, or None if the file does not list the photo."""
        return None if self.tags is None else self.tags.get(Photo(relative_path))


@cache
def builtin_labels(name: str) -> tuple[Label, ...]:
    """The list "everyday" or "coco"."""
    known = {path.stem: path for path in sorted(_BUILTIN_FOLDER.glob("*.txt"))}
    if name not in known:
        raise SetupError(f'there is no built-in label list "{name}". Choose from {quoted(known)}.')
    entries = _from_lines(known[name], enumerate(read_text(known[name]).split("\n"), 1))
    return tuple(Label(label, forms or ()) for label, forms in entries.items())


def read_labels(path: Path, *, english: bool = True) -> LabelFile:
    """In English, a name that the file gives no forms gets the usual ones."""
    text = read_text(path)
    content = parse(path, text, _COLUMNS, lambda head: _is_table(path, head))
    if isinstance(content, Json):
        entries, tags = _from_json(path, content.value)
    elif isinstance(content, Table):
        if content.width == 1:  # in a plain list, "picture" is a label and not a heading
            content = read_table(path, text, _LABEL_FIELDS)
        entries, tags = _from_table(path, content)
    else:
        entries, tags = _from_lines(path, enumerate(content, 1)), None
    if not entries:
        raise SetupError(f"{path} holds no labels. Give one name a line, or tags for each photo.")
    if not english:
        entries = {name: forms or () for name, forms in entries.items()}
    return LabelFile(_complete(path, entries), tags)


def _from_json(path: Path, value: Any) -> _Found:
    if isinstance(value, dict) and len(value) == 1 and places(value, _LABEL_FIELDS):
        (value,) = value.values()
    if not isinstance(value, list | dict):
        raise SetupError(f"{path} holds one JSON value. Give a list of names, or tags by photo.")
    if isinstance(value, list) and all(isinstance(item, str) for item in value):
        return _from_lines(path, enumerate(value, 1), "entry"), None
    if isinstance(value, list) and all(map(_is_label_record, value)):
        lines = [_line(field(item, "name"), field(item, *_FORM_FIELDS)) for item in value]
        return _from_lines(path, enumerate(lines, 1), "entry"), None
    return _with_tags(path, tags_from_json(path, value))


def _is_label_record(item: Any) -> bool:
    return isinstance(item, dict) and bool(field(item, "name")) and not places(item, TAG_FIELDS)


def _is_table(path: Path, head: Sequence[str]) -> bool:
    has_forms = any(re.match(r"[^,;\t]*:(?![/\\])", line) for line in head)
    return not has_forms and bool(find_header(path, head, _COLUMNS))


def _from_table(path: Path, table: Table) -> _Found:
    if not table.rows:
        return {}, None
    names, forms = places(table.header, _LABEL_FIELDS), places(table.header, _FORM_FIELDS)
    # "id,name" numbers the labels, where "id,tags" numbers the photos.
    has_photos = places(table.header, set(NAME_FIELDS + ID_FIELDS) - {"id"}) or (
        not forms and places(table.header, TAG_FIELDS) and sum(map(bool, table.header)) > 1
    )
    if table.width > 1 and (has_photos or not names):
        return _with_tags(path, tags_from_table(path, table))
    if not names:
        raise SetupError(
            f'{path} has no column "name"; line {table.rows[0].line} has '
            f'{quoted(table.rows[0].cells)}. Head the column "name".'
        )
    lines = (
        (row.line, _line(row.cell(names[0]), [row.cell(place) for place in forms]))
        for row in table.rows
    )
    return _from_lines(path, lines), None


def _line(name: Any, forms: Any) -> str:
    listed = ",".join(map(str, filter(None, forms if isinstance(forms, list) else [forms])))
    return f"{name}:{listed}" if listed else str(name)


def _from_lines(path: Path, lines: Iterable[tuple[int, str]], unit: str = "line") -> _Entries:
    entries: _Entries = {}
    for number, line in lines:
        if not (line := tidy(re.sub(r"(^|\s)#.*", "", line)).translate(_WIDE_MARKS)):
            continue
        where = f"{path}, {unit} {number}"
        written, colon, listed = line.partition(":")
        if re.search(r"[,;]", written.rstrip(",; ")):
            raise SetupError(
                f'{where}: "{line[:60]}" may be several labels, or one with its forms. Put each '
                'label on its own line, as "couch" or "couch: couches, sofa".'
            )
        name = _name(where, written)
        forms = [form for text in re.split("[,;|]", listed) if (form := _phrase(text))]
        if colon:
            entries[name] = (*(entries.get(name) or ()), *forms)
        else:
            entries.setdefault(name, None)
    return entries


def _with_tags(path: Path, tags: Tags) -> _Found:
    written = {tag: photo for photo, listed in tags.items() for tag in listed}
    names = {tag: _name(f'{path}, photo "{photo}"', tag) for tag, photo in written.items()}
    tidied = {photo: tuple(sorted({names[tag] for tag in tags[photo]})) for photo in tags}
    return dict.fromkeys(sorted(names.values())), PhotoIndex(path, tidied)


def _phrase(text: str) -> str:
    return " ".join(split_words(tidy(text)))


def _name(where: str, written: str) -> str:
    name = _phrase(written)
    is_file_or_markup = PHOTO_SUFFIX.search(written.strip()) or re.search(r"[<>]", written)
    if is_file_or_markup or not any(character.isalpha() for character in name):
        raise SetupError(
            f'{where}: "{written[:40]}" is not a name. Name each label in words, as a sentence '
            "would."
        )
    return name


def _complete(path: Path, entries: _Entries) -> tuple[Label, ...]:
    """Supply the forms that the file left out, and give each form to one label only."""
    owners = {name: name for name in entries}
    for name, forms in entries.items():
        for form in forms or ():
            if owners.setdefault(form, name) != name:
                raise SetupError(
                    f'{path} gives "{form}" to both "{owners[form]}" and "{name}". Keep it for one.'
                )
    supplied = {name: usual_forms(name) for name, forms in entries.items() if forms is None}
    # The narrower label wins: "men" goes to "man" and not to "person" when the file has both.
    for name in sorted(supplied, key=lambda name: len(supplied[name])):
        for form in supplied[name]:
            owners.setdefault(form, name)

    def own(name: str, forms: Sequence[str]) -> tuple[str, ...]:
        return tuple(form for form in dict.fromkeys(forms) if form != name == owners[form])

    return tuple(
        Label(name, own(name, supplied.get(name) or forms or ())) for name, forms in entries.items()
    )


@cache
def _builtin_forms() -> Mapping[str, tuple[str, ...]]:
    return {label.name: label.forms for n in ("everyday", "coco") for label in builtin_labels(n)}


def usual_forms(name: str) -> tuple[str, ...]:
    if name in _builtin_forms():
        return _builtin_forms()[name]
    is_plural_or_not_latin = re.search(r"((?<![su])s|[^a-zà-ÿ])$", name)
    return () if is_plural_or_not_latin else (regular_plural(name),)
