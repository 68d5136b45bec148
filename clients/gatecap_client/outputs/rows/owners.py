"""Which photo each row of an edited file belongs to."""

import json
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from unicodedata import normalize

from gatecap_client.job.entry import Entry, Place
from gatecap_client.job.identity import stamp_of
from gatecap_client.job.state import utf8
from gatecap_client.outputs.file import some_of
from gatecap_client.outputs.formats.base import RowError
from gatecap_client.outputs.owners import Claim, Owner, assign, weigh
from gatecap_client.outputs.rows.table import Line, RowTable, name_in


class RowOwners:
    def __init__(self, table: RowTable, origin: Path) -> None:
        self._table, self.state, self.origin = table, table.state, origin

    def of(self, lines: Sequence[Line], *, trust_names: bool) -> list[Owner | None]:
        """Raises RowError if the evidence conflicts, unless the user vouches for the names."""
        tags = Counter(line.digest for line in lines)
        owners = assign([self._claim(x, *self._candidates(x, tags[x.digest])) for x in lines])
        doubtful = []
        for index, former in enumerate(self.former_owners(lines, owners)):
            line, owner = lines[index], owners[index]
            if isinstance(owner, str) and "?" in owner and not stamp_of(self.origin / owner):
                raise RowError(f"the name {owner} has lost some letters; save the file as UTF-8")
            if owner is None or (former and former.place == Place.HERE):
                owners[index] = self.named(line.name)
                doubtful.append(line.name)
        if doubtful and not trust_names:
            raise RowError(
                f"the rows of {some_of(doubtful)} may hold other photos' captions. If they are "
                "right, say so by running once with this file as --from too"
            )
        return owners

    def named(self, cell: str) -> Owner:
        name = name_in(cell)
        spellings = dict.fromkeys((name, normalize("NFC", name), normalize("NFD", name)))
        return next((x.id for x in map(self.state.named, spellings) if x and x.id), name)

    def former_owners(
        self, lines: Sequence[Line], owners: Sequence[Owner | None]
    ) -> list[Entry | None]:
        """The photo that each row was taken from. A row that is only a copy leaves it its own."""
        tagged = list(map(self.tagged, lines, owners))
        if any(tagged):
            self.state.set_fact("incomplete", True)  # Their tags must be put right.
        kept = {line.digest for line, entry in zip(lines, tagged, strict=True) if not entry}
        return [None if x.digest in kept else entry for x, entry in zip(lines, tagged, strict=True)]

    def tagged(self, line: Line, owner: Owner | None) -> Entry | None:
        """The entry that the row was written for, if that is not its owner."""
        condition, *values = _with_tag(line)
        if not line.digest or self.state.exists(f"id = ? AND {condition}", owner, *values):
            return None
        return self.state.first(condition, *values)

    def _candidates(self, line: Line, rows_with_tag: int) -> tuple[list[Owner], list[Owner]]:
        """The photos that a row was last seen with or names now, and those it may have named."""
        now, name = self.named(line.name), utf8(line.name)
        near: dict[Owner, None] = dict.fromkeys(
            [*self._table.filed_under(line), *([now] if isinstance(now, int) else [])]
        )
        query = "SELECT entry FROM row_names JOIN entries ON id = entry WHERE row_names.name = ?"
        far: list[Owner] = [id for (id,) in self.state.database.execute(query, (name,))][::-1]
        if self.tagged(line, now) and rows_with_tag <= self.state.count(*_with_tag(line)):
            # The row and its photo may have had this name for a while, between two runs.
            for entry in self.state.select(*_with_tag(line)):
                is_replaced = entry.place != Place.HERE and isinstance(now, int)
                if entry.id and (is_replaced or self._table.filed_as(entry) != utf8(entry.name)):
                    far.append(entry.id)
        if isinstance(now, str) and (not (near or far) or stamp_of(self.origin / now)):
            far.insert(0, now)
        return list(near), [owner for owner in dict.fromkeys(far) if owner not in near]

    def _claim(self, line: Line, near: list[Owner], far: list[Owner]) -> Claim:
        """A row's tag counts most, then its text, and then the user's own cells."""
        if len(near + far) == 1:
            return Claim([near + far])
        entries = {x: self.state.get(x) if isinstance(x, int) else None for x in near + far}
        known = {owner: entry for owner, entry in entries.items() if entry}

        def has_text(owner: Owner) -> bool:
            entry = known.get(owner) or Entry("")
            texts = *entry.known, *map(self._table.format.text, self._table.rows_of(entry).values())
            return bool(line.text) and line.text in texts

        def has_cells(owner: Owner) -> bool:
            rows = self._table.rows_of(known[owner]).values()
            return self._table.users_cells(json.loads(line.content)) in map(
                self._table.users_cells, rows
            )

        if tagged := [owner for owner, x in known.items() if line.digest == x.digest[:8] != ""]:
            if any(map(has_text, near)) and not any(map(has_text, tagged)):
                return Claim([])
            near, far = [owner for owner in tagged if owner in near] or tagged, []
        (likeliest, *others), is_proven = weigh(near, far, has_text)
        if len(likeliest) > 1 and len(alike := list(filter(has_cells, likeliest))) == 1:
            return Claim([alike], True)
        return Claim([likeliest, *others], is_proven or bool(tagged))


def _with_tag(line: Line) -> tuple[str, str, str]:
    condition = f"digest BETWEEN ? AND ? AND +place != {Place.EARLIER_VERSION:d}"
    return condition, line.digest, f"{line.digest}g"
