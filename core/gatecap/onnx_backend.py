"""The in-process backend."""

from typing import Any

from numpy.typing import NDArray

from gatecap.arrays import Floats, Ints, Pixels
from gatecap.backend import Perception, Step
from gatecap.bundle.folder import CONDITION, DECODER, DETECTOR, Bundle, graph_file
from gatecap.encoder.cache import Precision, prepare_encoder
from gatecap.runtime.cpu_pool import SharedCores
from gatecap.runtime.devices import Device
from gatecap.runtime.sessions import Session


class OnnxBackend:
    def __init__(
        self,
        bundle: Bundle,
        precision: Precision = "auto",
        threads: int = 0,
        device: Device = "cpu",
    ) -> None:
        # These graphs are too small to gain from more threads.
        detector, condition, self._decoder = (
            Session(bundle.verified(graph_file(name)), threads=1, device=device)
            for name in (DETECTOR, CONDITION, DECODER)
        )
        if device != "cpu" and precision == "auto":
            precision = "fp32"  # dynamic int8 has kernels only for CPUs
        encoder = prepare_encoder(bundle, precision)
        self.precision = encoder.precision
        on_cpu = device == "cpu"
        self._perception: tuple[Session | SharedCores, ...] = (
            SharedCores(encoder.path, threads)
            if on_cpu
            else Session(encoder.path, threads, device),
            detector,
            condition,
        )

    def perceive(self, pixels: Pixels) -> Perception:
        tensors: dict[str, NDArray[Any]] = {"pixels": pixels[None]}
        for graph in self._perception:
            tensors |= graph.run(tensors)
        return Perception.from_outputs(tensors)

    def step(self, token: Ints, state: Floats, condition: Floats) -> Step:
        return Step(**self._decoder.run({"token": token, "state": state, "condition": condition}))
