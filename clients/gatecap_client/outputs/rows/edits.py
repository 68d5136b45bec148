"""Reading back what people changed in the rows."""

import json
import logging
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import cast, get_args

from gatecap_client.escaping import json_line, printable
from gatecap_client.job.entry import Entry, as_record
from gatecap_client.job.identity import Content
from gatecap_client.job.state import utf8
from gatecap_client.outputs.file import EditError, some_of
from gatecap_client.outputs.formats.base import SENTENCE, Row, RowError
from gatecap_client.outputs.owners import Owner
from gatecap_client.outputs.rows.owners import RowOwners
from gatecap_client.outputs.rows.table import Line, checksum, checksums, name_in
from gatecap_client.outputs.rows.writing import RowWriter
from gatecap_client.results import Review, ReviewState

log = logging.getLogger(__name__)

DELETED = "rejected, since you deleted its row"
RESTORED = "written again, since the file was an old copy or was cut short"


class RowOutput(RowWriter):
    _met_old_copy = False

    def _read_file(self) -> None:
        state, format, layout = self.state, self._rows, self._rows.layout
        state.commit()
        try:
            data, is_torn = self._without_torn_end(self._path.read_bytes())
            lines = [self._table.line(*numbered) for numbered in enumerate(format.read(data), 1)]
            named = [line for line in lines if line.name]
            if lines and not named:
                raise RowError(f'no row has a "{format.name_key}"')
            owners = self._owners(named)
        except RowError as error:
            state.database.rollback()
            format.layout = layout
            raise EditError(
                f"cannot read {printable(f'{self._path}: {error}')}. "
                "Mend the file, which was left as it is, and run the same command again."
            ) from error
        state.set_fact("layout", format.layout)

        owned: dict[Owner, list[Line]] = defaultdict(list)
        for line, owner in zip(named, owners, strict=True):
            if owner is not None:
                owned[owner].append(line)
        # The rows as they were move below zero, in order, to make way for the file's.
        database, self._met_old_copy = state.database, is_torn
        (shift,) = database.execute("SELECT coalesce(max(position), 0) + 1 FROM rows").fetchone()
        database.execute("UPDATE rows SET position = position - ?", (shift,))
        values = ((x.position, utf8(x.name), x.content) for x in lines)
        database.executemany("INSERT INTO rows VALUES (?1, NULL, ?2, ?2, ?3)", values)
        newest = max((self._read_rows_of(*group).serial for group in owned.items()), default=0)
        if is_torn or not any(line.digest for line in lines):
            newest = newest if self._met_old_copy else state.fact("serial") or 0
        else:
            newest = max(line.serial for line in lines)
        self._read_deletions(newest, len(lines) + shift)

    def _owners(self, lines: Sequence[Line]) -> list[Owner | None]:
        self.follow_photos(Content.at(self.origin, name_in(line.name)).photo for line in lines)
        return RowOwners(self._table, self.origin).of(lines, trust_names=self._flags.adopts)

    def _without_torn_end(self, data: bytes) -> tuple[bytes, bool]:
        """A full disk can end the file within a row, and a power cut in zeros."""
        format, start = self._rows, data.rfind(b"\n") + 1
        if not format.appends or b"\0" in data[:4] or not data[start:]:
            return data, False
        self.state.set_fact("incomplete", True)
        end, serials = data[start:].rstrip(b"\0"), re.compile(rb"(?<=p[0-9a-f]{8}-)\d+")
        ours = (format.file_mark + format.header, *self._all_contents(format)())
        begun, whole = serials.sub(b"", end), (serials.sub(b"", line).rstrip() for line in ours)
        is_torn = end.startswith(b"{") and not end.rstrip().endswith(b"}")
        is_torn = is_torn or any(line.startswith(begun) and line != begun for line in whole)
        return data[:start] + (b"" if is_torn else end), is_torn

    def _read_rows_of(self, owner: Owner, lines: Sequence[Line]) -> Entry:
        format, database = self._rows, self.state.database
        old = self._new_entry(owner, lines) if isinstance(owner, str) else self.state.get(owner)
        assert old
        stored, positions = (
            list(self._table.rows_of(old).values()),
            [line.position for line in lines],
        )
        database.execute("DELETE FROM rows WHERE entry = ?", (old.id,))
        found = [json.loads(line.content) for line in lines]
        if len(found) == len(stored):
            found = list(map(format.as_before, found, stored))
        update = "UPDATE rows SET entry = ?, cells = ? WHERE position = ?"
        database.executemany(
            update, ((old.id, json_line(x), at) for x, at in zip(found, positions, strict=True))
        )
        if old.listed and found == stored:
            return old

        rows = list(map(_with_lost_letters, found, stored)) if len(found) == len(stored) else found
        if rows != found:
            message = "%s: letters that were saved as ? were put back. Save the file as UTF-8."
            log.warning(message, printable(lines[0].name))
        # Of several rows for a photo, one has its caption. The others' own texts are the user's.
        texts = [format.text(row) for row in rows]
        at = max(range(len(rows)), key=lambda x: (texts[x] in old.known[-1:], bool(texts[x])))
        new, stale = self._with_edits_of(old, rows[at], has_tag=bool(lines[at].digest))
        new, rows = self._filled(new, rows, retext=False, refill=bool(stale), stale=stale)
        listed = self._belongs(new, rows)
        new = replace(new, listed=listed, serial=new.serial if old.listed else 0)
        return self._store(new, positions, rows, not listed or self._must_write(new, found, rows))

    def _new_entry(self, name: str, lines: Sequence[Line]) -> Entry:
        """In a run, a person's words are tied to their photo's content at once."""
        content = Content.at(self.origin, name)
        if self.collection and not self._flags.dry_run and lines[0].text and content.digest:
            return self.state.put(Entry(name, stamp=content.photo.stamp, digest=content.digest))
        return self.state.put(Entry(name))

    def _with_edits_of(
        self, entry: Entry, row: Row, *, has_tag: bool
    ) -> tuple[Entry, set[str | None]]:
        """The entry with what a person changed in its row, and the row's text if that is stale."""
        format, text = self._rows, self._rows.text(row)
        if not (entry.known or entry.has_caption):
            return self._adopted(entry, row | {format.tag_key: has_tag}), set()
        if entry.review and entry.review.source == "deletion":
            entry = self.with_review(entry, self.state.review_before(entry))
            entry = entry.knowing(format.text(self._ours(entry)) or "")
        # A tag shows that the cell had a caption, so that somebody has emptied it.
        is_known = text is None or (text in entry.known and (text or entry.pending or not has_tag))
        sentence = row.get(SENTENCE) if entry.caption and entry.caption.sentence else None
        if sentence and checksum(SENTENCE, sentence) not in entry.written:
            new = self._with_edit(entry, format.plain(str(sentence)), in_sentence=True)
            new = replace(new, written=new.written | {checksum(SENTENCE, sentence)})
            if is_known:  # The text follows, unless it was edited too.
                return new.knowing(format.text(self._ours(new)) or ""), {text}
            return new.knowing(text or ""), set()
        if text in entry.known[-1:]:
            return entry, set()
        if is_known:
            self._met_old_copy |= not entry.pending
            self._put_back(entry)
            return entry, {text}
        new = self._with_edit(entry, format.plain(text or ""), in_sentence=format.text_is_sentence)
        # With no caption left, the model writes one, and the person's must not pass for its.
        return (new if new.has_caption else replace(new, known=())).knowing(text or ""), set()

    def _adopted(self, entry: Entry, row: Row) -> Entry:
        """The entry for a row that gatecap has no record of writing."""
        format, review = self._rows, None
        caption, text = format.caption(row), format.plain(format.text(row) or "")
        if (state := row.get(format.review_key)) in get_args(ReviewState) and state != "kept":
            review = Review(cast(ReviewState, state if text else "rejected"), text, "import")
        elif text and not (caption and format.is_untouched(row)):
            review = Review("kept", text, "edit")
        entry = replace(entry, record=as_record(caption) if text else b"", review=review)
        ours = row if entry.record else {"error": row.get("error")}
        return replace(entry.knowing(format.text(row) or ""), written=checksums(format, ours))

    def _must_write(self, entry: Entry, found: Sequence[Row], rows: Sequence[Row]) -> bool:
        """A file that a person has just edited is not written again only to say so."""
        format = self._rows
        keys = {key for row in (*found, *rows) for key in row}
        if entry.review and entry.review.is_from_file and not format.text_is_sentence:
            keys -= set(format.other_keys) - {SENTENCE}
        pairs = zip(found, rows, strict=True)
        return any((x.get(key) or "") != (y.get(key) or "") for x, y in pairs for key in keys)

    def _read_deletions(self, newest: int, shift: int) -> None:
        """A row was deleted if the file had it. `newest` is the last serial that the file had."""
        state, database, deleted = self.state, self.state.database, []
        database.execute("DELETE FROM rows WHERE position < 0 AND (entry IS NULL OR filed = x'')")
        query = "SELECT entry, max(filed) FROM rows WHERE position < 0 GROUP BY entry"
        for id, filed in database.execute(query).fetchall():
            if not (entry := state.get(id)) or not (entry.listed or filed):
                continue
            if filed is None or entry.serial > newest:
                self._notes[RESTORED] += not entry.pending
                state.update("id = ?", id, pending=True)
            else:
                deleted.append(entry.name)
                self.save(entry, self.with_review(entry, Review("rejected", "", "deletion")))
                state.update("id = ?", id, pending=False)
        database.execute(
            "UPDATE rows SET position = position + ?, filed = NULL WHERE position < 0", (shift,)
        )
        self._notes[f"{DELETED}: {printable(some_of(deleted))}"] += len(deleted)


def _with_lost_letters(row: Row, stored: Row) -> Row:
    """The row, with the letters that a legacy code page has turned into question marks."""

    def has_lost_letters(cell: object, before: object) -> bool:
        if not (isinstance(cell, str) and isinstance(before, str) and "?" in cell):
            return False
        parts = (re.escape(x) if x.isascii() else rf"(?:{re.escape(x)}|\?\??)" for x in before)
        return bool(re.fullmatch("".join(parts), cell))

    return row | {key: x for key, x in stored.items() if has_lost_letters(row.get(key), x)}
