"""What a job has done so far, and what people made of it, in SQLite beside its output.

An entry is committed before it is written to the output. So after any crash, whatever the output
lacks can be written again without the model, and whatever else it holds is somebody's edit.
"""

import errno
import json
import os
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from gatecap import SetupError
from gatecap.images.names import folded
from gatecap_client.job.entry import Entry, Place, base_of, size_in
from gatecap_client.results import Review, sureness

STATE_VERSION = 3
HAS_CAPTION = "(record != x'' OR review IS NOT NULL)"
_DATABASE = "state.sqlite"
# The review page holds the lock for a moment at each change.
_LOCK_TIMEOUT = 1

_FIELDS = [field.name for field in fields(Entry)]
# Worked out from the fields, to be searched by.
_DERIVED = ["size", "base", "folded_sidecar", "status", "sureness"]
_SELECT = f"SELECT {', '.join(_FIELDS)} FROM entries"
_REPLACE = (
    f"REPLACE INTO entries ({', '.join(_FIELDS + _DERIVED)}) "
    f"VALUES ({', '.join('?' * len(_FIELDS + _DERIVED))})"
)
_SCHEMA = """
CREATE TABLE IF NOT EXISTS facts (key TEXT PRIMARY KEY, value TEXT NOT NULL);
CREATE TABLE entries (
    id INTEGER PRIMARY KEY AUTOINCREMENT, name, base, stamp, digest, size, place, outdated, listed,
    pending, rank, serial, status, sureness, review, error, deleted_keywords, known, written,
    sidecar, folded_sidecar, sidecar_stamp, owners_text, keywords, contents, record, thumbnail
);
CREATE INDEX by_name ON entries (name);
CREATE INDEX by_size ON entries (size, place);
CREATE INDEX by_digest ON entries (digest, place);
CREATE INDEX by_namesake ON entries (digest, base, place);
CREATE INDEX by_sidecar ON entries (folded_sidecar);
CREATE INDEX by_serial ON entries (serial);
CREATE INDEX by_doubt ON entries (sureness, id, status);
CREATE INDEX by_status ON entries (status);
CREATE INDEX still_pending ON entries (id) WHERE pending;
-- The output's rows as JSON. `filed` is the name that the file itself has in the row, if it has it.
CREATE TABLE rows (position INTEGER PRIMARY KEY, entry INTEGER, name, filed, cells);
CREATE INDEX rows_by_entry ON rows (entry);
CREATE INDEX rows_by_filed ON rows (filed);
-- Each name that an entry's row has had, since an editor may still hold an old copy of the file.
CREATE TABLE IF NOT EXISTS row_names (
    name BLOB, entry INTEGER, PRIMARY KEY (name, entry)
) WITHOUT ROWID;
-- Each review that was replaced.
CREATE TABLE IF NOT EXISTS history (id INTEGER PRIMARY KEY, entry INTEGER NOT NULL, before, after);
CREATE INDEX history_by_entry ON history (entry)
"""


class StateInUseError(SetupError):
    pass


