"""A sum that threads, and a gateway's processes, add to."""

import threading
from collections.abc import MutableSequence


class SharedCounter:
    """`cells` has one for each process. Each writes only its own, so a killed one holds no lock."""

    def __init__(self, cells: MutableSequence[int] | None = None, process: int = 0) -> None:
        self._cells, self._process = cells or [0], process
        self._threads = threading.Lock()

    def add(self, amount: int) -> None:
        with self._threads:
            self._cells[self._process] += amount

    @property
    def own(self) -> int:
        return self._cells[self._process]

    @property
    def total(self) -> int:
        return sum(self._cells)
