"""Which of ONNX Runtime's execution providers a device means, and why it may be out of reach."""

import io
from contextlib import redirect_stdout
from functools import cache
from importlib.metadata import distributions
from typing import Literal

import onnxruntime

from gatecap.errors import SetupError

Device = Literal["cpu", "cuda"]

_CUDA = "CUDAExecutionProvider"
_PACKAGES = ("onnxruntime", "onnxruntime-gpu")
_KEEP_ONLY_GPU = (
    f'pip uninstall --yes {" ".join(_PACKAGES)} && pip install "onnxruntime-gpu[cuda,cudnn]"'
)


@cache
def provider(device: Device) -> tuple[str, dict[str, str]]:
    """The provider's name and options. Only opening a session shows whether it works."""
    installed = [name for name in _PACKAGES if any(distributions(name=name))]
    if len(installed) > 1:
        raise SetupError(
            "onnxruntime and onnxruntime-gpu are both installed, and they overwrite each other's "
            f"files. To keep the second, which also runs on a CPU: {_KEEP_ONLY_GPU}"
        )
    if not hasattr(onnxruntime, "InferenceSession"):
        raise SetupError(
            "ONNX Runtime's files are gone, as happens when only one of its two packages is "
            f"uninstalled. For a GPU, run: {_KEEP_ONLY_GPU}"
        )
    if device == "cpu":
        return "CPUExecutionProvider", {}
    if device != "cuda":
        raise SetupError(f'device must be "cpu" or "cuda", not {device!r}')
    if "onnxruntime" in installed:
        raise SetupError(f'the device "cuda" needs onnxruntime-gpu. Run: {_KEEP_ONLY_GPU}')
    # This finds CUDA in NVIDIA's wheels. It prints what it misses, and that is where results go.
    with redirect_stdout(io.StringIO()) as missing:
        onnxruntime.preload_dlls()
    if _CUDA not in onnxruntime.get_available_providers():
        raise no_gpu(missing.getvalue() or "ONNX Runtime finds no CUDA device")
    # TF32 is as coarse as FP16, which the condition graph's search does not bear.
    return _CUDA, {"use_tf32": "0"}


def no_gpu(cause: str) -> SetupError:
    return SetupError(
        f'cannot use the device "cuda": {cause.strip().splitlines()[0].rstrip(".")}. Check that '
        "nvidia-smi lists a GPU and that onnxruntime-gpu[cuda,cudnn] is installed, or choose the "
        'device "cpu".'
    )
