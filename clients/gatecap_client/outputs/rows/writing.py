"""Putting each photo's caption in its row, in the cells that are still gatecap's."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import cast

from gatecap_client.escaping import json_line
from gatecap_client.job.entry import Entry, Place
from gatecap_client.job.state import HAS_CAPTION, utf8
from gatecap_client.outputs.file import OUTDATED, FileOutput
from gatecap_client.outputs.formats.base import Contents, Format, Row, RowFormat
from gatecap_client.outputs.rows.table import RowTable, checksum, checksums, name_in, tag_of
from gatecap_client.outputs.stored import AWAY, Pause

_LISTED = "FROM rows LEFT JOIN entries ON id = entry WHERE listed IS NOT 0"


class RowWriter(FileOutput):
    @cached_property
    def _table(self) -> RowTable:
        return RowTable(self.state, self._rows)

    @property
    def _rows(self) -> RowFormat:
        return cast(RowFormat, self._format)

    def save(self, old: Entry, new: Entry, *, afresh: bool = False) -> Entry:
        stored = self._table.rows_of(new)
        has_changed = (old.record, old.review, old.error) != (new.record, new.review, new.error)
        is_edit = new.review and new.review.is_from_file
        retext = not stored or (afresh and not is_edit)
        retext |= has_changed and (old.text, old.sentence) != (new.text, new.sentence)
        rows = list(stored.values()) or [self._ours(new)]
        if has_changed and not old.has_caption:  # The cells then stand as if it had never failed.
            rows = [dict.fromkeys(self._ours(new)) | row for row in rows]
        new, rows = self._filled(new, rows, retext=retext, refill=has_changed)
        listed = self._belongs(new, rows)
        if listed and not old.listed and not self._table.filed_as(new):
            new = replace(new, serial=self.state.highest("serial") + 1)
        changed = listed != old.listed or (listed and rows != list(stored.values()))
        return self._store(replace(new, listed=listed), list(stored) or [None], rows, changed)

    def finish(self) -> None:
        state, newest = self.state, self.state.highest("serial")
        if self._rows.needs_photos:
            self._notes[AWAY] += state.count(f"place = ? AND {HAS_CAPTION}", Place.AWAY)
        if self._rows.tag_key and newest != (state.fact("serial") or 0):
            state.set_fact("incomplete", True)  # so that every tag tells of the new rows
        super().finish()
        state.set_fact("serial", newest)
        state.commit()

    def _publish(self, pause: Pause) -> None:
        """Once every review is undone, the file is as it was."""
        layout = self._rows.without_review_column()
        if layout and not self.state.exists("review IS NOT NULL"):
            self._rows.layout = layout
            self.state.set_fact("layout", layout)
        super()._publish(pause)

    def _discard_edits(self) -> None:
        self._rows.layout = type(self._rows)().layout
        self.state.set_fact("layout", None)
        self.state.database.execute("DELETE FROM rows")
        for entry in self.state.select():
            if (new := self._without_edits(entry)).has_caption:
                self.save(entry, new)
            else:
                self.state.delete(entry)
        super()._discard_edits()

    def _not_found(self) -> Iterator[Entry]:
        return self.state.select(OUTDATED)

    def _ours(self, entry: Entry) -> Row:
        return self._rows.row(entry.result(self.origin).reviewed())

    def _filled(
        self,
        entry: Entry,
        rows: Sequence[Row],
        *,
        retext: bool,
        refill: bool,
        stale: Collection[str | None] = (),
    ) -> tuple[Entry, list[Row]]:
        """The rows with the entry's changes, in the cells that hold what gatecap put there."""
        format, ours = self._rows, self._ours(entry)
        stale = {None, "", *stale, *(entry.known[-1:] if retext else ())}
        if retext:
            entry = entry.knowing(format.text(ours) or "")
        name = ours.get(format.name_key)
        if entry.review and entry.review.is_from_file and not entry.record:
            ours = {}  # There is nothing to add to a row that is all the user's.
        written, filled = entry.written | checksums(format, ours), list(map(dict, rows))
        for row in filled:
            if name and (not entry.has_name or name_in(row[format.name_key]) != entry.name):
                row[format.name_key] = name if entry.has_name else ""
            text = format.text(row)
            if text not in stale and text != entry.known[-1]:
                continue  # A second row, with a text of its own.
            if (text or "") != entry.known[-1]:
                row[format.text_key] = entry.known[-1]
            for key in format.other_keys:
                cell, wanted = row.get(key), ours.get(key)
                if cell == wanted or checksum(key, cell) == checksum(key, wanted):
                    continue
                # A cell that the user emptied stays so until the caption changes.
                if checksum(key, cell) in written if cell else refill or key == format.review_key:
                    row[key] = wanted
                    if key not in ours:
                        del row[key]
        return replace(entry, written=written), filled

    def _store(
        self, entry: Entry, positions: Sequence[int | None], rows: Sequence[Row], changed: bool
    ) -> Entry:
        format, database = self._rows, self.state.database
        entry = self.state.put(replace(entry, pending=entry.pending or changed))
        for position, row in zip(positions, rows, strict=True):
            if changed and format.make_room_for(row):
                self.state.set_fact("layout", format.layout)
                self._appendable = False
            name = utf8(row[format.name_key])
            database.execute(
                "INSERT INTO rows VALUES (?1, ?2, ?3, NULL, ?4) "
                "ON CONFLICT DO UPDATE SET name = ?3, cells = ?4",
                (position, entry.id, name, json_line(row)),
            )
            database.execute("REPLACE INTO row_names VALUES (?, ?)", (name, entry.id))
        return entry

    def _belongs(self, entry: Entry, rows: Sequence[Row]) -> bool:
        review, format = entry.review, self._rows
        if review and review.source == "deletion":
            return False
        if not entry.has_name or (entry.outdated and entry.place == Place.AWAY and not review):
            return format.lists_failures and any(map(self._table.users_cells, rows))
        if format.needs_photos and (entry.error or entry.place == Place.AWAY):
            return False
        if format.lists_failures:
            return True
        if review:
            return review.state != "rejected" or review.is_from_file
        # With neither caption nor error, it is a row that the user added.
        return not self.held_back(entry) if entry.has_caption else not entry.error

    def _forget(self, entry: Entry) -> None:
        if not any(map(self._table.users_cells, self._table.rows_of(entry).values())):
            super()._forget(entry)

    def _contents(self, entry: Entry) -> Iterator[bytes]:
        tag = tag_of(entry.digest if entry.record else "", entry.serial)
        return (
            self._rows.encode(json_line(row), tag) for row in self._table.rows_of(entry).values()
        )

    def _all_contents(self, format: Format) -> Contents:
        encode, newest = cast(RowFormat, format).encode, self.state.highest("serial")
        query = f"SELECT cells, iif(length(record), digest, '') {_LISTED} ORDER BY position"
        rows = self.state.database.execute
        return lambda: (encode(cells, tag_of(digest, newest)) for cells, digest in rows(query))

    def _mark_written(self, condition: str, value: object) -> None:
        self.state.database.execute(
            "UPDATE rows SET filed = (SELECT rows.name FROM entries WHERE id = entry AND listed) "
            f"WHERE entry IN (SELECT id FROM entries WHERE {condition})",
            (value,),
        )
        super()._mark_written(condition, value)
