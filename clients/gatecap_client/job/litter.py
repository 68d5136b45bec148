"""The drafts that a killed job leaves behind."""

import time
from contextlib import suppress
from pathlib import Path

from gatecap.files import DRAFT_PATTERN


class Litter:
    """A draft that outlasts a whole run unchanged is not one that another job is still writing."""

    def __init__(self) -> None:
        self._started = time.time()
        self._folders: set[Path] = set()
        self._drafts: list[Path] = []

    def look_in(self, folder: Path) -> None:
        if folder not in self._folders:
            self._folders.add(folder)
            with suppress(OSError, ValueError):
                self._drafts += folder.glob(DRAFT_PATTERN)

    def remove(self) -> None:
        for draft in self._drafts:
            with suppress(OSError):
                if draft.stat().st_mtime < self._started:
                    draft.unlink()
