"""CSV and TSV as spreadsheets and people write them."""

import csv
import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from gatecap.errors import SetupError
from gatecap_trainer.readers.fields import PHOTO_SUFFIX, places

_DELIMITERS = "\t,;|"
_SAMPLE_LINES = 200
_HEADER_ROWS = 12


class Row(NamedTuple):
    line: int
    cells: list[str]

    def cell(self, place: int) -> str:
        return self.cells[place] if place < len(self.cells) else ""


class Table(NamedTuple):
    header: list[str]  # empty if no row names a known column
    width: int
    rows: list[Row]

    def record(self, row: Row) -> dict[str, str]:
        return dict(zip(self.header, row.cells, strict=False))


class _Layout(NamedTuple):
    delimiter: str
    header: Row | None
    first_line: int
    width: int
    agreement: float  # the share of rows that are `width` cells wide

    @property
    def merit(self) -> tuple[bool, bool, float, bool]:
        split = self.width > 1
        return bool(self.header), split, self.agreement if split else 0, self.delimiter == ","


def read_table(path: Path, text: str, names: Collection[str]) -> Table:
    """The header is the first row with one of `names`. Titles above it and empty rows are left."""
    lines, delimiters = re.sub("(?m)^```.*", "", text).split("\n"), _DELIMITERS
    if stated := re.fullmatch(r'"?sep=(.)"?', lines[0], re.IGNORECASE):
        delimiters, lines[0] = stated[1], ""
    # csv.Sniffer cannot serve: a title row, or commas in prose, mislead it.
    layouts = (_layout(path, lines[:_SAMPLE_LINES], x, names) for x in delimiters)
    delimiter, heading, first_line, width, _ = max(layouts, key=lambda layout: layout.merit)
    header, rows = heading.cells if heading else [], []
    for row in _rows(path, lines, delimiter, first_line):
        if row.cells == header:  # files joined by `cat` repeat it
            continue
        if width == 1:  # one column needs no quotes around commas
            row = Row(row.line, [f"{delimiter} ".join(filter(None, row.cells))])
        elif any(row.cells[width:]):
            raise SetupError(
                f"{path}, line {row.line}: {len(row.cells)} cells, where the table has {width}. "
                f"Put double quotes around text that holds {delimiter!r}."
            )
        rows.append(row)
    return Table(header, width, rows)


def find_header(path: Path, head: Sequence[str], names: Collection[str]) -> Row | None:
    """The header, if these lines start a table of several columns, one of them in `names`."""
    layouts = (_layout(path, head, delimiter, names) for delimiter in _DELIMITERS)
    return next((x.header for x in layouts if x.header and x.width > 1 and x.agreement > 0.8), None)


def looks_like_data(cell: str) -> bool:
    """Whether it is a number, an id, a file or an address, and so is no heading."""
    return bool(re.fullmatch(r"\S*(\d|://)\S*", cell) or PHOTO_SUFFIX.search(cell))


def _layout(path: Path, head: Sequence[str], delimiter: str, names: Collection[str]) -> _Layout:
    rows: list[Row] = []
    with suppress(SetupError):  # the delimiter may be wrong, or the sample end inside a cell
        rows.extend(_rows(path, head, delimiter))
    usual = Counter(len(row.cells) for row in rows).most_common(1)[0][0] if rows else 1
    top = takewhile(lambda row: not _holds_data(row), rows[:_HEADER_ROWS])
    named = [row for row in top if places(row.cells, names)]
    # A title such as "Captions" can look like a header, but the real one fills more cells.
    full = [row for row in named if sum(map(bool, row.cells)) > 1 and len(row.cells) >= usual]
    header = next(iter(full + named), None)
    untitled = (row for row in rows if len(row.cells) >= usual and row.cells[0][:2] != "# ")
    first_line = first.line if (first := header or next(untitled, None)) else 1
    widths = [len(row.cells) for row in rows if row.line >= first_line]
    width = len(header.cells) if header else usual
    agreement = widths.count(width) / max(len(widths), 1)
    if header is None and delimiter != "\t":
        # Commas in prose have a space after them, and commas between cells seldom do.
        tight = sum(bool(re.search(rf"{re.escape(delimiter)}\S", line)) for line in head)
        if agreement < 0.8 or tight < len(rows) / 2:
            width, first_line = 1, 1
    return _Layout(delimiter, header, first_line, width, agreement)


def _holds_data(row: Row) -> bool:
    """Whether a row starts with a number or names a photo: "a.jpg,picture" is no header."""
    return row.cells[0].isdecimal() or any(map(PHOTO_SUFFIX.search, row.cells))


def _rows(path: Path, lines: Sequence[str], delimiter: str, line: int = 1) -> Iterator[Row]:
    """The rows that are not empty, from this line on."""
    while line <= len(lines):
        start, rest = line, (f"{lines[at]}\n" for at in range(line - 1, len(lines)))
        reader = csv.reader(rest, delimiter=delimiter, skipinitialspace=True, strict=True)
        try:
            for cells in reader:
                if any(cells := [cell.strip() for cell in cells]):
                    yield Row(line, cells)
                line = start + reader.line_num
        except csv.Error as error:
            if delimiter != "\t":
                raise SetupError(
                    f"{path}, line {line}: a quoted cell does not end where it should. Close "
                    'the quote, and write a quote inside a cell twice ("").'
                ) from error
            # Most programs write TSV with no quoting, so there a stray quote is only text.
            yield Row(line, [cell.strip() for cell in lines[line - 1].split("\t")])
            line += 1
