"""Sentences from plain text, tables, JSON Lines and COCO files, streamed."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Any

from gatecap.errors import SetupError
from gatecap_trainer.readers import json_files
from gatecap_trainer.readers.fields import field, places, quoted
from gatecap_trainer.readers.tables import TABLE_SUFFIXES, Table, has_header, read_table
from gatecap_trainer.readers.text import format_suffix, read_pieces, tidy, whole_lines

SENTENCE_FIELDS = (
    *("caption", "captions", "sentence", "sentences", "text"),
    *("description", "descriptions", "comment", "alt_text"),
)


def read_sentences(path: Path, column: str | None = None) -> Iterator[str]:
    """Each sentence in the file's order, on one line. Empty ones are left out.

    `column` names a table's column (or counts it from 1) or a JSON field. Plain text has none and
    ignores it, so one `column` can serve a mix of files.
    """
    found = False
    for text in _texts(path, column):
        if sentence := tidy(text):
            found = True
            yield sentence
    if not found:
        raise SetupError(
            f"{path} holds no sentences. Give one a line, a table, JSON Lines, a JSON list, or "
            'a COCO file with "annotations".'
        )


def _texts(path: Path, column: str | None) -> Iterator[str]:
    rest = read_pieces(path)
    head = list(islice(rest, 50))
    pieces = chain(head, rest)
    names = (column, *SENTENCE_FIELDS) if column else SENTENCE_FIELDS
    if not "".join(head).strip():
        return whole_lines(pieces)
    if json_files.is_json(path, head):
        if json_files.is_json_lines(path, head):
            return _from_records(path, json_files.json_lines(path, whole_lines(pieces)), column)
        place = "item" if "".join(head).lstrip().startswith("[") else "annotations.item"
        return _from_records(path, json_files.stream_items(path, pieces, place), column)
    if (
        format_suffix(path) in TABLE_SUFFIXES
        or all("\t" in line.strip() for line in whole_lines(head) if line.strip())
        or has_header(path, whole_lines(head), names)
    ):
        table = read_table(path, whole_lines(pieces), names)
        return _from_table(path, table, column)
    return whole_lines(pieces)


def _from_table(path: Path, table: Table, column: str | None) -> Iterator[str]:
    if not table.sample:
        return
    if column and column.isdecimal() and not places(table.header, [column]):
        place = int(column) - 1
        if not 0 <= place < table.width:
            raise SetupError(
                f"{path} has no column {column}; it has {table.width}. Pass --column, from 1."
            )
    elif table.header or column:
        place = _choose(str(path), "column", table.header or table.sample[0].cells, column)
    else:
        place = _prose_column(path, table)
    for row in table.rows:
        yield row.cell(place)


def _prose_column(path: Path, table: Table) -> int:
    """With no header, as in Conceptual Captions, the one column that holds several words."""
    prose = [
        place
        for place in range(table.width)
        if sum(len(row.cell(place).split()) > 2 for row in table.sample) > len(table.sample) / 2
    ]
    first = table.sample[0]
    # A short first cell may be a header that is not among the usual names.
    if len(prose) != 1 or len(first.cell(prose[0]).split()) <= 2:
        raise SetupError(
            f"cannot tell which column of {path} holds the sentences; line {first.line} has "
            f"{quoted(first.cells)}. Pass --column with its name, or its number if there is "
            "no header."
        )
    return prose[0]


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


def _from_records(
    path: Path, records: Iterable[tuple[int, Any]], column: str | None
) -> Iterator[str]:
    name = None
    for line, record in records:
        value = record
        if isinstance(record, dict):
            if name is None:
                name = list(record)[_choose(f"{path}, line {line}", "field", list(record), column)]
            value = record[name] if name in record else field(record, name)
            if value is None and (others := places(record, SENTENCE_FIELDS)) and column is None:
                value = list(record.values())[others[0]]
        for text in value if isinstance(value, list) else [value]:
            if isinstance(text, str):
                yield text
            elif text is not None:
                raise SetupError(
                    f"{path}, line {line}: {str(text)[:40]} is not text. "
                    "Pass --column with the field that holds the sentences."
                )
