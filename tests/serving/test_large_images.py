import asyncio

from gatecap import Limits, Options
from gatecap.bundle.folder import Bundle
from gatecap.images.budget import BUDGET, large_share
from gatecap_serving.inference.backends import EmbeddedBackend
from gatecap_serving.inference.engine import Engine
from support.pictures import encoded, picture


def test_a_small_photo_passes_more_large_ones_than_there_are_threads(toy_bundle):
    bundle, limits = Bundle.open(toy_bundle), Limits(max_memory=8_000_000)
    small, large = encoded(picture()), encoded(picture(0, (300, 300)))

    async def serve():
        engine = Engine(bundle.manifest, EmbeddedBackend(bundle, "fp32"), limits)
        with BUDGET.hold(large_share(limits), limits):  # as a huge scan would
            waiting = [asyncio.create_task(engine.caption(large, Options())) for _ in range(24)]
            await asyncio.sleep(0)
            assert (await asyncio.wait_for(engine.caption(small, Options()), 60)).words
            assert not any(task.done() for task in waiting)
        assert all(caption.words for caption in await asyncio.gather(*waiting))
        await engine.close()

    asyncio.run(serve())
