"""A file with a row for each photo, in which people may edit, add, sort and delete.

The state's table `rows` holds the file's rows in order, with the user's cells, and whose each is.
"""

import json
import logging
import re
import zlib
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, cast, get_args
from unicodedata import normalize

from gatecap_client.escaping import json_line, printable
from gatecap_client.job.entry import Entry, Place, as_record
from gatecap_client.job.identity import Content, stamp_of
from gatecap_client.job.state import HAS_CAPTION, utf8
from gatecap_client.outputs.file import OUTDATED, EditError, FileOutput, some_of
from gatecap_client.outputs.formats.base import SENTENCE, Contents, Format, Row, RowError, RowFormat
from gatecap_client.outputs.owners import Claim, Owner, assign, weigh
from gatecap_client.outputs.stored import AWAY, Pause
from gatecap_client.results import Review, ReviewState

log = logging.getLogger(__name__)

DELETED = "rejected, since you deleted its row"
RESTORED = "written again, since the file was an old copy or was cut short"
# A row's tag is the start of its photo's digest, and the newest serial that the file had then.
_TAG = re.compile(r"p([0-9a-f]{8})-(\d+)")
_LISTED = "FROM rows LEFT JOIN entries ON id = entry WHERE listed IS NOT 0"


class Line(NamedTuple):
    """A row of the file."""

    position: int
    name: str
    text: str | None
    digest: str  # from its tag
    serial: int  # from its tag
    content: bytes  # as JSON, which takes a fraction of the memory


