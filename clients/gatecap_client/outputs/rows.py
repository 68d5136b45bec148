"""A file with a row for each photo, in which people may edit, add, sort and delete."""

import json
import os
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import cast, get_args
from unicodedata import normalize

from gatecap_client.escaping import json_line, printable
from gatecap_client.job.entry import Entry, Place, as_record
from gatecap_client.job.identity import Content, has_left, stamp_of
from gatecap_client.outputs.file import EditError, FileOutput
from gatecap_client.outputs.formats.base import (
    NAME,
    REVIEW_STATE,
    SENTENCE,
    Contents,
    Format,
    Row,
    RowError,
    RowFormat,
)
from gatecap_client.outputs.stored import AWAY
from gatecap_client.results import Photo, Review, ReviewState

DELETED = "rejected, since you deleted its row"
RESTORED = "written again, since the end of the file was missing"


class RowOutput(FileOutput):
    @property
    def _rows(self) -> RowFormat:
        return cast(RowFormat, self._format)

    def save(self, old: Entry, new: Entry, *, afresh: bool = False) -> Entry:
        format, after = self._rows, self._row(new)
        first, *others = [json.loads(content) for content in new.contents] or [dict(after)]
        if new.contents:
            # Only the cells that have news, so that the others stay as the user left them.
            before = self._row(old)
            news = {key for key in before | after if before.get(key) != after.get(key)}
            if old.review != new.review or (
                afresh and not (new.review and new.review.is_from_file)
            ):
                news |= {format.text_key, REVIEW_STATE}
            first = _updated(first, after, news)
            if not old.has_caption:  # The cells then stand as if it had never failed.
                first = after | first
        rows = [first, *(row | {NAME: first[NAME]} for row in others)]
        return self._store(old, new, rows, pending=tuple(map(json_line, rows)) != old.contents)

    def finish(self) -> None:
        if self._rows.needs_photos:
            for entry in self.state.select("place <= ? AND status != 'failed'", Place.AWAY):
                place = Place.HERE if os.path.lexists(self.origin / entry.name) else Place.AWAY
                # A row that the user added may name a file that is not gatecap's to look for.
                if place != entry.place and entry.stamp:
                    entry = self.save(entry, replace(entry, place=place))
                if entry.place == Place.AWAY and entry.name not in self._failed_now:
                    self._notes[AWAY] += 1
        super().finish()

    def _row(self, entry: Entry) -> Row:
        return self._rows.row(entry.result(self.origin).reviewed())

    def _store(self, old: Entry, new: Entry, rows: list[Row], *, pending: bool) -> Entry:
        format, state, listed = self._rows, self.state, self._belongs(new)
        if listed and not old.listed:
            serial = state.highest("serial") + 1
            new = replace(new, serial=serial, rank=new.rank or state.highest("rank") + 1)
        if listed and pending and format.make_room_for(rows[0]):
            state.set_fact("layout", format.layout)
            self._appendable = False
        if (text := format.text(rows[0])) is not None and new.has_caption:
            new = new.knowing(text)
        name = json.loads(old.contents[0])[NAME] if old.listed and old.contents else ""
        if name and not old.filed_as and (name != rows[0][NAME] or not listed):
            new = replace(new, filed_as=name)
        pending = new.pending or (pending and listed) or listed != old.listed
        contents = tuple(map(json_line, rows))
        entry = state.put(replace(new, contents=contents, listed=listed, pending=pending))
        state.add_row_name(rows[0][NAME], entry)
        return entry

    def _belongs(self, entry: Entry) -> bool:
        review, format = entry.review, self._rows
        if not entry.has_name or (review and review.source == "deletion"):
            return False
        if entry.outdated and entry.place == Place.AWAY and not review:
            return False
        if format.needs_photos and (entry.error or entry.place == Place.AWAY):
            return False
        if format.lists_failures:
            return True
        if review:
            return review.state != "rejected" or review.is_from_file
        # With neither caption nor error, it is a row that the user added.
        return not self.held_back(entry) if entry.has_caption else not entry.error

    def _contents(self, entry: Entry) -> Iterator[bytes]:
        return map(self._rows.encode, entry.contents)

    def _all_contents(self, format: Format) -> Contents:
        encode = cast(RowFormat, format).encode
        nameless = list(map(json_line, self.state.fact("nameless rows") or []))
        return lambda: map(encode, chain(self.state.listed_contents(), nameless))

    def discard_edits(self) -> None:
        self._rows.layout = type(self._rows)().layout
        self.state.set_fact("layout", None)
        self.state.set_fact("nameless rows", None)
        super().discard_edits()

    def _discard_edits(self, entry: Entry) -> None:
        review = None if entry.review and entry.review.is_from_file else entry.review
        if entry.record or review:
            self.save(entry, replace(self.with_review(entry, review), contents=()))
        else:
            self._forget(entry)

    def _read_edits(self) -> None:
        state, format = self.state, self._rows
        seen: set[int | None] = set()
        nameless, last_serial, place, layout = [], 0, 0, format.layout
        state.commit()
        try:
            for row in format.read(self._without_torn_end(self._path.read_bytes())):
                if not isinstance(row.get(NAME), str) or not row[NAME]:
                    nameless.append(row)
                elif (entry := self._entry_of(row, seen)) and entry.id in seen:
                    self._take_up_repeat(entry, row)
                else:
                    place += 1
                    last_serial = max(last_serial, entry.serial if entry else 0)
                    seen.add(self._take_up(entry, row, place).id)
            if nameless and not seen:
                raise RowError(f'no row has a "{NAME}"')
        except RowError as error:
            state.database.rollback()
            format.layout = layout
            raise EditError(
                f"cannot read the changes in {printable(f'{self._path}: {error}')}. "
                "Mend the file, which was left as it is, and run the same command again."
            ) from error
        state.set_fact("layout", format.layout)
        state.set_fact("nameless rows", nameless or None)

        listed = state.database.execute("SELECT id FROM entries WHERE listed ORDER BY rank, id")
        for entry in filter(None, [state.get(id) for (id,) in listed if id not in seen]):
            # The newest rows are missing from a file that is cut short, or was opened before them.
            if entry.pending or entry.serial > last_serial:
                place += 1
                self._notes[RESTORED] += not entry.pending
                state.update("id = ?", entry.id, pending=True, rank=place)
            else:
                self._notes[DELETED] += 1
                entry = self.with_review(entry, Review("rejected", "", "deletion"))
                state.put(replace(entry, listed=False, known=()))

    def _without_torn_end(self, data: bytes) -> bytes:
        """A full disk can end the file within a row, and a power cut in zeros."""
        format = self._rows
        if not format.appends or b"\0" in data[:4]:
            return data
        start = data.rfind(b"\n") + 1
        if not (end := data[start:]):
            return data
        self.state.set_fact("incomplete", True)
        end = end.rstrip(b"\0")
        half_a_record = end.startswith(b"{") and not end.rstrip().endswith(b"}")
        ours = (format.encode(content) for content in self.state.listed_contents())
        if half_a_record or (format.file_mark + format.header).startswith(end):
            return data[:start]
        return data[:start] + (b"" if any(line.startswith(end) for line in ours) else end)

    def _entry_of(self, row: Row, seen: set[int | None]) -> Entry | None:
        entries = self.state.with_row_name(row[NAME])
        if len(entries) <= 1:
            return entries[0] if entries else self._entry_named(self._name_in(row))
        # Photos have changed names, and the file may have the old ones or the new.
        name, text = row[NAME], self._rows.text(row)
        return max(
            entries,
            key=lambda entry: (
                entry.id not in seen and bool(text) and text in entry.known,
                entry.id not in seen and entry.filed_as == name,
                entry.listed and self._row(entry)[NAME] == name,
                -entry.serial,
            ),
        )

    def _entry_named(self, name: str) -> Entry | None:
        """For a name that gatecap never wrote, as when the user renames a photo and its row."""
        for spelling in (name, normalize("NFC", name), normalize("NFD", name)):
            if entry := self.state.named(spelling):
                return entry
        content = Content(Photo(self.origin / name, name, stamp_of(self.origin / name)))
        twins = content.twins(self.state, self._last_id)
        moved = next((x for x in twins if has_left(x, self.origin, content.photo)), None)
        return moved and self._settle(moved, content)

    def _name_in(self, row: Row) -> str:
        return Path(row[NAME].strip()).as_posix()

    def _take_up(self, entry: Entry | None, row: Row, place: int) -> Entry:
        format, written = self._rows, self._rows.text(row)
        if entry is None:
            entry = self._new_entry(row)
        stored = json.loads(entry.contents[0]) if entry.contents else row
        row = format.as_before(row, stored)
        if entry.listed and (json_line(row),) == entry.contents:
            if entry.rank != place:
                self.state.update("id = ?", entry.id, rank=place)
            return entry

        new, news = replace(entry, rank=place), {NAME}
        no_caption = written is None or (
            not written and (row.get("error") or not entry.has_caption)
        )
        sentence = format.plain(str(row.get(SENTENCE) or ""))
        is_ours = sentence in (sentences := self._sentences_of(entry))
        # While the file is behind, it may hold the sentence of an earlier caption.
        is_behind = entry.pending and not entry.review
        is_changed = sentence and row[SENTENCE] != stored.get(SENTENCE) and not is_behind
        if sentences and is_changed and not is_ours:
            new = self._with_edit(new, written or "", sentence, in_sentence=True)
            if written in entry.known:  # The text follows, unless it was edited too.
                news.add(format.text_key)
        elif no_caption or written in entry.known[-1:] or self._is_old_copy(entry, written or ""):
            if entry.pending or (written is not None and (written,) != entry.known[-1:]):
                news |= self._row(entry).keys() | {"error", REVIEW_STATE}
            elif entry.review and not entry.review.is_from_file:
                news.add(REVIEW_STATE)
        elif entry.id:
            new = self._with_edit(new, written or "", format.plain(written or ""))
        if is_ours and sentence != new.sentence:
            news.add(SENTENCE)
        ours = self._row(new) if entry.stamp else self._row(new) | {NAME: row[NAME]}
        merged = _updated(row, ours, news)
        pending = format.encode(json_line(merged)) != format.encode(json_line(row))
        found = replace(entry, listed=True, contents=(json_line(row),), filed_as="")
        return self._store(found, replace(new, filed_as=""), [merged], pending=pending)

    def _sentences_of(self, entry: Entry) -> set[str]:
        """Those that its row may have had from gatecap. Any other is a person's."""
        if not (entry.caption and entry.caption.sentence):
            return set()
        earlier = (review.text for review in self.state.earlier_reviews(entry))
        return {entry.caption.sentence, entry.sentence, *earlier} - {""}

    def _new_entry(self, row: Row) -> Entry:
        """For a row that gatecap has no record of writing."""
        format, name = self._rows, self._name_in(row)
        if (
            "?" in name
            and self.state.exists("stamp != ''")
            and not os.path.lexists(self.origin / name)
        ):
            raise RowError(f"the name {name} has lost some letters; save the file as UTF-8")
        caption, text = format.caption(row), format.plain(format.text(row) or "")
        review: Review | None = None
        if (state := row.get(REVIEW_STATE, "kept")) in get_args(ReviewState) and state != "kept":
            review = Review(state if text else "rejected", text, "import")
        elif text and not (caption and format.is_untouched(row)):
            review = Review("kept", text, "edit")
        record = as_record(caption) if text else b""
        error = None if text or not row.get("error") else str(row["error"])
        known = (format.text(row) or "",)
        return Entry(name, record=record, review=review, error=error, known=known)

    def _take_up_repeat(self, entry: Entry, row: Row) -> None:
        """A second row for a photo is the user's, unless it only says the same again."""
        if self._rows.text(row) in (*entry.known, None, ""):
            self.state.update("id = ?", entry.id, pending=True)
        else:
            self.state.put(replace(entry, contents=(*entry.contents, json_line(row))))


def _updated(row: Row, ours: Row, keys: set[str]) -> Row:
    kept = {key: value for key, value in row.items() if key in ours or key not in keys}
    return kept | {key: value for key, value in ours.items() if key in keys}
