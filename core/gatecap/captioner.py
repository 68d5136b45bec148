"""The library's front door."""

import os
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import chain, islice
from typing import Literal, Self, overload

from gatecap.backend import Backend
from gatecap.bundle.folder import Bundle
from gatecap.bundle.manifest import Manifest
from gatecap.encoder.cache import Precision
from gatecap.images import Decoded, ImageSource, Limits, read_image
from gatecap.onnx_backend import OnnxBackend
from gatecap.options import Options
from gatecap.pipeline import Pipeline
from gatecap.records import Caption
from gatecap.runtime.batches import failure_at, refuse_single
from gatecap.runtime.cpu_pool import photos_at_once
from gatecap.runtime.devices import Device
from gatecap.runtime.parallel import in_order

_DECODED_TOGETHER = 32


class Captioner:
    """Captions photos. Make one with `load`; it is safe to share between threads."""

    def __init__(self, manifest: Manifest, backend: Backend, limits: Limits | None = None) -> None:
        self._pipeline = Pipeline(manifest)
        self._backend = backend
        self._limits = limits
        self._photos_at_once = 1

    @classmethod
    def load(
        cls,
        model: str | os.PathLike[str] | None = None,
        *,
        device: Device = "cpu",
        precision: Precision = "auto",
        threads: int = 0,
        limits: Limits | None = None,
    ) -> Self:
        """Load a bundle's folder, or the default model.

        Args:
            device: "cuda" needs onnxruntime-gpu and a GPU, and raises SetupError without them.
            precision: "auto" runs the encoder in int8, or on a GPU FP16, if that agrees with fp32.
            threads: For the encoder. 0 uses every core, within a container's limit.
            limits: The largest image to accept.
        """
        bundle = Bundle.open(model)
        captioner = cls(bundle.manifest, OnnxBackend(bundle, precision, threads, device), limits)
        captioner._photos_at_once = photos_at_once(threads, device)
        return captioner

    @property
    def model(self) -> str:
        """The model's id, as each caption carries it."""
        return self._pipeline.manifest.model_id

    def caption(self, image: ImageSource, options: Options | None = None) -> Caption:
        """Caption a path, bytes, a binary file, a PIL image or an array; or raise ImageError."""
        pipeline = self._pipeline
        constraints = pipeline.constrain(options)
        begun = pipeline.begin([self._read(image)], constraints, self._backend)
        return pipeline.complete(begun, self._backend)[0]

    @overload
    def caption_many(
        self,
        images: Iterable[ImageSource],
        options: Options | None = None,
        return_exceptions: Literal[False] = False,
    ) -> list[Caption]: ...

    @overload
    def caption_many(
        self,
        images: Iterable[ImageSource],
        options: Options | None = None,
        return_exceptions: bool = False,
    ) -> list[Caption | Exception]: ...

    def caption_many(
        self,
        images: Iterable[ImageSource],
        options: Options | None = None,
        return_exceptions: bool = False,
    ) -> Sequence[Caption | Exception]:
        """Caption images in order, several at once. On a CPU each gets what `caption` gives.

        The first image to fail raises its error, with its `index`. With `return_exceptions`, each
        such error stands in its image's place instead.
        """
        refuse_single(images)
        pipeline, workers = self._pipeline, self._photos_at_once
        begin = partial(
            pipeline.begin, constraints=pipeline.constrain(options), backend=self._backend
        )
        failures: dict[int, Exception] = {}

        def photos() -> Iterator[list[Decoded]]:
            # Read on this thread: a caller's generator may close or reuse an image as it moves on.
            for index, image in enumerate(images):
                try:
                    yield [self._read(image)]
                except Exception as error:
                    failures[index] = failure_at(index, error, return_exceptions)

        begun = chain.from_iterable(
            in_order(begin, photos(), workers) if workers > 1 else map(begin, photos())
        )
        results: list[Caption | Exception] = []
        while batch := list(islice(begun, _DECODED_TOGETHER)):
            results += pipeline.complete(batch, self._backend)
        for index, failure in failures.items():
            results.insert(index, failure)
        return results

    def _read(self, image: ImageSource) -> Decoded:
        return read_image(image, self._pipeline.manifest.preprocessing, self._limits)
