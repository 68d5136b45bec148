"""Vectors by the hash of their input, so that no run computes one twice, even after a kill."""

import hashlib
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TypeVar

import numpy as np

from gatecap.arrays import Floats
from gatecap.files import cache_folder, writing_cache
from gatecap_trainer.progress import track

T = TypeVar("T")
_CACHE_VERSION = 1


def key_of(content: bytes) -> bytes:
    return hashlib.sha256(content).digest()


class VectorCache:
    """One SQLite file for each model. Several processes may share it."""

    def __init__(self, model_identity: str) -> None:
        name = key_of(f"{_CACHE_VERSION} {model_identity}".encode()).hex()[:16]
        self.path: Path = cache_folder("embeddings") / f"{name}.sqlite"
        with self._connect() as database, database:
            database.execute(
                "CREATE TABLE IF NOT EXISTS vectors (key BLOB PRIMARY KEY, vector BLOB)"
            )

    @contextmanager
    def _connect(self) -> Iterator[sqlite3.Connection]:
        with (
            writing_cache(self.path, sqlite3.DatabaseError),
            closing(sqlite3.connect(self.path, timeout=600)) as database,
        ):
            yield database

    def missing(self, keys: Sequence[bytes]) -> list[int]:
        """The positions in `keys` that have no vector yet."""
        with self._connect() as database:
            query = "SELECT 1 FROM vectors WHERE key = ?"
            return [
                at for at, key in enumerate(keys) if not database.execute(query, [key]).fetchone()
            ]

    def vectors(
        self,
        keys: Sequence[bytes],
        items: Sequence[T],
        compute: Callable[[list[T]], Floats],
        *,
        batch_size: int,
        description: str | None,
    ) -> Floats:
        """A row for each item. `compute` gets only those that are not stored."""
        missing = self.missing(keys)
        with self._connect() as database:
            for start in track(range(0, len(missing), batch_size), description):
                batch = missing[start : start + batch_size]
                computed = compute([items[at] for at in batch]).astype("<f4")
                rows = [(keys[at], row.tobytes()) for at, row in zip(batch, computed, strict=True)]
                with database:
                    database.executemany("INSERT OR IGNORE INTO vectors VALUES (?, ?)", rows)
            query = "SELECT vector FROM vectors WHERE key = ?"
            return np.stack(
                [np.frombuffer(database.execute(query, [key]).fetchone()[0], "<f4") for key in keys]
            )
