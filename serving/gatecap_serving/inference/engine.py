"""One loaded bundle, captioning many requests at once."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from gatecap import Caption, Limits, Options
from gatecap.backend import Perception
from gatecap.bundle.manifest import Manifest
from gatecap.decoding.search import Constraints
from gatecap.images import Decoded, read_image, read_small_image
from gatecap.pipeline import Draft, Pipeline
from gatecap.runtime.cores import core_count
from gatecap_serving.failures import NotReadyError
from gatecap_serving.inference.backends import ServedBackend
from gatecap_serving.inference.stages import FixedCapacity, Next, Stage, Stages
from gatecap_serving.ops import metrics

_READERS = FixedCapacity(min(max(core_count(), 4), 16))
# Large images have threads of their own, so that no small one waits behind them.
_LARGE_READERS = FixedCapacity(4)
# Two calls, so that a batch of wide beams does not hold up the next. The widest beams of 64 photos
# fill the decoder's `max_batch_size` in Triton.
_DECODERS = FixedCapacity(2, 64)


class Engine:
    """Reads each photo alone, then encodes and decodes it with the others."""

    def __init__(self, manifest: Manifest, backend: ServedBackend, limits: Limits) -> None:
        self.manifest = manifest
        self._pipeline, self._backend, self._limits = Pipeline(manifest), backend, limits
        self._perception: Perception | None = None
        self._captioned = 0
        self.stages = Stages(
            read=Stage(self._read, _READERS),
            read_large=Stage(self._read_large, _LARGE_READERS),
            # A busy client sends its next photo once one has been decoded.
            encode=Stage(self._encode, backend, expects=("read", "decode")),
            decode=Stage(self._decode, _DECODERS, expects=("read", "encode")),
            probe=Stage(self._probe, FixedCapacity(1)),
        )

    @property
    def photos_at_once(self) -> int:
        """How many fill every call of the encoder."""
        return self._backend.calls_at_once * self._backend.max_photos

    async def caption(self, image: bytes, options: Options) -> Caption:
        caption: Caption = await self.stages.run("read", (image, options))
        return caption

    async def probe(self, with_encoder: bool) -> None:
        """Run a real inference, since Triton calls itself ready with a model that cannot run."""
        timeout, captioned = self._backend.probe_timeout, self._captioned
        try:
            async with asyncio.timeout(timeout):
                await self.stages.run("probe", with_encoder)
        except TimeoutError:
            if self._captioned == captioned:  # otherwise it is only busy
                raise NotReadyError(f"the model gave no answer for {timeout:g} s") from None

    async def close(self) -> None:
        """Finish the photos under way, then let go of the backend."""
        await self.stages.close()
        await asyncio.to_thread(self._backend.close)

    @metrics.timed("read_image")
    def _read(self, jobs: list[tuple[bytes, Options]]) -> list[Next]:
        ((image, options),) = jobs
        constraints = self._pipeline.constrain(options)
        if photo := read_small_image(image, self.manifest.preprocessing, self._limits):
            return [Next("encode", (photo, constraints))]
        return [Next("read_large", (image, constraints))]

    @metrics.timed("read_image")
    def _read_large(self, jobs: list[tuple[bytes, Constraints]]) -> list[Next]:
        ((image, constraints),) = jobs
        photo = read_image(image, self.manifest.preprocessing, self._limits)
        return [Next("encode", (photo, constraints))]

    @metrics.timed("encoder")
    def _encode(self, jobs: list[tuple[Decoded, Constraints]]) -> list[Next | Caption]:
        metrics.ENCODER_PHOTOS.observe(len(jobs))
        photos, constraints = zip(*jobs, strict=True)
        with self._blaming_a_wrong_bundle():
            begun = self._pipeline.begin(photos, constraints, self._backend)
        return [x if isinstance(x, Caption) else Next("decode", x) for x in begun]

    def _decode(self, drafts: list[Draft]) -> list[Caption | None]:
        with self._blaming_a_wrong_bundle():
            while unfinished := [draft for draft in drafts if not draft.caption]:
                metrics.STEP_PHOTOS.observe(len(unfinished))
                with metrics.timed("decoder_step"):
                    self._pipeline.advance(unfinished, self._backend)
        self._backend.confirm()  # Had Triton changed bundles meanwhile, they would be nonsense.
        self._captioned += len(drafts)
        return [draft.caption for draft in drafts]

    @metrics.timed("probe")
    def _probe(self, jobs: list[bool]) -> list[None]:
        (with_encoder,) = jobs
        with self._blaming_a_wrong_bundle():
            if with_encoder or self._perception is None:
                self._backend.confirm()  # spare the encoder if it is the wrong one
                size = self.manifest.preprocessing.size
                black = np.zeros((1, size, size, 3), np.uint8)
                self._perception = self._backend.perceive(black)[0]
            draft = self._pipeline.draft(self._perception, self._pipeline.constrain())
            self._pipeline.advance([draft], self._backend)
        self._backend.confirm()
        return [None]

    @contextmanager
    def _blaming_a_wrong_bundle(self) -> Iterator[None]:
        """Another bundle's graphs fail in any number of ways. Name that cause if it is the one."""
        try:
            yield
        except Exception:
            self._backend.confirm()
            raise
