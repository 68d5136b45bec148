"""A finished caption waits until its bundle has been confirmed, and captions share that check."""

import asyncio
import math

import pytest

from gatecap import Options
from gatecap.bundle.folder import Bundle
from gatecap.images import read_pixels
from gatecap.pipeline import Pipeline
from gatecap_serving.failures import WrongBundleError
from gatecap_serving.inference.backends import EmbeddedBackend
from gatecap_serving.inference.batching import Batcher
from support.gateway import assert_same, photo

LENGTHS = (1, 2, 3)


class Watched(EmbeddedBackend):
    """Its bundle is replaced at the step `changes_at`."""

    steps, checks, changes_at = 0, (), math.inf

    def step(self, *tensors):
        self.steps += 1
        return super().step(*tensors)

    def confirm(self, decoder_only=False):
        self.checks += ("decoder" if decoder_only else "all",)
        if self.steps >= self.changes_at:
            raise WrongBundleError


def complete(folder, in_turn=False, **settings):
    bundle = Bundle.open(folder)
    pipeline, backend = Pipeline(bundle.manifest), Watched(bundle)
    vars(backend).update(settings)
    pixels = read_pixels(photo(), bundle.manifest.preprocessing)
    each = [pipeline.constrain(Options(max_words=length)) for length in LENGTHS]
    drafts = [pipeline.begin([pixels], x, backend)[0] for x in each]

    async def main():
        batcher = Batcher(pipeline, backend)
        try:
            if in_turn:
                return [await batcher.complete(draft) for draft in drafts]
            return await asyncio.gather(*map(batcher.complete, drafts), return_exceptions=True)
        finally:
            await batcher.close(60)

    return asyncio.run(main()), backend


@pytest.mark.parametrize(
    ("interval", "checks"), [(0, ("all", "decoder", "decoder")), (math.inf, ("all",))]
)
def test_captions_that_end_close_together_share_a_check(toy_bundle, library, interval, checks):
    captions, backend = complete(toy_bundle, confirm_interval=interval)
    assert backend.checks == checks
    for caption, length in zip(captions, LENGTHS, strict=True):
        assert_same(caption, library.caption(photo(), Options(max_words=length)))


def test_a_photo_that_comes_after_a_check_has_every_graph_checked_again(toy_bundle):
    assert complete(toy_bundle, in_turn=True)[1].checks == ("all",) * len(LENGTHS)


@pytest.mark.parametrize("interval", [0, math.inf])
def test_no_caption_is_given_after_the_bundle_has_changed(toy_bundle, interval):
    results, _ = complete(toy_bundle, confirm_interval=interval, changes_at=1)
    assert all(isinstance(result, WrongBundleError) for result in results)
