"""Counting keys on disk, so that memory does not grow with the size of a collection."""

import os
import sqlite3


class DiskCounter:
    def __init__(self) -> None:
        # With no name, SQLite makes a temporary file once its small cache is full.
        self._database = sqlite3.connect("", check_same_thread=False)
        self._database.execute("CREATE TABLE tally (key BLOB PRIMARY KEY, count) WITHOUT ROWID")

    def add(self, key: str) -> int:
        """Count `key` once more, and give its new count."""
        rows = self._database.execute(
            "INSERT INTO tally VALUES (?, 1) "
            "ON CONFLICT (key) DO UPDATE SET count = count + 1 RETURNING count",
            (os.fsencode(key),),
        )
        return int(rows.fetchall()[0][0])

    def __getitem__(self, key: str) -> int:
        rows = self._database.execute("SELECT count FROM tally WHERE key = ?", (os.fsencode(key),))
        return next((int(count) for (count,) in rows), 0)

    def close(self) -> None:
        self._database.close()
