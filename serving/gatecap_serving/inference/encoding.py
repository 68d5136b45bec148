"""Waiting photos share a call of the encoder, where the backend takes batches."""

import asyncio
from collections.abc import Iterable
from itertools import islice

from gatecap import Caption
from gatecap.decoding.search import Constraints
from gatecap.images import Decoded
from gatecap.pipeline import Draft, Pipeline
from gatecap_serving.inference.backends import ServedBackend
from gatecap_serving.inference.gathering import Gathering
from gatecap_serving.inference.workers import Workers
from gatecap_serving.ops import metrics


class EncoderQueue:
    def __init__(self, pipeline: Pipeline, backend: ServedBackend, workers: Workers) -> None:
        self._pipeline = pipeline
        self._backend = backend
        self._workers = workers
        self._gathering: Gathering[tuple[Decoded, Constraints], Draft | Caption] = Gathering()
        self.expecting = self._gathering.expecting
        self._calls: set[asyncio.Task[None]] = set()
        self._loop = asyncio.create_task(self._run())

    async def begin(self, photo: Decoded, constraints: Constraints) -> Draft | Caption:
        return await self._gathering.join((photo, constraints))

    async def close(self, timeout: float) -> None:
        self._loop.cancel()
        await self._workers.close(timeout)

    async def _run(self) -> None:
        backend, waiting = self._backend, self._gathering.waiting
        while True:
            while len(self._calls) >= backend.calls_at_once:
                await asyncio.wait(self._calls, return_when=asyncio.FIRST_COMPLETED)
            await self._gathering.until_due(backend.max_photos)
            self._start({x: waiting.pop(x) for x in list(islice(waiting, backend.max_photos))})

    def _start(
        self, batch: dict[asyncio.Future[Draft | Caption], tuple[Decoded, Constraints]]
    ) -> None:
        async def call() -> None:
            photos, constraints = zip(*batch.values(), strict=True)
            try:
                begun = await self._workers.run(
                    self._pipeline.begin, photos, constraints, self._backend
                )
                for result, draft in zip(batch, begun, strict=True):
                    if not result.done():
                        result.set_result(draft)
            except Exception as error:
                _fail(batch, error)
            finally:
                batch.clear()  # or the error and its futures would keep each other alive

        metrics.ENCODER_PHOTOS.observe(len(batch))
        self._calls.add(task := asyncio.create_task(call()))
        task.add_done_callback(self._calls.discard)


def _fail(results: Iterable[asyncio.Future[Draft | Caption]], error: Exception) -> None:
    for result in results:
        if not result.done():
            result.set_exception(error)
