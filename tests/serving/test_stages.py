"""Photos share calls, wait only while more are expected, and never outlast their bundle."""

import asyncio
import gc
import math
import random
import threading
import weakref

import pytest

from gatecap import Limits, Options
from gatecap.bundle.folder import Bundle
from gatecap_serving.failures import WrongBundleError
from gatecap_serving.inference import stages
from gatecap_serving.inference.backends import EmbeddedBackend
from gatecap_serving.inference.engine import Engine
from gatecap_serving.inference.stages import FixedCapacity, Next, Stage, Stages
from support.gateway import assert_same, photo, wait_until

LENGTHS = (1, 2, 3)


@pytest.mark.parametrize(
    ("waiting", "expected", "timeout", "due"),
    [
        (1, 0, 600, True),
        (1, 1, 600, True),
        (2, 3, 600, False),
        (2, 3, 0.01, True),
        (4, 99, 600, True),
    ],
)
def test_when_a_call_is_due(waiting, expected, timeout, due, monkeypatch):
    monkeypatch.setattr(stages, "_GATHER_TIMEOUT", timeout)
    release = threading.Event()

    async def main():
        held = Stage(lambda jobs: [release.wait(60)], FixedCapacity(1))
        batched = Stage(lambda jobs: [jobs] * len(jobs), FixedCapacity(1, 4), ["held"])
        line = Stages(held=held, batched=batched)
        behind = [asyncio.create_task(line.run("held", None)) for _ in range(expected)]
        jobs = [asyncio.create_task(line.run("batched", job)) for job in range(waiting)]
        done, _ = await asyncio.wait(jobs, timeout=60 if due else 0.1)
        assert len(done) == waiting * due
        if not due:  # One leaves, and so do those that the other waits for.
            for task in (jobs.pop(0), *behind):
                task.cancel()
            assert await asyncio.wait_for(jobs[0], 60) == [1]
        release.set()
        await line.close()

    asyncio.run(main())


def test_each_job_gets_its_own_result_or_error_whoever_leaves(monkeypatch):
    chance = random.Random(0)

    def first(jobs):
        return [Next("second", 1 / (x % 10) and x) for x in jobs]

    async def main():
        line = Stages(
            first=Stage(first, FixedCapacity(3)),
            second=Stage(lambda jobs: [-x for x in jobs], FixedCapacity(2, 8), ["first"]),
        )
        jobs = []
        for number in range(500):
            jobs.append(asyncio.create_task(line.run("first", number)))
            if chance.random() < 0.3:
                await asyncio.sleep(0)
                chance.choice(jobs[-5:]).cancel()
        assert not (await asyncio.wait(jobs, timeout=60))[1]
        for number, job in enumerate(jobs):
            if not job.cancelled():
                assert job.result() == -number if number % 10 else job.exception()
        await line.close()
        assert not any(thread.is_alive() for thread in line._threads)

    monkeypatch.setattr(stages, "_GATHER_TIMEOUT", 600)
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


def caption_together(folder, changes_at=math.inf):
    bundle = Bundle.open(folder)
    backend = Watched(bundle)
    backend.changes_at = changes_at

    async def main():
        engine = Engine(bundle.manifest, backend, Limits())
        decode = engine.stages._stages["decode"]
        decode.capacity = FixedCapacity(0, 64)
        options = (Options(max_words=x) for x in LENGTHS)
        calls = [asyncio.create_task(engine.caption(photo(), x)) for x in options]
        await asyncio.to_thread(wait_until, lambda: len(decode.waiting) == len(calls), "the photos")
        with engine.stages._lock:
            decode.capacity.calls_at_once = 1
            engine.stages._wake()
        results = await asyncio.gather(*calls, return_exceptions=True)
        await engine.close()
        return results

    return asyncio.run(main()), backend


def test_a_closed_engine_lets_go_of_its_model_at_once(toy_bundle):
    async def main():
        bundle = Bundle.open(toy_bundle)
        engine = Engine(bundle.manifest, EmbeddedBackend(bundle), Limits())
        await engine.caption(photo(), Options())
        await engine.close()
        return weakref.ref(engine._backend)

    gc.disable()
    try:
        assert asyncio.run(main())() is None
    finally:
        gc.enable()


def test_a_batch_shares_its_steps_and_one_check(toy_bundle, library):
    captions, backend = caption_together(toy_bundle)
    assert (backend.steps, backend.checks) == (max(LENGTHS), 1)
    for caption, length in zip(captions, LENGTHS, strict=True):
        assert_same(caption, library.caption(photo(), Options(max_words=length)))


@pytest.mark.parametrize("step", [1, max(LENGTHS)])
def test_no_caption_is_given_after_the_bundle_has_changed(toy_bundle, step):
    results, _ = caption_together(toy_bundle, changes_at=step)
    assert all(isinstance(result, WrongBundleError) for result in results)


def test_photos_that_trickle_in_while_more_are_decoded_share_an_encoder_call(
    toy_bundle, monkeypatch
):
    monkeypatch.setattr(stages, "_GATHER_TIMEOUT", 0)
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
        encoder, calls = engine.stages._stages["encode"], []

        async def send(count, until):
            calls.extend(
                asyncio.create_task(engine.caption(photo(), Options())) for _ in range(count)
            )
            await asyncio.to_thread(wait_until, until, "the photos", 60)

        await send(4, lambda: sum(batches) == 4 and not encoder.calls)
        batches.clear()
        monkeypatch.setattr(stages, "_GATHER_TIMEOUT", 600)
        await send(1, lambda: len(encoder.waiting) == 1)
        await send(1, lambda: len(encoder.waiting) == 2)
        may_decode.set()
        await asyncio.gather(*calls)
        await engine.close()

    asyncio.run(main())
    assert batches == [2]
