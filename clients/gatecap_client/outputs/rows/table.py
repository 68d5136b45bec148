"""The state's copy of the file: its rows in order, with the user's cells, and whose each is."""

import json
import re
import zlib
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, cast

from gatecap_client.escaping import json_line
from gatecap_client.job.entry import Entry
from gatecap_client.job.state import State, utf8
from gatecap_client.outputs.formats.base import Row, RowFormat

# A row's tag is the start of its photo's digest, and the newest serial that the file had then.
_TAG = re.compile(r"p([0-9a-f]{8})-(\d+)")


class Line(NamedTuple):
    """A row of the file."""

    position: int
    name: str
    text: str | None
    digest: str  # from its tag
    serial: int  # from its tag
    content: bytes  # as JSON, which takes a fraction of the memory


class RowTable:
    def __init__(self, state: State, format: RowFormat) -> None:
        self.state, self.format = state, format

    def line(self, position: int, row: Row) -> Line:
        format = self.format
        tag = _TAG.fullmatch(str(row.pop(format.tag_key, "")).strip())
        digest, serial = tag.groups() if tag else ("", 0)
        return Line(
            position, format.name(row), format.text(row), digest, int(serial), json_line(row)
        )

    def rows_of(self, entry: Entry) -> dict[int, Row]:
        query = "SELECT position, cells FROM rows WHERE entry = ? ORDER BY position"
        return {at: json.loads(x) for at, x in self.state.database.execute(query, (entry.id,))}

    def filed_as(self, entry: Entry) -> bytes | None:
        """The name in its row, as the file has it. None if the file has no row for it."""
        query = "SELECT max(filed) FROM rows WHERE entry = ?"
        return cast(bytes | None, self.state.database.execute(query, (entry.id,)).fetchone()[0])

    def filed_under(self, line: Line) -> list[int]:
        """The entries whose rows had this name when the file was last seen."""
        query = "SELECT entry FROM rows WHERE filed = ? AND entry IS NOT NULL"
        return [id for (id,) in self.state.database.execute(query, (utf8(line.name),))]

    def users_cells(self, row: Row) -> Row:
        ours = self.format.name_key, self.format.text_key, *self.format.other_keys
        return {key: str(x) for key, x in row.items() if x not in (None, "") and key not in ours}


def checksum(key: str, cell: Any) -> int:
    """A checksum of a cell, which is the same however a program spells its numbers."""
    if isinstance(cell, list | dict):
        cell = json.dumps(json.loads(json.dumps(cell), parse_int=float), sort_keys=True)
    with suppress(ValueError):
        cell = float(str(cell).replace(",", "."))
    return zlib.crc32(utf8(f"{key}\0{cell}"))


def checksums(format: RowFormat, row: Row) -> frozenset[int]:
    return frozenset(checksum(key, row[key]) for key in format.other_keys if row.get(key))


def tag_of(digest: str | None, serial: int) -> str:
    return f"p{digest[:8]}-{serial}" if digest and " " not in digest else ""


def name_in(cell: str) -> str:
    return Path(cell.strip()).as_posix()
