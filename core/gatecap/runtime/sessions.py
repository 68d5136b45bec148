"""Opening and running ONNX Runtime sessions."""

from pathlib import Path
from typing import Any

import onnxruntime
from numpy.typing import NDArray

from gatecap.arrays import Tensors
from gatecap.runtime.cores import onnx_threads
from gatecap.runtime.devices import Device, no_gpu, provider


class Session:
    """One graph on one device. `threads=0` uses every core that the process may."""

    def __init__(
        self, path: Path, threads: int = 0, device: Device = "cpu", *, fuse: bool = True
    ) -> None:
        name, settings = provider(device)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = onnx_threads(threads)
        options.log_severity_level = 3
        if not fuse:
            options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
        # Threads left spinning after a run would take cores from image decoding and other graphs.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        graph = path if device == "cpu" else _for_gpu(path)
        # ONNX Runtime falls back to the CPU in two ways: after an error, which can be turned off,
        # and when a provider does not load, which shows only in the session's list.
        try:
            self._session = onnxruntime.InferenceSession(
                graph, options, [(name, settings)], enable_fallback=False
            )
        except Exception as error:  # its errors have no base class of their own
            if device == "cpu":
                raise
            raise no_gpu(str(error)) from error
        if name not in self._session.get_providers():
            raise no_gpu("ONNX Runtime could not start CUDA")
        self._inputs = [tensor.name for tensor in self._session.get_inputs()]
        self._outputs = [tensor.name for tensor in self._session.get_outputs()]
        self.shapes = {tensor.name: tensor.shape for tensor in self._session.get_outputs()}

    def run(self, tensors: Tensors) -> dict[str, NDArray[Any]]:
        """Feed the graph whichever of `tensors` it names."""
        outputs = self._session.run(None, {name: tensors[name] for name in self._inputs})
        return dict(zip(self._outputs, outputs, strict=True))


def _for_gpu(path: Path) -> Path | bytes:
    import onnx  # A start on a CPU should not pay for it.

    from gatecap.runtime.gpu_graphs import rewrite_for_gpu

    model = onnx.load(path)
    return model.SerializeToString() if rewrite_for_gpu(model) else path
