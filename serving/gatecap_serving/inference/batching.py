"""Requests share the calls of a stage, since a call costs little more for many than for one."""

import asyncio
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import islice
from typing import Generic, Protocol, TypeVar

from gatecap_serving.inference.workers import Workers

_Job = TypeVar("_Job")
_Result = TypeVar("_Result")
_GATHER_TIMEOUT = 0.5


class Capacity(Protocol):
    """Read afresh for each call. `calls_at_once` may fall, but not rise."""

    calls_at_once: int
    max_photos: int  # in one call


class Batcher(Generic[_Job, _Result]):
    """Jobs wait only while more are expected than are waiting, so a lone one never does."""

    def __init__(
        self, stage: str, work: Callable[[list[_Job]], Sequence[_Result]], capacity: Capacity
    ) -> None:
        self.workers = Workers(stage, capacity.calls_at_once)
        self._work, self._capacity = work, capacity
        self._waiting: dict[asyncio.Future[_Result], _Job] = {}  # in order of arrival
        self._since = 0.0
        self._expected = 0
        self._changed = asyncio.Event()
        self._calls: set[asyncio.Task[None]] = set()
        self._loop = asyncio.create_task(self._run())

    @contextmanager
    def expecting(self) -> Iterator[None]:
        """Announce a job that is at an earlier stage."""
        self._expected += 1
        try:
            yield
        finally:
            self._expected -= 1
            self._wake()

    async def submit(self, job: _Job) -> _Result:
        result: asyncio.Future[_Result] = asyncio.get_running_loop().create_future()
        if not self._waiting:
            self._since = time.monotonic()
            self._changed.set()
        self._waiting[result] = job
        self._wake()
        try:
            return await result
        finally:
            self._waiting.pop(result, None)
            del result  # or an error and this frame would keep each other, and the image, alive

    async def close(self, timeout: float) -> None:
        self._loop.cancel()
        await self.workers.close(timeout)

    async def _run(self) -> None:
        while True:
            while len(self._calls) >= self._capacity.calls_at_once:
                await asyncio.wait(self._calls, return_when=asyncio.FIRST_COMPLETED)
            while not self._is_due():
                self._changed.clear()
                with suppress(TimeoutError):
                    async with asyncio.timeout(self._time_left() if self._waiting else None):
                        await self._changed.wait()
            most = self._capacity.max_photos
            batch = {x: self._waiting.pop(x) for x in list(islice(self._waiting, most))}
            self._calls.add(call := asyncio.create_task(self._call(batch)))
            call.add_done_callback(self._calls.discard)

    async def _call(self, batch: dict[asyncio.Future[_Result], _Job]) -> None:
        try:
            results = await self.workers.run(self._work, list(batch.values()))
            for future, result in zip(batch, results, strict=True):
                if not future.done():
                    future.set_result(result)
        except Exception as error:
            _fail(batch, error)
        finally:
            batch.clear()  # or the error and its futures would keep each other alive

    def _is_due(self) -> bool:
        count, enough = len(self._waiting), min(self._expected, self._capacity.max_photos)
        return count > 0 and (count >= enough or self._time_left() <= 0)

    def _wake(self) -> None:
        if self._is_due():
            self._changed.set()

    def _time_left(self) -> float:
        return self._since + _GATHER_TIMEOUT - time.monotonic()


def _fail(batch: dict[asyncio.Future[_Result], _Job], error: Exception) -> None:
    for future in batch:
        if not future.done():
            future.set_exception(error)
