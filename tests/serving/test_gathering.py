"""Photos wait for company only while more are behind them than with them."""

import asyncio
import threading
from contextlib import ExitStack

import pytest

from gatecap import Limits, Options
from gatecap.bundle.folder import Bundle
from gatecap_serving.inference import gathering
from gatecap_serving.inference.backends import EmbeddedBackend
from gatecap_serving.inference.engine import Engine
from support.gateway import photo, wait_until


@pytest.mark.parametrize(
    ("waiting", "coming", "timeout", "due"),
    [
        (0, 0, 600, False),
        (1, 0, 600, True),
        (1, 1, 600, True),
        (2, 3, 600, False),
        (2, 3, 0, True),
        (4, 99, 600, True),
    ],
)
def test_when_a_call_is_due(waiting, coming, timeout, due, monkeypatch):
    monkeypatch.setattr(gathering, "_GATHER_TIMEOUT", timeout)

    async def main():
        photos = gathering.Gathering()
        stage = asyncio.create_task(photos.until_due(4))
        with ExitStack() as behind:
            for _ in range(coming):
                behind.enter_context(photos.expecting())
            joined = [asyncio.create_task(photos.join(job)) for job in range(waiting)]
            for _ in range(10):
                await asyncio.sleep(0)
            assert stage.done() == due
        if joined:  # those behind have failed or left
            await asyncio.wait_for(stage, 60)
            joined[0].cancel()
            await asyncio.wait(joined[:1])
            assert list(photos.waiting.values()) == list(range(1, waiting))

    asyncio.run(main())


def test_photos_that_trickle_in_while_more_are_decoded_share_an_encoder_call(
    toy_bundle, monkeypatch
):
    monkeypatch.setattr(gathering, "_GATHER_TIMEOUT", 0)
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
        queue, calls = engine._encoder_queue._gathering, []

        async def send(count, until):
            calls.extend(
                asyncio.create_task(engine.caption(photo(), Options())) for _ in range(count)
            )
            await asyncio.to_thread(wait_until, until, "the photos", 60)

        await send(4, lambda: sum(batches) == 4 and not engine._encoder_queue._calls)
        batches.clear()
        monkeypatch.setattr(gathering, "_GATHER_TIMEOUT", 600)
        await send(1, lambda: len(queue.waiting) == 1)
        await send(1, lambda: len(queue.waiting) == 2)
        may_decode.set()
        await asyncio.gather(*calls)
        await engine.close()

    asyncio.run(main())
    assert batches == [2]
