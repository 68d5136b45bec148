"""What each of the gateway's processes holds, so that a limit is for all of them together."""

import mmap
import threading
from pathlib import Path
from typing import Literal, Self, get_args

Account = Literal["photos", "bytes", "grpc_uploads", "small_images", "large_images"]

_ACCOUNTS: tuple[Account, ...] = get_args(Account)
ROW_BYTES = 8 * len(_ACCOUNTS)


class Ledger:
    """A process writes only its own row. So there is no lock that a killed one could keep."""

    def __init__(self, memory: mmap.mmap | None = None, row: int = 0) -> None:
        self._cells = memoryview(memory or bytearray(ROW_BYTES)).cast("q")
        self._own = self._cells[row * len(_ACCOUNTS) :][: len(_ACCOUNTS)]
        self._threads = threading.Lock()

    @classmethod
    def shared(cls, path: Path, row: int) -> Self:
        """The file has `ROW_BYTES` for each process."""
        with path.open("r+b") as file:
            return cls(mmap.mmap(file.fileno(), 0), row)

    def add(self, account: Account, amount: int) -> None:
        with self._threads:
            self._own[_ACCOUNTS.index(account)] += amount

    def own(self, account: Account) -> int:
        return self._own[_ACCOUNTS.index(account)]

    def total(self, account: Account) -> int:
        return sum(self._cells[_ACCOUNTS.index(account) :: len(_ACCOUNTS)])

    def clear(self) -> None:
        """For a process that has died."""
        for account in _ACCOUNTS:
            self.add(account, -self.own(account))
