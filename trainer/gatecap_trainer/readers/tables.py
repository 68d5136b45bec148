"""CSV and TSV as spreadsheets and people write them, streamed."""

import csv
import re
from collections import Counter, deque
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, islice, takewhile
from pathlib import Path
from typing import NamedTuple

from gatecap.errors import SetupError
from gatecap_trainer.readers.fields import places
from gatecap_trainer.readers.photo_index import PHOTO_SUFFIX

_DELIMITERS = "\t,;|"
_SAMPLE_LINES = 200
_HEADER_ROWS = 12


class Row(NamedTuple):
    line: int
    cells: list[str]

    def cell(self, place: int) -> str:
        return self.cells[place] if place < len(self.cells) else ""


@dataclass(frozen=True)
class Table:
    """`header` is empty if no row names a known column. `sample` is the start of `rows`."""

    header: list[str]
    width: int
    sample: list[Row]
    rows: Iterator[Row]


def read_table(path: Path, lines: Iterable[str], names: Collection[str]) -> Table:
    """The header is the first row with one of `names`. Titles above it and empty rows are left."""
    numbered = (line for line in enumerate(lines, 1) if not line[1].startswith("```"))
    head = list(islice(numbered, _SAMPLE_LINES))
    delimiters = _DELIMITERS
    if head and (stated := re.fullmatch(r'"?sep=(.)"?\n', head[0][1], re.IGNORECASE)):
        delimiters, head = stated[1], head[1:]

    # csv.Sniffer cannot serve: a title row, or commas in prose, mislead it.
    dialects = [_dialect(path, head, delimiter, names) for delimiter in delimiters]
    dialect = max(dialects, key=lambda dialect: dialect.merit)
    body = (line for line in chain(head, numbered) if line[0] >= dialect.first_line)
    rows = _rows(path, body, dialect.delimiter)
    header = [name.strip() for name in next(rows).cells] if dialect.header else []
    fitted = _fit(path, rows, dialect, header)
    sample = list(islice(fitted, _SAMPLE_LINES))
    return Table(header, dialect.width, sample, chain(sample, fitted))


def find_header(path: Path, head: Iterable[str], names: Collection[str]) -> Row | None:
    """The header, if these lines start a table of several columns, one of them in `names`."""
    lines = list(enumerate(head, 1))
    dialects = (_dialect(path, lines, delimiter, names) for delimiter in _DELIMITERS)
    return next(
        (x.header for x in dialects if x.header and x.width > 1 and x.agreement > 0.8), None
    )


def looks_like_data(cell: str) -> bool:
    """Whether it is a number, an id, a file or an address, and so is no heading."""
    return bool(re.fullmatch(r"\S*(\d|://)\S*", cell) or PHOTO_SUFFIX.search(cell))


class _Dialect(NamedTuple):
    delimiter: str
    header: Row | None
    first_line: int
    width: int
    agreement: float  # the share of rows that are `width` cells wide

    @property
    def merit(self) -> tuple[bool, bool, float, bool]:
        split = self.width > 1
        return bool(self.header), split, self.agreement if split else 0, self.delimiter == ","


def _dialect(
    path: Path, head: list[tuple[int, str]], delimiter: str, names: Collection[str]
) -> _Dialect:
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
    first = header or next(untitled, None)
    first_line = first.line if first else 0
    widths = [len(row.cells) for row in rows if row.line >= first_line]
    width = len(header.cells) if header else usual
    agreement = widths.count(width) / max(len(widths), 1)
    if header is None and delimiter != "\t":
        # Commas in prose have a space after them, and commas between cells seldom do.
        tight = sum(bool(re.search(rf"{re.escape(delimiter)}\S", line)) for _, line in head)
        if agreement < 0.8 or tight < len(rows) / 2:
            width, first_line = 1, 0
    return _Dialect(delimiter, header, first_line, width, agreement)


def _holds_data(row: Row) -> bool:
    """So that "a.jpg,picture" is not taken for a header."""
    return row.cells[0].isdecimal() or any(map(PHOTO_SUFFIX.search, row.cells))


def _fit(path: Path, rows: Iterable[Row], dialect: _Dialect, header: list[str]) -> Iterator[Row]:
    for row in rows:
        if dialect.width == 1 and len(row.cells) > 1:  # one column needs no quotes around commas
            joint = f"{dialect.delimiter} "
            yield Row(row.line, [joint.join(filter(None, row.cells))])
        elif any(row.cells[dialect.width :]):
            raise SetupError(
                f"{path}, line {row.line}: {len(row.cells)} cells, where the table has "
                f"{dialect.width}. Put double quotes around text that holds {dialect.delimiter!r}."
            )
        elif row.cells != header:  # files joined by `cat` repeat it
            yield row


def _rows(path: Path, lines: Iterable[tuple[int, str]], delimiter: str) -> Iterator[Row]:
    source = iter(lines)
    put_back: deque[tuple[int, str]] = deque()
    taken: list[tuple[int, str]] = []

    def take() -> Iterator[str]:
        while line := put_back.popleft() if put_back else next(source, None):
            taken.append(line)
            yield line[1]

    while True:
        try:
            for cells in csv.reader(
                take(), delimiter=delimiter, skipinitialspace=True, strict=True
            ):
                if any(cells := [cell.strip() for cell in cells]):
                    yield Row(taken[0][0], cells)
                taken.clear()
            return
        except csv.Error as error:
            number, text = taken[0]
            if delimiter != "\t":
                raise SetupError(
                    f"{path}, line {number}: a quoted cell does not end where it should. Close "
                    'the quote, and write a quote inside a cell twice ("").'
                ) from error
            # Most programs write TSV with no quoting, so there a stray quote is only text.
            yield Row(number, [cell.strip() for cell in text.split("\t")])
            put_back.extendleft(reversed(taken[1:]))
            taken.clear()
