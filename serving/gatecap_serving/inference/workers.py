"""Blocking work, run from the event loop."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar, TypeVarTuple

_Arguments = TypeVarTuple("_Arguments")
_T = TypeVar("_T")


class Workers:
    """The threads of one stage.

    A caller that is cancelled while it waits leaves nothing behind. Once its call has begun, the
    call runs to its end and keeps its thread: a cancelled call can crash Triton.
    """

    def __init__(self, stage: str, count: int) -> None:
        self._threads = ThreadPoolExecutor(count, stage)
        self._free = asyncio.Semaphore(count)
        self._running: set[asyncio.Future[object]] = set()

    async def run(self, function: Callable[[*_Arguments], _T], *arguments: *_Arguments) -> _T:
        await self._free.acquire()
        call: asyncio.Future[Any] = asyncio.wrap_future(self._threads.submit(function, *arguments))
        self._running.add(call)
        call.add_done_callback(self._release)
        try:
            # Unlike `await call`, this does not pass a cancellation on.
            await asyncio.wait([call])
            result: _T = call.result()
            return result
        finally:
            del call  # or an error and this frame would keep each other, and the image, alive

    async def close(self, timeout: float) -> None:
        if self._running:
            await asyncio.wait(self._running, timeout=timeout)
        self._threads.shutdown(wait=False)

    def _release(self, call: "asyncio.Future[object]") -> None:
        self._running.discard(call)
        self._free.release()
        call.exception()  # an abandoned call's error is of no interest
