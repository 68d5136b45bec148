"""Sentences from plain text, tables and JSON, streamed."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, groupby, islice
from pathlib import Path
from typing import Any

from gatecap.errors import SetupError
from gatecap.text.tokenizer import is_character
from gatecap_trainer.readers import json_files
from gatecap_trainer.readers.fields import field, places, quoted
from gatecap_trainer.readers.layouts import Layout, layout_of
from gatecap_trainer.readers.photo_index import ID_FIELDS, NAME_FIELDS, PHOTO_SUFFIX
from gatecap_trainer.readers.tables import Table, find_header, looks_like_data, read_table
from gatecap_trainer.readers.text import open_text, tidy, whole_lines

SENTENCE_FIELDS = (
    *("caption", "captions", "sentence", "sentences", "text"),
    *("description", "descriptions", "comment", "alt_text"),
)
_TITLE_FIELDS = ("title", "titles", "product_name", "product_title", "product_display_name")
_LONE_HEADINGS = ("name", "names", "0")  # beside other columns, these hold no sentences
_RECORD_LISTS = ("annotations", "data", "items", "records", "rows")
_PHOTO_FIELDS = (*NAME_FIELDS, *ID_FIELDS, "url", "image_url")
_HEADING_WORDS = 4
_SEARCHED_FOR_NAMES = 10_000  # characters

Numbered = Iterator[tuple[int, str]]


def read_sentences(
    path: Path, column: str | None = None, encoding: str | None = None
) -> Iterator[str]:
    """Each sentence in the file's order, on one line. Empty ones are left out.

    `column` names a table's column (or counts it from 1) or a JSON field. Plain text has none and
    ignores it, so one `column` can serve a mix of files.
    """
    found = False
    with open_text(path, encoding) as file:
        for _, sentence in numbered_sentences(path, file.pieces, column):
            found = True
            yield sentence
    if not found:
        raise no_sentences(path)


def numbered_sentences(path: Path, pieces: Iterator[str], column: str | None) -> Numbered:
    """The sentences of an open file, each with its line number."""
    head = list(islice(pieces, 50))
    if not "".join(head).strip():
        layout = Layout.LINES
    else:
        layout = layout_of(path, head, lambda: _is_table(path, list(whole_lines(head)), column))
    read = {Layout.LINES: _from_lines, Layout.TABLE: _from_table, Layout.JSON: _from_json}[layout]
    for line, text in read(path, head, chain(head, pieces), column):
        if sentence := tidy(text):
            yield line, sentence


def no_sentences(path: Path) -> SetupError:
    return SetupError(
        f"{path} holds no sentences. Give one a line, a table, JSON Lines, a JSON list, JSON by "
        "photo, or a COCO or Karpathy file."
    )


def _names(column: str | None) -> tuple[str, ...]:
    return (column, *SENTENCE_FIELDS) if column else SENTENCE_FIELDS


def _is_table(path: Path, head: list[str], column: str | None) -> bool:
    """Prose has commas too, so a .txt needs tabs, or a header such as Flickr8k's image,caption."""
    if all("\t" in line.strip() for line in head if line.strip()):
        return True
    if (header := find_header(path, head, _names(column))) is None:
        return False
    line = head[header.line - 1]
    is_asked_for = column and places(header.cells, [column])
    names_photos = ", " not in line and places(header.cells, _PHOTO_FIELDS)
    return bool("\t" in line or is_asked_for or names_photos)


def _from_lines(path: Path, head: list[str], pieces: Iterator[str], column: str | None) -> Numbered:
    return enumerate(whole_lines(pieces), 1)


def _from_json(path: Path, head: list[str], pieces: Iterator[str], column: str | None) -> Numbered:
    if json_files.is_json_lines(path, head):
        return _from_records(path, json_files.json_lines(path, whole_lines(pieces)), column)
    return _from_document(path, json_files.stream_items(path, pieces), column)


def _from_table(path: Path, head: list[str], pieces: Iterator[str], column: str | None) -> Numbered:
    cells = re.split(r'[,;|\t"\n]', "".join(head)[:_SEARCHED_FOR_NAMES])
    names = _names(column) if column or places(cells, SENTENCE_FIELDS) else _TITLE_FIELDS
    table = read_table(path, whole_lines(pieces), names)
    if not table.sample:
        return
    rows = table.rows
    if column and column.isdecimal() and not places(table.header, [column]):
        place = int(column) - 1
        if not 0 <= place < table.width:
            raise SetupError(
                f"{path} has no column {column}; it has {table.width}. Pass --column, from 1."
            )
    elif not column and _has_only_titles(table):
        place = places(table.header, _TITLE_FIELDS)[0]
    elif table.header or column:
        place = _choose(str(path), "column", table.header or table.sample[0].cells, column)
    elif table.width == 1:
        place, rows = 0, islice(rows, int(_starts_with_heading(path, table)), None)
    else:
        place = _prose_column(path, table)
    for row in rows:
        yield row.line, row.cell(place)


def _word_count(cell: str) -> int:
    return max(len(cell.split()), sum(map(is_character, cell)) // 2)


def _starts_with_heading(path: Path, table: Table) -> bool:
    """In any language, one word above rows that all have more is a heading and not a title."""
    first, *others = (row.cell(0) for row in table.sample)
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
        if sum(_word_count(row.cell(place)) > 2 for row in table.sample) > len(table.sample) / 2
    ]


def _prose_column(path: Path, table: Table) -> int:
    """With no header, as in Conceptual Captions, the one column that holds several words."""
    prose = _prose_columns(table)
    first = table.sample[0]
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
    first, *others = table.sample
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


def _from_document(path: Path, items: Iterable[json_files.Item], column: str | None) -> Numbered:
    """What stands under other keys, such as COCO's "info", describes the data set."""
    lists = (*_RECORD_LISTS, *SENTENCE_FIELDS, *filter(None, [column]))
    in_images = [column] if column else ["sentences", "captions", "caption"]
    for (key, in_list), group in groupby(items, lambda item: (item.key, item.in_list)):
        records = ((item.line, item.value) for item in group)
        is_photo = key is not None and (key.isdecimal() or PHOTO_SUFFIX.search(key))
        if key is None or is_photo or (in_list and places([key], lists)):
            yield from _from_records(path, records, column)
        elif places([key], ["images"]):  # Karpathy's hold the sentences, and COCO's none
            captioned = (x for x in records if isinstance(x[1], dict) and places(x[1], in_images))
            yield from _from_records(path, captioned, column)


def _from_records(path: Path, records: Iterable[tuple[int, Any]], column: str | None) -> Numbered:
    name = None
    for line, record in records:
        value = record
        if isinstance(record, dict):
            if name is None:
                name = list(record)[_choose(f"{path}, line {line}", "field", list(record), column)]
            value = record[name] if name in record else field(record, name)
            if value is None and (others := places(record, SENTENCE_FIELDS)) and column is None:
                value = list(record.values())[others[0]]
        for text in map(sentence_in, value if isinstance(value, list) else [value]):
            if isinstance(text, str):
                yield line, text
            elif text is not None:
                raise SetupError(
                    f"{path}, line {line}: {str(text)[:40]} is not text. "
                    "Pass --column with the field that holds the sentences."
                )


def sentence_in(value: Any) -> Any:
    """Karpathy's files wrap each sentence as {"raw": ..., "tokens": ...}."""
    names = ("raw", *SENTENCE_FIELDS)
    return field(value, *names) if isinstance(value, dict) and places(value, names) else value
