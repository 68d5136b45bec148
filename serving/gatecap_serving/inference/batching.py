"""Waiting requests share their decoder steps: one call for each word of the whole batch."""

import asyncio
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

from gatecap import Caption
from gatecap.pipeline import Draft, Pipeline
from gatecap_serving.inference.backends import ServedBackend
from gatecap_serving.inference.workers import Workers
from gatecap_serving.ops import metrics

# Beams in one step. Well under the decoder's `max_batch_size` in Triton.
MAX_ROWS = 256
# A step costs little more for 16 photos than for one, so a busy gateway gathers them first.
_ENOUGH_PHOTOS = 16
_GATHER_TIMEOUT = 0.5


class _Job(NamedTuple):
    draft: Draft
    finished: asyncio.Future[Caption]
    perceived: float

    @property
    def rows(self) -> int:
        return 0 if self.draft.caption else self.draft.search.plan.widest_beam


class Batcher:
    """Photos join and leave the batch between any two words."""

    def __init__(self, pipeline: Pipeline, backend: ServedBackend) -> None:
        self._pipeline = pipeline
        self._backend = backend
        self._worker = Workers("decoder_step", 1)
        self._waiting: deque[_Job] = deque()
        self._coming = 0
        self._all_confirmed = self._decoder_confirmed = time.monotonic()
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

    async def complete(self, draft: Draft) -> Caption:
        job = _Job(draft, asyncio.get_running_loop().create_future(), time.monotonic())
        self._waiting.append(job)
        self._changed.set()
        return await job.finished

    async def close(self, timeout: float) -> None:
        self._loop.cancel()
        await self._worker.close(timeout)

    async def _run(self) -> None:
        batch: list[_Job] = []
        while True:
            if not batch:
                await self._gather()
            rows = sum(job.rows for job in batch)
            while self._waiting and rows + self._waiting[0].rows <= MAX_ROWS:
                batch.append(self._waiting.popleft())
                rows += batch[-1].rows
            batch = await self._step(_still_wanted(batch))

    async def _gather(self) -> None:
        """Wait for a photo, then for company, but only while more are behind it than with it."""
        while not self._waiting:
            await self._next_change()
        with suppress(TimeoutError):
            async with asyncio.timeout(_GATHER_TIMEOUT):
                while len(self._waiting) < min(self._coming, _ENOUGH_PHOTOS):
                    await self._next_change()

    async def _next_change(self) -> None:
        self._changed.clear()
        await self._changed.wait()

    async def _step(self, batch: list[_Job]) -> list[_Job]:
        """Write one word for each job, and return those that need more, or a check."""
        if not batch:
            return []
        try:
            confirmed = await self._worker.run(self._advance, batch)
        except Exception as error:
            for job in _still_wanted(batch):
                job.finished.set_exception(error)
            return []
        for job in _still_wanted(batch):
            if confirmed and job.draft.caption:
                job.finished.set_result(job.draft.caption)
        return _still_wanted(batch)

    def _advance(self, batch: list[_Job]) -> bool:
        """Whether the finished captions may go.

        Had Triton changed bundles meanwhile, they would be nonsense. Asking it takes a call for
        each graph, so while others are being written they wait a moment and share one check.
        """
        if unfinished := [job.draft for job in batch if not job.draft.caption]:
            metrics.STEP_PHOTOS.observe(len(unfinished))
            self._pipeline.advance(unfinished, self._backend)
        finished, now = [job for job in batch if job.draft.caption], time.monotonic()
        due = now - self._decoder_confirmed >= self._backend.confirm_interval
        if not finished or (len(finished) < len(batch) and not due):
            return False
        # The graphs before the decoder matter only up to the time that a photo passed them.
        decoder_only = all(job.perceived < self._all_confirmed for job in finished)
        self._backend.confirm(decoder_only)
        self._decoder_confirmed = time.monotonic()
        if not decoder_only:
            self._all_confirmed = now
        return True


def _still_wanted(jobs: list[_Job]) -> list[_Job]:
    return [job for job in jobs if not job.finished.done()]
