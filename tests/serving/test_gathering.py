"""Photos wait for company only while more are behind them than with them."""

import asyncio
from contextlib import ExitStack

import pytest

from gatecap_serving.inference import gathering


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
