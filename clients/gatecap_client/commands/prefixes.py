"""`--prefixes`: each photo's own opening words, from a table."""

import csv
import io
import logging
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from gatecap import SetupError
from gatecap.files import cause_of
from gatecap_client.escaping import printable
from gatecap_client.job.matcher import Key, Matcher, as_key
from gatecap_client.outputs.formats.base import RowError
from gatecap_client.outputs.formats.reading import decoded, json_objects
from gatecap_client.results import Photo

log = logging.getLogger(__name__)

_FILE_HEADINGS = ("filename", "file", "path", "filepath", "image", "photo")
_PREFIX_HEADINGS = ("prefix", "prefixes")
_ADVICE = 'Give it the columns "file" and "prefix".'
_SHOWN = 5


class _Row(NamedTuple):
    place: str
    file: str
    prefix: str


class Prefixes:
    """A row names its photo as the output does, or by the end of its path, or by its stem."""

    def __init__(self, path: Path) -> None:
        self._name = printable(str(path))
        self._rows: dict[Key, _Row] = {}
        self._uses: Counter[Key] = Counter()
        self._matcher = Matcher(self._rows)
        try:
            text = decoded(path.read_bytes(), self._name)
            is_json = ".json" in path.suffix.lower() or re.match(r"\s*(\[\s*)?\{", text)
            for row in _json_rows(text) if is_json else _table_rows(text):
                self._add(row._replace(prefix=" ".join(row.prefix.split())))
            if not any(row.prefix for row in self._rows.values()):
                raise RowError(f"it has no prefixes. {_ADVICE}")
        except OSError as error:
            raise SetupError(f"{self._name}: {cause_of(error, path)}") from error
        except RowError as error:
            raise SetupError(printable(f"cannot use {self._name}: {error}")) from error

    def given_to(self, photo: Photo, origin: Path | None) -> Photo:
        """`origin` is the folder that the photo's name starts from."""
        if key := next(self._matcher.keys_of(photo, origin), None):
            self._uses[key] += 1
            return replace(photo, prefix=self._rows[key].prefix)
        return photo

    def report(self) -> None:
        """Warn of the rows that the walk matched with no photo, or with several."""
        uses = [(row, self._uses[key]) for key, row in self._rows.items() if row.prefix]
        self._warn("no photo", [row for row, count in uses if count == 0])
        self._warn("several photos", [row for row, count in uses if count > 1])

    def _add(self, row: _Row) -> None:
        if not (key := as_key(row.file)):
            if row.prefix:
                raise RowError(f"{row.place} has a prefix but no file")
        elif (first := self._rows.setdefault(key, row)).prefix != row.prefix:
            raise RowError(f"{first.place} and {row.place} give {row.file} different prefixes")

    def _warn(self, what: str, rows: Sequence[_Row]) -> None:
        if rows:
            shown = ", ".join(f"{row.file} ({row.place})" for row in rows[:_SHOWN])
            count = "1 row matches" if len(rows) == 1 else f"{len(rows):,} rows match"
            more = ", and more" if len(rows) > _SHOWN else ""
            log.warning("%s: %s %s: %s%s.", self._name, count, what, printable(shown), more)


def _json_rows(text: str) -> Iterator[_Row]:
    for number, record in enumerate(json_objects(text), 1):
        place, values = f"record {number}", list(record.values())
        if not (columns := _columns(record)):
            raise RowError(f'{place} needs the fields "file" and "prefix"')
        file, prefix = ("" if values[at] is None else values[at] for at in columns)
        if not isinstance(file, str | int) or not isinstance(prefix, str | int):
            raise RowError(f"the file and the prefix of {place} must be text")
        yield _Row(place, str(file), str(prefix))


def _table_rows(text: str) -> Iterator[_Row]:
    # The right delimiter gives a header, or else gives the most rows two cells.
    delimiter = max("\t;,|", key=lambda x: _fit([cells for _, cells in _lines(text, x)]))
    lines = list(_lines(text, delimiter, strict=True))
    start = next((at for at, (_, cells) in enumerate(lines) if _columns(cells)), None)
    header = ["file", "prefix"] if start is None else lines[start][1]
    file, prefix = _columns(header) or (0, 1)
    for number, cells in lines[start or 0 :]:
        if any(cells[len(header) :]):
            raise RowError(
                f"line {number} has more than {len(header)} cells. "
                + (_ADVICE if start is None else f'Put quotes round a cell with "{delimiter}".')
            )
        if cells != header:
            cells += [""] * len(header)
            yield _Row(f"line {number}", cells[file], cells[prefix])


def _lines(text: str, delimiter: str, *, strict: bool = False) -> Iterator[tuple[int, list[str]]]:
    lines = io.StringIO(text, newline=None)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)
    try:
        yield from ((reader.line_num, [cell.strip() for cell in cells]) for cells in reader)
    except csv.Error as error:
        if strict:
            raise RowError(f"line {reader.line_num} is not valid CSV ({error})") from error


def _fit(rows: Sequence[list[str]]) -> tuple[bool, int]:
    return any(map(_columns, rows[:20])), sum(len(cells) == 2 for cells in rows)


def _columns(headings: Iterable[str]) -> tuple[int, int] | None:
    """The places of the file and the prefix. Of two columns, only the file's needs its name."""
    names = [re.sub(r"[\W_]", "", heading.lower()) for heading in headings]
    files = [names.index(x) for x in _FILE_HEADINGS if x in names]
    prefixes = [names.index(x) for x in _PREFIX_HEADINGS if x in names]
    if len(named := [at for at, name in enumerate(names) if name]) == 2 and files:
        prefixes += [at for at in named if at != files[0]]
    return (files[0], prefixes[0]) if files and prefixes else None