class State:
    def __init__(self, database: sqlite3.Connection, migrate: "Migration") -> None:
        self.database = database
        version = database.execute("PRAGMA user_version").fetchone()[0]
        if version > STATE_VERSION:
            raise SetupError(
                f"this job's state is of version {version}, and this gatecap reads up to version "
                f"{STATE_VERSION}. Upgrade gatecap, or choose another output."
            )
        if version < STATE_VERSION:
            database.execute("BEGIN")
            indexes = "SELECT name FROM sqlite_master WHERE type = 'index' AND sql IS NOT NULL"
            for (index,) in database.execute(indexes).fetchall():
                database.execute(f"DROP INDEX {index}")
            if version:
                database.execute("ALTER TABLE entries RENAME TO older")
            for statement in _SCHEMA.split(";"):
                database.execute(statement)
            if version:
                migrate(self, version)
                database.execute("DROP TABLE older")
                database.execute("DROP TABLE claims")
            database.execute(f"PRAGMA user_version = {STATE_VERSION}")
            database.commit()

    def commit(self) -> None:
        self.database.commit()

    def fact(self, key: str) -> Any:
        row = self.database.execute("SELECT value FROM facts WHERE key = ?", (key,)).fetchone()
        return row and json.loads(row[0])

    def set_fact(self, key: str, value: object) -> None:
        if value is None:
            self.database.execute("DELETE FROM facts WHERE key = ?", (key,))
        elif self.fact(key) != value:
            self.database.execute("REPLACE INTO facts VALUES (?, ?)", (key, json.dumps(value)))

    def select(self, condition: str = "1", *values: object) -> Iterator[Entry]:
        """The entries that meet a condition, oldest first. The caller may change them meanwhile."""
        ids = self.database.execute(f"SELECT id FROM entries WHERE {condition}", values)
        return filter(None, (self.get(id) for (id,) in sorted(ids)))

    def get(self, id: int) -> Entry | None:
        return self.first("id = ?", id)

    def named(self, name: str) -> Entry | None:
        return self.first("name = ? AND +place <= ?", os.fsencode(name), Place.AWAY)

    def exists(self, condition: str, *values: object) -> bool:
        query = f"SELECT 1 FROM entries WHERE {condition} LIMIT 1"
        return bool(self.database.execute(query, values).fetchall())

    def count(self, condition: str, *values: object) -> int:
        query = f"SELECT count(*) FROM entries WHERE {condition}"
        return int(self.database.execute(query, values).fetchone()[0])

    def highest(self, column: str) -> int:
        return int(self.database.execute(f"SELECT max({column}) FROM entries").fetchone()[0] or 0)

    def listed(self) -> Iterator[Entry]:
        """The entries that belong in the output, in the order of a gallery."""
        return map(_entry, self.database.execute(f"{_SELECT} WHERE listed ORDER BY rank, id"))

    def put(self, entry: Entry) -> Entry:
        values = [_TO_SQL.get(name, _same)(getattr(entry, name)) for name in _FIELDS]
        rank = 1 if entry.stamp and not entry.record else sureness(entry.caption)  # a person's own
        names = base_of(entry.name), os.fsencode(folded(entry.sidecar))
        derived = size_in(entry.stamp), *names, status(entry), rank
        cursor = self.database.execute(_REPLACE, (*values, *derived))
        return entry if entry.id else replace(entry, id=cursor.lastrowid)

    def update(self, condition: str, *values: object, **changes: object) -> None:
        """Set flags and numbers that nothing is derived from."""
        columns = ", ".join(f"{column} = ?" for column in changes)
        query = f"UPDATE entries SET {columns} WHERE {condition}"
        self.database.execute(query, (*changes.values(), *values))

    def delete(self, entry: Entry) -> None:
        self.database.execute("DELETE FROM entries WHERE id = ?", (entry.id,))
        self.database.execute("DELETE FROM rows WHERE entry = ?", (entry.id,))

    def clear(self) -> None:
        for table in ("entries", "rows", "row_names", "history", "facts"):
            self.database.execute(f"DELETE FROM {table}")

    def remember(self, entry: Entry, after: Review | None) -> None:
        query = "INSERT INTO history (entry, before, after) VALUES (?, ?, ?)"
        self.database.execute(query, (entry.id, _dump_review(entry.review), _dump_review(after)))

    def earlier_reviews(self, entry: Entry) -> list[Review]:
        """The reviews that the entry has had, newest first."""
        query = "SELECT before FROM history WHERE entry = ? ORDER BY id DESC"
        rows = self.database.execute(query, (entry.id,))
        return [review for (before,) in rows if (review := _load_review(before))]

    def review_before(self, entry: Entry) -> Review | None:
        """The review that its present review replaced."""
        query = "SELECT before, max(id) FROM history WHERE entry = ?"
        return _load_review(self.database.execute(query, (entry.id,)).fetchone()[0])

    def first(self, condition: str, *values: object) -> Entry | None:
        row = self.database.execute(f"{_SELECT} WHERE {condition} LIMIT 1", values).fetchone()
        return _entry(row) if row else None


# Fills a new state from the table `older`, which is of the given version.
Migration = Callable[[State, int], None]


def status(entry: Entry) -> str | None:
    """How the review page files it. None if the page does not show it."""
    if not entry.has_name or (entry.outdated and entry.place == Place.AWAY and not entry.review):
        return None
    if entry.review and entry.review.state != "kept":
        return entry.review.state
    return "open" if entry.has_caption else "failed" if entry.error else None


def _entry(row: tuple[Any, ...]) -> Entry:
    return Entry(*(read(value) for read, value in zip(_READERS, row, strict=True)))


def _same(value: Any) -> Any:
    return value


def utf8(text: str) -> bytes:
    return text.encode(errors="surrogatepass")


def _split(contents: bytes) -> tuple[bytes, ...]:
    # No format's content has a NUL: JSON and `printable` escape it.
    return tuple(contents.split(b"\0")) if contents else ()