class RowOutput(FileOutput):
    _met_old_copy = False

    @property
    def _rows(self) -> RowFormat:
        return cast(RowFormat, self._format)

    def save(self, old: Entry, new: Entry, *, afresh: bool = False) -> Entry:
        stored = self._stored(new)
        has_news = (old.record, old.review, old.error) != (new.record, new.review, new.error)
        is_edit = new.review and new.review.is_from_file
        retext = not stored or (afresh and not is_edit)
        retext |= has_news and (old.text, old.sentence) != (new.text, new.sentence)
        rows = list(stored.values()) or [self._ours(new)]
        if has_news and not old.has_caption:  # The cells then stand as if it had never failed.
            rows = [dict.fromkeys(self._ours(new)) | row for row in rows]
        new, rows = self._filled(new, rows, retext=retext, refill=has_news)
        listed = self._belongs(new, rows)
        if listed and not old.listed and not self._filed_as(new):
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

    def _stored(self, entry: Entry) -> dict[int, Row]:
        query = "SELECT position, cells FROM rows WHERE entry = ? ORDER BY position"
        return {at: json.loads(x) for at, x in self.state.database.execute(query, (entry.id,))}

    def _filed_as(self, entry: Entry) -> bytes | None:
        """The name in its row, as the file has it. None if the file has no row for it."""
        query = "SELECT max(filed) FROM rows WHERE entry = ?"
        return cast(bytes | None, self.state.database.execute(query, (entry.id,)).fetchone()[0])

    def _filled(
        self,
        entry: Entry,
        rows: Sequence[Row],
        *,
        retext: bool,
        refill: bool,
        stale: Collection[str | None] = (),
    ) -> tuple[Entry, list[Row]]:
        """The rows with the entry's news, in the cells that still hold what gatecap put there."""
        format, ours = self._rows, self._ours(entry)
        stale = {None, "", *stale, *(entry.known[-1:] if retext else ())}
        if retext:
            entry = entry.knowing(format.text(ours) or "")
        name = ours.get(format.name_key)
        if entry.review and entry.review.is_from_file and not entry.record:
            ours = {}  # There is nothing to add to a row that is all the user's.
        written, filled = entry.written | marks(format, ours), list(map(dict, rows))
        for row in filled:
            if name and (not entry.has_name or _name_in(row[format.name_key]) != entry.name):
                row[format.name_key] = name if entry.has_name else ""
            text = format.text(row)
            if text not in stale and text != entry.known[-1]:
                continue  # A second row, with a text of its own.
            if (text or "") != entry.known[-1]:
                row[format.text_key] = entry.known[-1]
            for key in format.other_keys:
                cell, wanted = row.get(key), ours.get(key)
                if cell == wanted or mark(key, cell) == mark(key, wanted):
                    continue
                # A cell that the user emptied stays so until there is news.
                if mark(key, cell) in written if cell else refill or key == format.review_key:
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
            return format.lists_failures and any(map(self._users_cells, rows))
        if format.needs_photos and (entry.error or entry.place == Place.AWAY):
            return False
        if format.lists_failures:
            return True
        if review:
            return review.state != "rejected" or review.is_from_file
        # With neither caption nor error, it is a row that the user added.
        return not self.held_back(entry) if entry.has_caption else not entry.error

    def _users_cells(self, row: Row) -> Row:
        ours = self._rows.name_key, self._rows.text_key, *self._rows.other_keys
        return {key: str(x) for key, x in row.items() if x not in (None, "") and key not in ours}

    def _forget(self, entry: Entry) -> None:
        if not any(map(self._users_cells, self._stored(entry).values())):
            super()._forget(entry)

    def _contents(self, entry: Entry) -> Iterator[bytes]:
        tag = _tag(entry.digest if entry.record else "", entry.serial)
        return (self._rows.encode(json_line(row), tag) for row in self._stored(entry).values())

    def _all_contents(self, format: Format) -> Contents:
        encode, newest = cast(RowFormat, format).encode, self.state.highest("serial")
        query = f"SELECT cells, iif(length(record), digest, '') {_LISTED} ORDER BY position"
        rows = self.state.database.execute
        return lambda: (encode(cells, _tag(digest, newest)) for cells, digest in rows(query))

    def _mark_written(self, condition: str, value: object) -> None:
        self.state.database.execute(
            "UPDATE rows SET filed = (SELECT rows.name FROM entries WHERE id = entry AND listed) "
            f"WHERE entry IN (SELECT id FROM entries WHERE {condition})",
            (value,),
        )
        super()._mark_written(condition, value)

    def _read_edits(self) -> None:
        state, format, layout = self.state, self._rows, self._rows.layout
        state.commit()
        try:
            data, is_torn = self._without_torn_end(self._path.read_bytes())
            lines = [self._line(*numbered) for numbered in enumerate(format.read(data), 1)]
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
        newest = max((self._take_up(*group).serial for group in owned.items()), default=0)
        if is_torn or not any(line.digest for line in lines):
            newest = newest if self._met_old_copy else state.fact("serial") or 0
        else:
            newest = max(line.serial for line in lines)
        self._take_up_deletions(newest, len(lines) + shift)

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

    def _line(self, position: int, row: Row) -> Line:
        format = self._rows
        tag = _TAG.fullmatch(str(row.pop(format.tag_key, "")).strip())
        digest, serial = tag.groups() if tag else ("", 0)
        return Line(
            position, format.name(row), format.text(row), digest, int(serial), json_line(row)
        )

    def _owners(self, lines: Sequence[Line]) -> list[Owner | None]:
        self.follow_photos(Content.at(self.origin, _name_in(line.name)).photo for line in lines)
        tags = Counter(line.digest for line in lines)
        owners = assign([self._claim(x, *self._candidates(x, tags[x.digest])) for x in lines])
        doubtful = []
        for index, former in enumerate(self._formers(lines, owners)):
            line, owner = lines[index], owners[index]
            if isinstance(owner, str) and "?" in owner and not stamp_of(self.origin / owner):
                raise RowError(f"the name {owner} has lost some letters; save the file as UTF-8")
            if owner is None or (former and former.place == Place.HERE):
                owners[index] = self._named(line.name)
                doubtful.append(line.name)
        if doubtful and not self._policy.adopts:
            raise RowError(
                f"the rows of {some_of(doubtful)} may hold other photos' captions. If they are "
                "right, say so by running once with this file as --from too"
            )
        return owners

    def _candidates(self, line: Line, rows_with_tag: int) -> tuple[list[Owner], list[Owner]]:
        """Those that it was last seen with or names now, and then those that it may have named."""
        now, name = self._named(line.name), utf8(line.name)
        near: dict[Owner, None] = dict.fromkeys(
            [*self._filed(line), *([now] if isinstance(now, int) else [])]
        )
        query = "SELECT entry FROM row_names JOIN entries ON id = entry WHERE row_names.name = ?"
        far: list[Owner] = [id for (id,) in self.state.database.execute(query, (name,))][::-1]
        if self._tagged(line, now) and rows_with_tag <= self.state.count(*_with_tag(line)):
            # The row and its photo may have had this name for a while, between two runs.
            for entry in self.state.select(*_with_tag(line)):
                is_replaced = entry.place != Place.HERE and isinstance(now, int)
                if entry.id and (is_replaced or self._filed_as(entry) != utf8(entry.name)):
                    far.append(entry.id)
        if isinstance(now, str) and (not (near or far) or stamp_of(self.origin / now)):
            far.insert(0, now)
        return list(near), [owner for owner in dict.fromkeys(far) if owner not in near]

    def _claim(self, line: Line, near: list[Owner], far: list[Owner]) -> Claim:
        """Its tag counts most, then its text, and then the user's own cells."""
        if len(near + far) == 1:
            return Claim([near + far])
        entries = {x: self.state.get(x) if isinstance(x, int) else None for x in near + far}
        known = {owner: entry for owner, entry in entries.items() if entry}

        def has_text(owner: Owner) -> bool:
            entry = known.get(owner) or Entry("")
            texts = *entry.known, *map(self._rows.text, self._stored(entry).values())
            return bool(line.text) and line.text in texts

        def has_cells(owner: Owner) -> bool:
            rows = self._stored(known[owner]).values()
            return self._users_cells(json.loads(line.content)) in map(self._users_cells, rows)

        if tagged := [owner for owner, x in known.items() if line.digest == x.digest[:8] != ""]:
            if any(map(has_text, near)) and not any(map(has_text, tagged)):
                return Claim([])
            near, far = [owner for owner in tagged if owner in near] or tagged, []
        (likeliest, *others), is_proven = weigh(near, far, has_text)
        if len(likeliest) > 1 and len(alike := list(filter(has_cells, likeliest))) == 1:
            return Claim([alike], True)
        return Claim([likeliest, *others], is_proven or bool(tagged))

    def _filed(self, line: Line) -> list[int]:
        """The entries whose rows had this name when the file was last seen."""
        query = "SELECT entry FROM rows WHERE filed = ? AND entry IS NOT NULL"
        return [id for (id,) in self.state.database.execute(query, (utf8(line.name),))]

    def _named(self, cell: str) -> Owner:
        name = _name_in(cell)
        spellings = dict.fromkeys((name, normalize("NFC", name), normalize("NFD", name)))
        return next((x.id for x in map(self.state.named, spellings) if x and x.id), name)

    def _formers(self, lines: Sequence[Line], owners: Sequence[Owner | None]) -> list[Entry | None]:
        """The photo that each row was taken from. A row that is only a copy leaves it its own."""
        tagged = list(map(self._tagged, lines, owners))
        if any(tagged):
            self.state.set_fact("incomplete", True)  # Their tags must be put right.
        kept = {line.digest for line, entry in zip(lines, tagged, strict=True) if not entry}
        return [None if x.digest in kept else entry for x, entry in zip(lines, tagged, strict=True)]

    def _tagged(self, line: Line, owner: Owner | None) -> Entry | None:
        """The entry that the row was written for, if that is not its owner."""
        condition, *values = _with_tag(line)
        if not line.digest or self.state.exists(f"id = ? AND {condition}", owner, *values):
            return None
        return self.state.first(condition, *values)

    def _take_up(self, owner: Owner, lines: Sequence[Line]) -> Entry:
        format, database = self._rows, self.state.database
        old = self._new_entry(owner, lines) if isinstance(owner, str) else self.state.get(owner)
        assert old
        stored, positions = list(self._stored(old).values()), [line.position for line in lines]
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

        rows = list(map(_mended, found, stored)) if len(found) == len(stored) else found
        if rows != found:
            message = "%s: letters that were saved as ? were put back. Save the file as UTF-8."
            log.warning(message, printable(lines[0].name))
        # Of several rows for a photo, one has its caption. The others' own texts are the user's.
        texts = [format.text(row) for row in rows]
        at = max(range(len(rows)), key=lambda x: (texts[x] in old.known[-1:], bool(texts[x])))
        new, stale = self._heard(old, rows[at], has_tag=bool(lines[at].digest))
        new, rows = self._filled(new, rows, retext=False, refill=bool(stale), stale=stale)
        listed = self._belongs(new, rows)
        new = replace(new, listed=listed, serial=new.serial if old.listed else 0)
        return self._store(new, positions, rows, not listed or self._must_write(new, found, rows))

    def _new_entry(self, name: str, lines: Sequence[Line]) -> Entry:
        """In a run, a person's words are tied to their photo's content at once."""
        content = Content.at(self.origin, name)
        if self.collection and not self._policy.dry_run and lines[0].text and content.digest:
            return self.state.put(Entry(name, stamp=content.photo.stamp, digest=content.digest))
        return self.state.put(Entry(name))

    def _heard(self, entry: Entry, row: Row, *, has_tag: bool) -> tuple[Entry, set[str | None]]:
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
        if sentence and mark(SENTENCE, sentence) not in entry.written:
            new = self._with_edit(entry, format.plain(str(sentence)), in_sentence=True)
            new = replace(new, written=new.written | {mark(SENTENCE, sentence)})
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
        return replace(entry.knowing(format.text(row) or ""), written=marks(format, ours))

    def _must_write(self, entry: Entry, found: Sequence[Row], rows: Sequence[Row]) -> bool:
        """A file that a person has just edited is not written again only to say so."""
        format = self._rows
        keys = {key for row in (*found, *rows) for key in row}
        if entry.review and entry.review.is_from_file and not format.text_is_sentence:
            keys -= set(format.other_keys) - {SENTENCE}
        pairs = zip(found, rows, strict=True)
        return any((x.get(key) or "") != (y.get(key) or "") for x, y in pairs for key in keys)

    def _take_up_deletions(self, newest: int, shift: int) -> None:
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


