"""What a job has done so far, in SQLite beside its output.

An entry is committed before it is written to the output. So after any crash the output holds
nothing that the state does not know, and whatever it lacks can be written again without the model.
"""

import json
import os
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from filelock import FileLock, Timeout

from gatecap import SetupError

STATE_VERSION = 1
_DATABASE = "state.sqlite"

_SCHEMA = f"""
BEGIN;
CREATE TABLE facts (key TEXT PRIMARY KEY, value TEXT NOT NULL);
-- An entry that is not live has been replaced, but the output may still hold its content.
CREATE TABLE entries (
    id INTEGER PRIMARY KEY, name BLOB NOT NULL, stamp TEXT NOT NULL, failed INTEGER NOT NULL,
    rank REAL NOT NULL, live INTEGER NOT NULL DEFAULT 1, written INTEGER NOT NULL DEFAULT 0,
    content BLOB NOT NULL
);
CREATE INDEX entries_by_name ON entries (name);
CREATE TABLE claims (sidecar BLOB PRIMARY KEY, name BLOB NOT NULL) WITHOUT ROWID;
PRAGMA user_version = {STATE_VERSION};
COMMIT;
"""
_ENTRIES = "SELECT name, stamp, content, failed, rank, live, written FROM entries"


class Entry(NamedTuple):
    name: str
    stamp: str
    content: bytes
    failed: bool = False
    rank: float = 0
    live: bool = True
    written: bool = False  # to its sidecar


class State:
    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database
        version = database.execute("PRAGMA user_version").fetchone()[0]
        if version > STATE_VERSION:
            raise SetupError(
                f"this job's state is of version {version}, and this gatecap reads up to version "
                f"{STATE_VERSION}. Upgrade gatecap, or choose another output."
            )
        if version == 0:
            database.executescript(_SCHEMA)

    def commit(self) -> None:
        self._database.commit()

    def fact(self, key: str) -> Any:
        row = self._database.execute("SELECT value FROM facts WHERE key = ?", (key,)).fetchone()
        return row and json.loads(row[0])

    def set_fact(self, key: str, value: object) -> None:
        self._database.execute("REPLACE INTO facts VALUES (?, ?)", (key, json.dumps(value)))

    def adopt(self, settings: Mapping[str, object], *, restart: bool, insist: bool) -> None:
        """Take on a run's settings. If they differ from the earlier ones, nothing is reused."""
        earlier, settings = self.fact("settings") or {}, json.loads(json.dumps(settings))
        changes = [
            f"{key} was {_shown(earlier.get(key))} and is now {_shown(settings.get(key))}"
            for key in earlier | settings
            if earlier.get(key) != settings.get(key)
        ]
        if changes and not (restart or insist) and self._exists("live AND NOT failed"):
            raise SetupError(
                f"this output holds captions made with other settings: {'; '.join(changes)}. "
                "Use the earlier settings to resume, or pass --restart to caption everything again."
            )
        if changes or restart:
            self._database.execute("UPDATE entries SET live = 0")
        self.set_fact("settings", settings)

    def history(self, name: str) -> list[Entry]:
        """A photo's entries, of which at most one is live."""
        return list(self._select("WHERE name = ? ORDER BY id", os.fsencode(name)))

    def current(self, name: str) -> Entry | None:
        return next((entry for entry in self.history(name) if entry.live), None)

    def entries(self) -> Iterator[Entry]:
        """In the order they were added, replaced ones included."""
        return self._select("ORDER BY id")

    def contents(self) -> Iterator[bytes]:
        """Of the live entries, by rank."""
        rows = self._database.execute("SELECT content FROM entries WHERE live ORDER BY rank, id")
        return (content for (content,) in rows)

    def add(self, entry: Entry) -> None:
        self.retire(entry.name)
        self._database.execute(
            "INSERT INTO entries (name, stamp, content, failed, rank) VALUES (?, ?, ?, ?, ?)",
            (os.fsencode(entry.name), entry.stamp, entry.content, entry.failed, entry.rank),
        )

    def restamp(self, name: str, stamp: str) -> None:
        self._database.execute(
            "UPDATE entries SET stamp = ? WHERE name = ? AND live", (stamp, os.fsencode(name))
        )

    def retire(self, name: str) -> None:
        self._database.execute("UPDATE entries SET live = 0 WHERE name = ?", (os.fsencode(name),))

    def has_retired(self) -> bool:
        return self._exists("NOT live")

    def forget_retired(self) -> None:
        self._database.execute("DELETE FROM entries WHERE NOT live")

    def mark_written(self, name: str) -> None:
        key = (os.fsencode(name),)
        self._database.execute("DELETE FROM entries WHERE name = ? AND NOT live", key)
        self._database.execute("UPDATE entries SET written = 1 WHERE name = ?", key)

    def claimant(self, sidecar: str) -> str | None:
        row = self._database.execute(
            "SELECT name FROM claims WHERE sidecar = ?", (os.fsencode(sidecar),)
        ).fetchone()
        return os.fsdecode(row[0]) if row else None

    def claim(self, sidecar: str, name: str) -> None:
        self._database.execute(
            "REPLACE INTO claims VALUES (?, ?)", (os.fsencode(sidecar), os.fsencode(name))
        )

    def inherit(self, name: str, heir: str) -> None:
        """Hand a photo's entries to another, as content that it may replace."""
        self._database.execute(
            "UPDATE entries SET name = ?, live = 0 WHERE name = ?",
            (os.fsencode(heir), os.fsencode(name)),
        )
        self._database.execute(
            "UPDATE entries SET written = 0 WHERE name = ?", (os.fsencode(heir),)
        )

    def _exists(self, condition: str) -> bool:
        query = f"SELECT 1 FROM entries WHERE {condition} LIMIT 1"
        return bool(self._database.execute(query).fetchall())

    def _select(self, clause: str, *values: object) -> Iterator[Entry]:
        rows = self._database.execute(f"{_ENTRIES} {clause}", values)
        return (Entry(os.fsdecode(name), *rest) for name, *rest in rows)


