"""The sentences in one file: its lines, a table's column or a JSON field."""

import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from gatecap.errors import SetupError
from gatecap.text.tokenizer import is_character
from gatecap_trainer.readers.fields import (
    ID_FIELDS,
    NAME_FIELDS,
    PHOTO_SUFFIX,
    SENTENCE_FIELDS,
    field,
    places,
    quoted,
)
from gatecap_trainer.readers.formats import Json, parse
from gatecap_trainer.readers.tables import Table, find_header, looks_like_data
from gatecap_trainer.readers.text import tidy

_TITLE_FIELDS = ("title", "titles", "product_name", "product_title", "product_display_name")
_LONE_HEADINGS = ("name", "names", "0")  # beside other columns, these hold no sentences
_RECORD_LISTS = ("annotations", "data", "items", "records", "rows")
_PHOTO_FIELDS = (*NAME_FIELDS, *ID_FIELDS, "url", "image_url")
_HEADING_WORDS = 4
_SAMPLE_CHARACTERS, _SAMPLE_ROWS = 10_000, 200

Numbered = Iterable[tuple[int, str]]


def sentences_in(path: Path, text: str, column: str | None) -> Numbered:
    """A file's sentences, each with the number of its line, or of its entry in a JSON document.

    `column` names a table's column (or counts it from 1) or a JSON field. Plain text has none and
    ignores it, so one `column` can serve a mix of files.
    """
    names = (column, *SENTENCE_FIELDS) if column else SENTENCE_FIELDS
    has_name = column or places(re.split(r'[,;|\t"\n]', text[:_SAMPLE_CHARACTERS]), names)
    headings = names if has_name else _TITLE_FIELDS
    content = parse(path, text, headings, lambda head: _is_table(path, head, names, column))
    found: Numbered
    if isinstance(content, Table):
        found = _from_table(path, content, column) if content.rows else ()
    elif isinstance(content, Json):
        found = _from_json(path, content, column)
    else:
        found = enumerate(content, 1)
    return ((number, sentence) for number, x in found if (sentence := tidy(x)))


def _is_table(path: Path, head: list[str], names: Sequence[str], column: str | None) -> bool:
    """Prose has commas too, so a .txt needs tabs, or a header such as Flickr8k's image,caption."""
    if all("\t" in line.strip() for line in head if line.strip()):
        return True
    if (header := find_header(path, head, names)) is None:
        return False
    line = head[header.line - 1]
    is_asked_for = column and places(header.cells, [column])
    names_photos = ", " not in line and places(header.cells, _PHOTO_FIELDS)
    return bool("\t" in line or is_asked_for or names_photos)


def _from_table(path: Path, whole: Table, column: str | None) -> Numbered:
    rows, table = whole.rows, whole._replace(rows=whole.rows[:_SAMPLE_ROWS])
    if column and column.isdecimal() and not places(table.header, [column]):
        place = int(column) - 1
        if not 0 <= place < table.width:
            raise SetupError(
                f"{path} has no column {column}; it has {table.width}. Pass --column, from 1."
            )
    elif not column and _has_only_titles(table):
        place = places(table.header, _TITLE_FIELDS)[0]
    elif table.header or column:
        place = _choose(str(path), "column", table.header or table.rows[0].cells, column)
    elif table.width == 1 and not all(looks_like_data(x.cell(0)) for x in table.rows[-2:]):
        place, rows = 0, rows[_starts_with_heading(path, table) :]
    else:
        place = _prose_column(path, table)
    return ((row.line, row.cell(place)) for row in rows)


