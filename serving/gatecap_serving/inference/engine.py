"""One loaded bundle, captioning many requests at once."""

import asyncio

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
from gatecap_serving.inference.batching import Batcher
from gatecap_serving.inference.workers import Workers
from gatecap_serving.ops import metrics

_READERS = min(max(core_count(), 4), 16)
# Large images have threads of their own, so that no small one waits behind them.
_LARGE_READERS = 4
_CLOSING_TIMEOUT = 5.0


class _DecoderCapacity:
    calls_at_once = 2  # so that a batch of wide beams does not hold up the next
    max_photos = 64  # whose widest beams fill the decoder's `max_batch_size` in Triton


class Engine:
    """Each photo is read alone, then encoded and decoded with the others."""

    def __init__(self, manifest: Manifest, backend: ServedBackend, limits: Limits) -> None:
        self.manifest = manifest
        self._pipeline = Pipeline(manifest)
        self._backend = backend
        self._limits = limits
        self._readers = Workers("read_image", _READERS)
        self._large_readers = Workers("read_image", _LARGE_READERS)
        self._encoder = Batcher("encoder", self._encode, backend)
        self._decoder = Batcher("decoder", self._decode, _DecoderCapacity())
        self._prober = Workers("probe", 1)
        self._perception: Perception | None = None
        self._photos = 0
        self._captioned = 0
        self._idle = asyncio.Event()

    @property
    def photos_at_once(self) -> int:
        """How many fill every call of the encoder."""
        return self._backend.calls_at_once * self._backend.max_photos

    async def caption(self, image: bytes, options: Options) -> Caption:
        self._photos += 1
        try:
            with self._encoder.expecting(), self._decoder.expecting():
                constraints, photo = await self._readers.run(self._read_if_small, image, options)
            photo = photo or await self._large_readers.run(self._read, image)
            return await self._infer(photo, constraints)
        finally:
            self._photos -= 1
            self._idle.set()

    async def probe(self, with_encoder: bool) -> None:
        """Run a real inference, since Triton calls itself ready with a model that cannot run."""
        timeout, captioned = self._backend.probe_timeout, self._captioned
        try:
            async with asyncio.timeout(timeout):
                await self._prober.run(self._probe, with_encoder)
        except TimeoutError:
            if self._captioned == captioned:  # otherwise it is only busy
                raise NotReadyError(f"the model gave no answer for {timeout:g} s") from None

    async def close(self) -> None:
        """Finish the photos under way, then let go of the backend."""
        while self._photos:
            self._idle.clear()
            await self._idle.wait()
        readers = (self._readers, self._large_readers)
        stages = (*readers, self._encoder, self._decoder, self._prober)
        await asyncio.gather(*(stage.close(_CLOSING_TIMEOUT) for stage in stages))
        await asyncio.to_thread(self._backend.close)

    @metrics.timed("read_image")
    def _read_if_small(self, image: bytes, options: Options) -> tuple[Constraints, Decoded | None]:
        constraints = self._pipeline.constrain(options)
        return constraints, read_small_image(image, self.manifest.preprocessing, self._limits)

    @metrics.timed("read_image")
    def _read(self, image: bytes) -> Decoded:
        return read_image(image, self.manifest.preprocessing, self._limits)

    @metrics.timed("encoder")
    def _encode(self, jobs: list[tuple[Decoded, Constraints]]) -> list[Draft | Caption]:
        metrics.ENCODER_PHOTOS.observe(len(jobs))
        photos, constraints = zip(*jobs, strict=True)
        return self._pipeline.begin(photos, constraints, self._backend)

    def _decode(self, drafts: list[Draft]) -> list[Caption]:
        while unfinished := [draft for draft in drafts if not draft.caption]:
            metrics.STEP_PHOTOS.observe(len(unfinished))
            with metrics.timed("decoder_step"):
                self._pipeline.advance(unfinished, self._backend)
        self._backend.confirm()  # Had Triton changed bundles meanwhile, they would be nonsense.
        return [draft.caption for draft in drafts if draft.caption]

    async def _infer(self, photo: Decoded, constraints: Constraints) -> Caption:
        try:
            with self._decoder.expecting():
                begun = await self._encoder.submit((photo, constraints))
            if isinstance(begun, Caption):
                return begun
            # A busy client sends its next photo once it has this one's caption.
            with self._encoder.expecting():
                caption = await self._decoder.submit(begun)
            self._captioned += 1
            return caption
        except Exception:
            # Another bundle's graphs fail in any number of ways. Name that cause if it is the one.
            await self._encoder.workers.run(self._backend.confirm)
            raise

    @metrics.timed("probe")
    def _probe(self, with_encoder: bool) -> None:
        try:
            if with_encoder or self._perception is None:
                self._backend.confirm()  # spare the encoder if it is the wrong one
                size = self.manifest.preprocessing.size
                black = np.zeros((1, size, size, 3), np.uint8)
                self._perception = self._backend.perceive(black)[0]
            draft = self._pipeline.draft(self._perception, self._pipeline.constrain())
            self._pipeline.advance([draft], self._backend)
        finally:
            self._backend.confirm()
