"""The library's front door."""

import os
from collections.abc import Iterable
from itertools import islice
from typing import Self

from gatecap.backend import Backend
from gatecap.bundle import Bundle
from gatecap.decoding import decode
from gatecap.devices import Device
from gatecap.encoder_cache import Precision
from gatecap.images import ImageSource, Limits, read_pixels
from gatecap.manifest import Manifest
from gatecap.onnx_backend import OnnxBackend
from gatecap.options import Options
from gatecap.pipeline import Draft, Pipeline
from gatecap.records import Caption

_DECODED_TOGETHER = 32


class Captioner:
    """Captions photos. Make one with `load`; it is safe to share between threads."""

    def __init__(self, manifest: Manifest, backend: Backend, limits: Limits | None = None) -> None:
        self._pipeline = Pipeline(manifest)
        self._backend = backend
        self._limits = limits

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
            precision: On a CPU, "auto" runs the encoder in int8 if that agrees with fp32 there.
            threads: For the encoder. 0 uses every core.
            limits: The largest image to accept.
        """
        bundle = Bundle.open(model)
        return cls(bundle.manifest, OnnxBackend(bundle, precision, threads, device), limits)

    @property
    def model(self) -> str:
        """The model's id, as each caption carries it."""
        return self._pipeline.manifest.model_id

    def caption(self, image: ImageSource, options: Options | None = None) -> Caption:
        """Caption a path, encoded bytes, a PIL image or an array; or raise ImageError."""
        return self.caption_many([image], options)[0]

    def caption_many(
        self, images: Iterable[ImageSource], options: Options | None = None
    ) -> list[Caption]:
        """Caption images in order. Each gets exactly what `caption` would give it."""
        if isinstance(images, str | bytes):
            raise TypeError("caption_many takes a list of images; use caption for one")
        pipeline = self._pipeline
        plan, preprocessing = pipeline.plan(options), pipeline.manifest.preprocessing
        begun = (
            pipeline.begin(read_pixels(image, preprocessing, self._limits), plan, self._backend)
            for image in images
        )
        captions: list[Caption] = []
        while batch := list(islice(begun, _DECODED_TOGETHER)):
            decode([item.search for item in batch if isinstance(item, Draft)], self._backend)
            captions += [pipeline.finish(x) if isinstance(x, Draft) else x for x in batch]
        return captions
