"""Photos wait for company before a stage, since a call costs little more for many than for one."""

import asyncio
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Generic, TypeVar

_Job = TypeVar("_Job")
_Result = TypeVar("_Result")

_GATHER_TIMEOUT = 0.5


class Gathering(Generic[_Job, _Result]):
    """They wait only while more photos are behind them than with them, so a lone one never does."""

    def __init__(self) -> None:
        # In order of arrival. The stage takes them out, and settles each one's future.
        self.waiting: dict[asyncio.Future[_Result], _Job] = {}
        self._since = 0.0
        self._coming = 0
        self._wanted = 1
        self._changed = asyncio.Event()

    @contextmanager
    def expecting(self) -> Iterator[None]:
        """Announce a photo that is at an earlier stage."""
        self._coming += 1
        try:
            yield
        finally:
            self._coming -= 1
            self._wake()

    async def join(self, job: _Job) -> _Result:
        result: asyncio.Future[_Result] = asyncio.get_running_loop().create_future()
        if not self.waiting:
            self._since = time.monotonic()
            self._changed.set()
        self.waiting[result] = job
        self._wake()
        try:
            return await result
        finally:
            self.waiting.pop(result, None)
            del result  # or an error and this frame would keep each other, and the image, alive

    def is_due(self, enough: int) -> bool:
        count = len(self.waiting)
        return count > 0 and (count >= min(self._coming, enough) or self._time_left() <= 0)

    async def until_due(self, enough: int) -> None:
        self._wanted = enough
        while not self.is_due(enough):
            self._changed.clear()
            with suppress(TimeoutError):
                async with asyncio.timeout(self._time_left() if self.waiting else None):
                    await self._changed.wait()

    def _wake(self) -> None:
        if self.is_due(self._wanted):
            self._changed.set()

    def _time_left(self) -> float:
        return self._since + _GATHER_TIMEOUT - time.monotonic()
