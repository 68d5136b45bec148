"""Waiting requests share their decoder steps: one call for each word of the whole batch."""

import asyncio
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

from gatecap.decoding.search import Search, advance
from gatecap_serving.inference.backends import ServedBackend
from gatecap_serving.inference.workers import Workers
from gatecap_serving.ops import metrics

# Beams in one step. Well under the decoder's `max_batch_size` in Triton.
MAX_ROWS = 256
# A step costs little more for 16 photos than for one, so a busy gateway gathers them first.
_WORTH_STARTING = 16
_LONGEST_GATHERING = 0.5


class _Job(NamedTuple):
    search: Search
    finished: asyncio.Future[None]


class Batcher:
    """Photos join and leave the batch between any two words."""

    def __init__(self, backend: ServedBackend) -> None:
        self._backend = backend
        self._worker = Workers("decoder_step", 1)
        self._waiting: deque[_Job] = deque()
        self._coming = 0
        self._changed = asyncio.Event()
        self._loop = asyncio.create_task(self._run())

    @contextmanager
    def expecting(self) -> Iterator[None]:
        """Announce a photo that is at the encoder."""
        self._coming += 1
        try:
            yield
        finally:
            self._coming -= 1
            self._changed.set()

    async def decode(self, search: Search) -> None:
        job = _Job(search, asyncio.get_running_loop().create_future())
        self._waiting.append(job)
        self._changed.set()
        await job.finished

    async def close(self, timeout: float) -> None:
        self._loop.cancel()
        await self._worker.close(timeout)

    async def _run(self) -> None:
        batch: list[_Job] = []
        while True:
            if not batch:
                await self._gather()
            rows = sum(job.search.plan.widest_beam for job in batch)
            while self._waiting and rows + self._waiting[0].search.plan.widest_beam <= MAX_ROWS:
                batch.append(self._waiting.popleft())
                rows += batch[-1].search.plan.widest_beam
            batch = await self._step(_still_wanted(batch))

    async def _gather(self) -> None:
        """Wait for a photo, then for company, but only while more are behind it than with it."""
        while not self._waiting:
            await self._next_change()
        with suppress(TimeoutError):
            async with asyncio.timeout(_LONGEST_GATHERING):
                while len(self._waiting) < min(self._coming, _WORTH_STARTING):
                    await self._next_change()

    async def _next_change(self) -> None:
        self._changed.clear()
        await self._changed.wait()

    async def _step(self, batch: list[_Job]) -> list[_Job]:
        """Write one word for each job, and return those that need more."""
        if not batch:
            return []
        metrics.STEP_PHOTOS.observe(len(batch))
        try:
            await self._worker.run(self._advance, [job.search for job in batch])
        except Exception as error:
            for job in _still_wanted(batch):
                job.finished.set_exception(error)
        for job in _still_wanted(batch):
            if job.search.done:
                job.finished.set_result(None)
        return _still_wanted(batch)

    def _advance(self, searches: list[Search]) -> None:
        advance(searches, self._backend)
        if any(search.done for search in searches):
            # Had Triton changed bundles meanwhile, the caption would be nonsense.
            self._backend.confirm()


def _still_wanted(jobs: list[_Job]) -> list[_Job]:
    return [job for job in jobs if not job.finished.done()]