def _dump_review(review: Review | None) -> str | None:
    return json.dumps([*vars(review).values()]) if review else None


def _load_review(text: str | None) -> Review | None:
    return Review(*json.loads(text)) if text else None


# File names, and so messages too, may hold bytes that SQLite's text cannot.
_PATHS = ("name", "sidecar")
_LISTS = ("deleted_keywords", "known", "keywords")
_TO_SQL: dict[str, Callable[[Any], Any]] = {
    **dict.fromkeys(_PATHS, os.fsencode),
    **dict.fromkeys(
        ("error", "owners_text", *_LISTS), lambda value: json.dumps(value) if value else None
    ),
    "review": _dump_review,
    "written": lambda marks: json.dumps(sorted(marks)),
    "contents": b"\0".join,
}
_FROM_SQL: dict[str, Callable[[Any], Any]] = {
    **dict.fromkeys(_PATHS, os.fsdecode),
    **dict.fromkeys(_LISTS, lambda text: tuple(json.loads(text)) if text else ()),
    **dict.fromkeys(("outdated", "listed", "pending"), bool),
    "error": lambda text: text and json.loads(text),
    "owners_text": lambda text: json.loads(text) if text else "",
    "written": lambda text: frozenset(json.loads(text or "[]")),
    "place": Place,
    "review": _load_review,
    "contents": _split,
}
_READERS = [_FROM_SQL.get(name, _same) for name in _FIELDS]


def has_state(folder: Path) -> bool:
    return (folder / _DATABASE).is_file()


@contextmanager
def scratch_state(copy_of: Path, migrate: Migration, if_damaged: str) -> Iterator[State]:
    """A copy that leaves no trace of the state in a folder, or an empty one if it has none."""
    with closing(sqlite3.connect("", check_same_thread=False)) as database:
        if has_state(copy_of):
            with _locked(copy_of, if_damaged) as original:
                original.backup(database)
        with _damage_explained(copy_of, if_damaged):
            yield State(database, migrate)


@contextmanager
def open_state(folder: Path, migrate: Migration, if_damaged: str) -> Iterator[State]:
    folder.mkdir(parents=True, exist_ok=True)
    with _locked(folder, if_damaged) as database:
        yield State(database, migrate)


@contextmanager
def _locked(folder: Path, if_damaged: str) -> Iterator[sqlite3.Connection]:
    """The system drops the lock when its holder dies, so it never goes stale."""
    try:
        lock = FileLock(folder / "lock", thread_local=False).acquire(timeout=_LOCK_TIMEOUT)
    except Timeout:
        raise StateInUseError(
            "another gatecap job is writing this output. Wait for it, or choose another output."
        ) from None
    except (OSError, NotImplementedError) as error:
        if getattr(error, "errno", None) not in (None, errno.ENOLCK, errno.EOPNOTSUPP):
            raise
        raise _unfit(folder, error) from error
    with (
        lock,
        closing(sqlite3.connect(folder / _DATABASE, check_same_thread=False)) as database,
        _damage_explained(folder, if_damaged),
    ):
        # In exclusive mode the log needs no shared memory, which network drives lack.
        database.execute("PRAGMA locking_mode = EXCLUSIVE")
        database.execute("PRAGMA journal_mode = WAL")
        database.execute("PRAGMA synchronous = FULL")
        yield database


@contextmanager
def _damage_explained(folder: Path, advice: str) -> Iterator[None]:
    try:
        yield
    except sqlite3.DatabaseError as error:
        name = getattr(error, "sqlite_errorname", "")
        # The job has its own lock, so no other job can be the cause of these.
        if name in ("SQLITE_BUSY", "SQLITE_IOERR_LOCK", "SQLITE_CANTOPEN", "SQLITE_READONLY"):
            raise _unfit(folder, error) from error
        if name not in ("SQLITE_CORRUPT", "SQLITE_NOTADB"):
            raise
        raise SetupError(
            f"the job's state in {folder} is damaged ({error}). "
            f"Restore that folder from a backup. Or move it away and {advice}."
        ) from error


def _unfit(folder: Path, error: Exception) -> SetupError:
    return SetupError(
        f"cannot lock or write the job's state in {folder} ({error}). Check its permissions. If it "
        "is on a share, mount that with nobrl (CIFS) or local_lock=all (NFS), or give an --output "
        "on a local disk, or run gatecap on the machine that has the files."
    )
