"""Photos share calls, wait only while more are expected, and never outlast their bundle."""

import asyncio
import math
import threading
from contextlib import ExitStack
from types import SimpleNamespace

import pytest

from gatecap import Limits, Options
from gatecap.bundle.folder import Bundle
from gatecap_serving.failures import WrongBundleError
from gatecap_serving.inference import batching
from gatecap_serving.inference.backends import EmbeddedBackend
from gatecap_serving.inference.engine import Engine
from support.gateway import assert_same, photo, wait_until

LENGTHS = (1, 2, 3)


@pytest.mark.parametrize(
    ("waiting", "expected", "timeout", "due"),
    [
        (0, 0, 600, False),
        (1, 0, 600, True),
        (1, 1, 600, True),
        (2, 3, 600, False),
        (2, 3, 0, True),
        (4, 99, 600, True),
    ],
)
def test_when_a_call_is_due(waiting, expected, timeout, due, monkeypatch):
    monkeypatch.setattr(batching, "_GATHER_TIMEOUT", timeout)

    async def main():
        capacity = SimpleNamespace(calls_at_once=1, max_photos=4)
        batcher = batching.Batcher("test", lambda jobs: [jobs] * len(jobs), capacity)
        with ExitStack() as behind:
            for _ in range(expected):
                behind.enter_context(batcher.expecting())
            jobs = [asyncio.create_task(batcher.submit(job)) for job in range(waiting)]
            for _ in range(10):
                await asyncio.sleep(0)
            assert len(batcher._waiting) == (0 if due else waiting)
            if jobs and not due:
                jobs[0].cancel()
                await asyncio.wait([jobs.pop(0)])
        for batch in await asyncio.wait_for(asyncio.gather(*jobs), 60):
            assert batch == list(range(not due, waiting))
        await batcher.close(60)

    asyncio.run(main())


class Watched(EmbeddedBackend):
    """Its bundle is replaced at the step `changes_at`."""

    steps, checks, changes_at = 0, 0, math.inf

    def step(self, *tensors):
        self.steps += 1
        return super().step(*tensors)

    def confirm(self):
        self.checks += 1
        if self.steps >= self.changes_at:
            raise WrongBundleError


def caption_together(folder, monkeypatch, changes_at=math.inf):
    monkeypatch.setattr(batching, "_GATHER_TIMEOUT", 600)
    bundle = Bundle.open(folder)
    backend = Watched(bundle)
    backend.changes_at = changes_at

    async def main():
        engine = Engine(bundle.manifest, backend, Limits())
        with ExitStack() as behind:
            for _ in LENGTHS:
                behind.enter_context(engine._decoder.expecting())
            calls = (engine.caption(photo(), Options(max_words=length)) for length in LENGTHS)
            results = await asyncio.gather(*calls, return_exceptions=True)
        await engine.close()
        return results

    return asyncio.run(main()), backend


def test_a_batch_shares_its_steps_and_one_check(toy_bundle, library, monkeypatch):
    captions, backend = caption_together(toy_bundle, monkeypatch)
    assert (backend.steps, backend.checks) == (max(LENGTHS), 1)
    for caption, length in zip(captions, LENGTHS, strict=True):
        assert_same(caption, library.caption(photo(), Options(max_words=length)))


@pytest.mark.parametrize("step", [1, max(LENGTHS)])
def test_no_caption_is_given_after_the_bundle_has_changed(toy_bundle, monkeypatch, step):
    results, _ = caption_together(toy_bundle, monkeypatch, changes_at=step)
    assert all(isinstance(result, WrongBundleError) for result in results)


def test_photos_that_trickle_in_while_more_are_decoded_share_an_encoder_call(
    toy_bundle, monkeypatch
):
    monkeypatch.setattr(batching, "_GATHER_TIMEOUT", 0)
    batches, may_decode = [], threading.Event()

    class Held(EmbeddedBackend):
        def perceive(self, pixels):
            batches.append(len(pixels))
            return super().perceive(pixels)

        def step(self, *tensors):
            may_decode.wait(60)
            return super().step(*tensors)

    async def main():
        bundle = Bundle.open(toy_bundle)
        backend = Held(bundle, "fp32")
        backend.max_photos = 32
        engine = Engine(bundle.manifest, backend, Limits())
        encoder, calls = engine._encoder, []

        async def send(count, until):
            calls.extend(
                asyncio.create_task(engine.caption(photo(), Options())) for _ in range(count)
            )
            await asyncio.to_thread(wait_until, until, "the photos", 60)

        await send(4, lambda: sum(batches) == 4 and not encoder._calls)
        batches.clear()
        monkeypatch.setattr(batching, "_GATHER_TIMEOUT", 600)
        await send(1, lambda: len(encoder._waiting) == 1)
        await send(1, lambda: len(encoder._waiting) == 2)
        may_decode.set()
        await asyncio.gather(*calls)
        await engine.close()

    asyncio.run(main())
    assert batches == [2]
