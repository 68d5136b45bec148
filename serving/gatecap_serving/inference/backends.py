"""Where the graphs run: in this process, in a Triton of our own, or in someone else's."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Protocol

from gatecap.backend import Backend
from gatecap.bundle.folder import Bundle
from gatecap.encoder.cache import Precision
from gatecap.onnx_backend import OnnxBackend
from gatecap.runtime.cpu_pool import photos_at_once
from gatecap.runtime.devices import Device
from gatecap_serving.settings import Settings

if TYPE_CHECKING:
    from gatecap_serving.triton.backend import OwnTriton


class ServedBackend(Backend, Protocol):
    # How many calls of `perceive` to have under way, and the most photos in one. `confirm` may
    # lower the first and raise the second.
    calls_at_once: int
    max_photos: int
    # After how many seconds of silence it counts as down, if it can be down.
    probe_timeout: float | None
    # Seconds that a finished caption may wait for others, to share a call of `confirm`.
    confirm_interval: float

    def confirm(self, decoder_only: bool = False) -> None:
        """Raise NotReadyError unless the graphs that answer are still those of the bundle."""

    def close(self) -> None: ...


class EmbeddedBackend(OnnxBackend):
    probe_timeout: float | None = None
    confirm_interval = 0.0

    def __init__(
        self,
        bundle: Bundle,
        precision: Precision = "auto",
        threads: int = 0,
        device: Device = "cpu",
    ) -> None:
        super().__init__(bundle, precision, threads, device)
        # Even on one core or a GPU, a second call fills the gaps that the first leaves.
        self.calls_at_once = max(2, photos_at_once(threads)) if device == "cpu" else 2

    def confirm(self, decoder_only: bool = False) -> None:
        """Nothing can replace graphs in this process."""

    def close(self) -> None:
        """The sessions go with the object."""


BackendOpener = Callable[[Bundle, Settings], ServedBackend]


def open_backend(
    bundle: Bundle, settings: Settings, start_triton: "Callable[[Bundle], OwnTriton] | None" = None
) -> ServedBackend:
    """`start_triton` is for a process that does not run its Triton itself."""
    if settings.triton is None and not settings.start_triton:
        return EmbeddedBackend(bundle, settings.precision, settings.threads, settings.device)

    # Imported here, so that an embedded gateway starts without tritonclient and onnx.
    from gatecap_serving.triton.backend import OwnTritonBackend, TritonBackend
    from gatecap_serving.triton.supervised import SupervisedTriton

    if settings.triton is not None:
        return TritonBackend(settings.triton, bundle.manifest)
    if start_triton:
        return OwnTritonBackend(start_triton(bundle), bundle.manifest)
    server = SupervisedTriton(bundle, settings.precision, settings.threads)
    return OwnTritonBackend(server, bundle.manifest)