def _word_count(cell: str) -> int:
    return max(len(cell.split()), sum(map(is_character, cell)) // 2)


def _starts_with_heading(path: Path, table: Table) -> bool:
    """In any language, one word above rows that all have more is a heading and not a title."""
    first, *others = (row.cell(0) for row in table.rows)
    length, lengths = _word_count(first), sorted(map(_word_count, others)) or [0]
    if length == 1 < lengths[0] or places([first], _LONE_HEADINGS):
        return True
    names_a_field = places(re.findall(r"\w+", first), SENTENCE_FIELDS + _TITLE_FIELDS)
    if length <= _HEADING_WORDS and (names_a_field or 2 * length < lengths[len(lengths) // 2]):
        raise SetupError(
            f'{path} starts with "{first}". If that is its heading, pass it as --column. If it is '
            "a sentence, pass --column 1."
        )
    return False


def _has_only_titles(table: Table) -> bool:
    """A column of titles, and no other that may hold the sentences."""
    titles = places(table.header, _TITLE_FIELDS)
    others = {*_prose_columns(table), *places(table.header, SENTENCE_FIELDS)}
    return len(titles) == 1 and others <= set(titles)


def _prose_columns(table: Table) -> list[int]:
    return [
        place
        for place in range(table.width)
        if sum(_word_count(row.cell(place)) > 2 for row in table.rows) > len(table.rows) / 2
    ]


def _prose_column(path: Path, table: Table) -> int:
    """With no header, as in Conceptual Captions, the one column that holds several words."""
    prose = _prose_columns(table)
    first = table.rows[0]
    # The first row may be a header that has none of the usual names.
    length = _word_count(first.cell(prose[0])) if len(prose) == 1 else 0
    if length <= 2 or (length <= 2 * _HEADING_WORDS and not _is_like_the_rest(table, prose[0])):
        raise SetupError(
            f"cannot tell which column of {path} holds the sentences; line {first.line} has "
            f"{quoted(first.cells)}. Pass --column with its name, or its number if there is "
            "no header."
        )
    return prose[0]


def _is_like_the_rest(table: Table, prose: int) -> bool:
    """Whether another cell of the first row is an address, a number, or a value that recurs."""
    first, *others = table.rows
    return any(
        looks_like_data(cell) or any(row.cell(place) == cell for row in others)
        for place, cell in enumerate(first.cells)
        if place != prose and cell
    )


def _choose(where: str, noun: str, names: Sequence[str], column: str | None) -> int:
    found = places(names, [column] if column else SENTENCE_FIELDS)
    if len(found) == 1:
        return found[0]
    if found:
        raise SetupError(
            f"{where} has several {noun}s that may hold the sentences: "
            f"{quoted(names[place] for place in found)}. Pass --column."
        )
    raise SetupError(
        f'{where} has no {noun} "{column or "caption"}"; it has {quoted(names) or "none"}. '
        "Pass --column."
    )


def _records_in(document: Any, column: str | None) -> Iterator[Any]:
    """What stands under other keys, such as COCO's "info", describes the data set."""
    if not isinstance(document, dict):
        yield from document if isinstance(document, list) else ()
        return
    lists = (*_RECORD_LISTS, *SENTENCE_FIELDS, *filter(None, [column]))
    in_images = [column] if column else ["sentences", "captions", "caption"]
    for key, value in document.items():
        if key.isdecimal() or PHOTO_SUFFIX.search(key):
            yield from value if isinstance(value, list) else [value]
        elif isinstance(value, list) and places([key], lists):
            yield from value
        elif isinstance(value, list) and places([key], ["images"]):  # Karpathy's, and not COCO's
            yield from (x for x in value if isinstance(x, dict) and places(x, in_images))


def _from_json(path: Path, content: Json, column: str | None) -> Numbered:
    name, unit = None, "line" if content.lines else "entry"
    for at, record in enumerate(_records_in(content.value, column)):
        number = content.lines[at] if content.lines else at + 1
        value = record
        if isinstance(record, dict):
            if name is None:
                where = f"{path}, {unit} {number}"
                name = list(record)[_choose(where, "field", list(record), column)]
            value = record[name] if name in record else field(record, name)
            if value is None and (others := places(record, SENTENCE_FIELDS)) and column is None:
                value = list(record.values())[others[0]]
        for text in map(sentence_in, value if isinstance(value, list) else [value]):
            if isinstance(text, str):
                yield number, text
            elif text is not None:
                raise SetupError(
                    f"{path}, {unit} {number}: {str(text)[:40]} is not text. "
                    "Pass --column with the field that holds the sentences."
                )


def sentence_in(value: Any) -> Any:
    """Karpathy's files wrap each sentence as {"raw": ..., "tokens": ...}."""
    names = ("raw", *SENTENCE_FIELDS)
    return field(value, *names) if isinstance(value, dict) and places(value, names) else value
