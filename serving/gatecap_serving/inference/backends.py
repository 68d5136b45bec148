"""Where the graphs run: in this process, in a Triton of our own, or in someone else's."""

from typing import Protocol

from gatecap.backend import Backend
from gatecap.bundle.folder import Bundle
from gatecap.onnx_backend import OnnxBackend
from gatecap.runtime.cpu_pool import photos_at_once
from gatecap_serving.settings import Settings


class ServedBackend(Backend, Protocol):
    # How many calls of `perceive` to have under way, and the most photos in one. `confirm` may
    # lower the first and raise the second.
    calls_at_once: int
    max_photos: int
    # After how many seconds of silence it counts as down, if it can be down.
    probe_timeout: float | None

    def confirm(self) -> None:
        """Raise NotReadyError unless the graphs that answer are still those of the bundle."""

    def close(self) -> None: ...


class EmbeddedBackend(OnnxBackend):
    probe_timeout: float | None = None
    calls_at_once = 2  # Even on one core or a GPU, a second fills the gaps that the first leaves.

    def confirm(self) -> None:
        """Nothing can replace graphs in this process."""

    def close(self) -> None:
        """The sessions go with the object."""


def open_backend(bundle: Bundle, settings: Settings) -> ServedBackend:
    if settings.triton is None and not settings.start_triton:
        backend = EmbeddedBackend(bundle, settings.precision, settings.threads, settings.device)
        if settings.device == "cpu":
            backend.calls_at_once = max(backend.calls_at_once, photos_at_once(settings.threads))
        return backend
    # Imported here, so that an embedded gateway starts without tritonclient and onnx.
    from gatecap_serving.triton.backend import TritonBackend
    from gatecap_serving.triton.supervised import SupervisedTriton

    if settings.triton is not None:
        return TritonBackend(settings.triton, bundle.manifest)
    return SupervisedTriton(bundle, settings.precision, settings.threads)