def has_state(folder: Path) -> bool:
    return (folder / _DATABASE).is_file()


@contextmanager
def scratch_state(copy_of: Path | None = None) -> Iterator[State]:
    """A state that leaves no trace: an empty one, or a copy of the one in a folder."""
    with closing(sqlite3.connect("")) as database:
        if copy_of is not None and has_state(copy_of):
            with _locked(copy_of) as original:
                original.backup(database)
        yield State(database)


@contextmanager
def open_state(folder: Path) -> Iterator[State]:
    folder.mkdir(parents=True, exist_ok=True)
    with _locked(folder) as database:
        yield State(database)


@contextmanager
def _locked(folder: Path) -> Iterator[sqlite3.Connection]:
    """The system drops the lock when its holder dies, so it never goes stale."""
    try:
        lock = FileLock(folder / "lock").acquire(blocking=False)
    except Timeout:
        raise SetupError(
            "another gatecap job is writing this output. Wait for it, or choose another output."
        ) from None
    with lock, closing(sqlite3.connect(folder / _DATABASE)) as database:
        try:
            # In exclusive mode the log needs no shared memory, which network drives lack.
            database.execute("PRAGMA locking_mode = EXCLUSIVE")
            database.execute("PRAGMA journal_mode = WAL")
            database.execute("PRAGMA synchronous = FULL")
            yield database
        except sqlite3.DatabaseError as error:
            if error.sqlite_errorname not in ("SQLITE_CORRUPT", "SQLITE_NOTADB"):
                raise
            raise SetupError(
                f"the job's state in {folder} is damaged ({error}). "
                "Delete that folder, and run again with --overwrite or another output."
            ) from error


def _shown(value: object) -> str:
    return "not set" if value in (None, "", []) else json.dumps(value)
