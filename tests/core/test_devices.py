"""Asking for a GPU never gives a CPU, and the two ONNX Runtime packages are never mixed."""

from importlib.metadata import distributions

import onnxruntime
import pytest

from gatecap import Captioner, SetupError, onnx_backend
from gatecap.bundle.folder import Bundle
from gatecap.runtime import devices, sessions
from support.commands import gatecap
from support.pictures import picture

pytestmark = pytest.mark.skipif(
    any(distributions(name="onnxruntime-gpu")), reason="these are for the CPU package"
)


@pytest.fixture
def folder(tmp_path):
    picture().save(tmp_path / "a.png")
    return tmp_path


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["caption", "a.png"], "needs onnxruntime-gpu. Run: pip uninstall"),
        (["caption", "a.png", "--ray", "local"], "--ray does not go with --device cuda"),
        (["serve", "--http-port=0", "--grpc-port=0"], "needs onnxruntime-gpu. Run: pip uninstall"),
        (["serve", "--start-triton"], "--device is for the embedded model"),
    ],
)
def test_commands_refuse_a_gpu_that_they_cannot_use(toy_bundle, folder, arguments, cause):
    done = gatecap(*arguments, "--model", toy_bundle, "--device=cuda", expect=2, cwd=folder)
    assert cause in done.stderr
    assert done.stdout == ""


def test_an_unknown_device_is_refused(toy_bundle):
    with pytest.raises(SetupError, match="not 'gpu'"):
        Captioner.load(toy_bundle, device="gpu")


def test_both_packages_together_are_refused_even_on_the_cpu(toy_bundle, folder):
    (folder / "onnxruntime_gpu-1.27.0.dist-info").mkdir()
    (folder / "onnxruntime_gpu-1.27.0.dist-info/METADATA").write_text("Name: onnxruntime-gpu\n")
    both = {"PYTHONPATH": str(folder)}
    done = gatecap("caption", folder / "a.png", "--model", toy_bundle, env=both, expect=2)
    assert "are both installed" in done.stderr
    assert "pip uninstall --yes onnxruntime onnxruntime-gpu" in done.stderr


def test_files_lost_to_half_an_uninstall_are_named(monkeypatch):
    monkeypatch.delattr(onnxruntime, "InferenceSession")
    with pytest.raises(SetupError, match="files are gone"):
        devices.provider.__wrapped__("cpu")


@pytest.mark.filterwarnings("ignore:Specified provider")
def test_onnx_runtimes_own_fallback_is_caught(toy_bundle, monkeypatch):
    monkeypatch.setattr(sessions, "provider", lambda _: ("CUDAExecutionProvider", {}))
    with pytest.raises(SetupError, match="could not start CUDA"):
        Captioner.load(toy_bundle, device="cuda")


def test_a_gpu_gets_every_graph_and_no_int8(toy_bundle, monkeypatch):
    asked = []
    monkeypatch.setattr(sessions, "provider", lambda x: asked.append(x) or devices.provider("cpu"))
    backend = onnx_backend.OnnxBackend(Bundle.open(toy_bundle), device="cuda")
    assert (asked, backend.precision) == (["cuda"] * 4, "fp32")
