"""Waiting requests share their decoder steps: one call for each word of the whole batch."""

import asyncio
import time
from typing import NamedTuple

from gatecap import Caption
from gatecap.pipeline import Draft, Pipeline
from gatecap_serving.inference.backends import ServedBackend
from gatecap_serving.inference.gathering import Gathering
from gatecap_serving.inference.workers import Workers
from gatecap_serving.ops import metrics

# Beams in one step. Well under the decoder's `max_batch_size` in Triton.
MAX_ROWS = 256
_ENOUGH_PHOTOS = 32


class _Job(NamedTuple):
    draft: Draft
    finished: asyncio.Future[Caption]
    perceived: float

    @property
    def rows(self) -> int:
        return 0 if self.draft.caption else self.draft.search.constraints.widest_beam


class Batcher:
    """Photos join and leave the batch between any two words."""

    def __init__(self, pipeline: Pipeline, backend: ServedBackend) -> None:
        self._pipeline = pipeline
        self._backend = backend
        self._worker = Workers("decoder_step", 1)
        self._gathering: Gathering[tuple[Draft, float], Caption] = Gathering()
        self.expecting = self._gathering.expecting
        self._all_confirmed = self._decoder_confirmed = time.monotonic()
        self._loop = asyncio.create_task(self._run())

    async def complete(self, draft: Draft) -> Caption:
        return await self._gathering.join((draft, time.monotonic()))

    async def close(self, timeout: float) -> None:
        self._loop.cancel()
        await self._worker.close(timeout)

    async def _run(self) -> None:
        batch: list[_Job] = []
        while True:
            if not batch:
                await self._gathering.until_due(_ENOUGH_PHOTOS)
            # Were they to join one by one, the steps would never pause, and each would have few.
            if not batch or self._gathering.is_due(_ENOUGH_PHOTOS):
                self._fill(batch)
            batch = await self._step(_still_wanted(batch))

    def _fill(self, batch: list[_Job]) -> None:
        waiting, rows = self._gathering.waiting, sum(job.rows for job in batch)
        for finished, (draft, perceived) in list(waiting.items()):
            job = _Job(draft, finished, perceived)
            if (rows := rows + job.rows) > MAX_ROWS:
                break
            batch.append(job)
            del waiting[finished]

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