def mark(key: str, cell: Any) -> int:
    """A checksum of a cell, which is the same however a program spells its numbers."""
    if isinstance(cell, list | dict):
        cell = json.dumps(json.loads(json.dumps(cell), parse_int=float), sort_keys=True)
    with suppress(ValueError):
        cell = float(str(cell).replace(",", "."))
    return zlib.crc32(utf8(f"{key}\0{cell}"))


def marks(format: RowFormat, row: Row) -> frozenset[int]:
    return frozenset(mark(key, row[key]) for key in format.other_keys if row.get(key))


def _tag(digest: str | None, serial: int) -> str:
    return f"p{digest[:8]}-{serial}" if digest and " " not in digest else ""


def _with_tag(line: Line) -> tuple[str, str, str]:
    condition = f"digest BETWEEN ? AND ? AND +place != {Place.EARLIER_VERSION:d}"
    return condition, line.digest, f"{line.digest}g"


def _name_in(cell: str) -> str:
    return Path(cell.strip()).as_posix()


def _mended(row: Row, stored: Row) -> Row:
    """With the letters that a legacy code page has turned into question marks."""

    def has_lost_letters(cell: object, before: object) -> bool:
        if not (isinstance(cell, str) and isinstance(before, str) and "?" in cell):
            return False
        parts = (re.escape(x) if x.isascii() else rf"(?:{re.escape(x)}|\?\??)" for x in before)
        return bool(re.fullmatch("".join(parts), cell))

    return row | {key: x for key, x in stored.items() if has_lost_letters(row.get(key), x)}
