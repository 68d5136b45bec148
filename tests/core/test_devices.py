"""Asking for a GPU never gives a CPU, and the two ONNX Runtime packages are never mixed."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import distributions

import numpy as np
import onnx
import onnxruntime
import pytest
from typer.testing import CliRunner

from gatecap import Captioner, SetupError
from gatecap.bundle.folder import Bundle, graph_file
from gatecap.onnx_backend import OnnxBackend
from gatecap.runtime import devices, sessions
from gatecap.runtime.joining import Joiner
from gatecap_client.commands import caption
from support.commands import gatecap
from support.gateway import wait_until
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


@pytest.fixture
def asked(monkeypatch, tmp_path):
    """The CPU stands in for CUDA. Lists the device that each session asks for."""
    asked = []
    monkeypatch.setenv("GATECAP_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(sessions, "provider", lambda x: asked.append(x) or devices.provider("cpu"))
    return asked


def test_a_gpu_gets_every_graph_and_an_fp16_encoder_made_once(toy_bundle, asked, tmp_path):
    bundle = Bundle.open(toy_bundle)
    assert OnnxBackend(bundle, "fp32", device="cuda").precision == "fp32"
    assert OnnxBackend(bundle, device="cuda").precision == "fp16"
    asked.clear()
    assert OnnxBackend(bundle, device="cuda").precision == "fp16"
    assert asked == ["cuda"] * 4

    (path,) = tmp_path.rglob("fp16.onnx")
    whole = path.read_bytes()
    assert {x.data_type for x in onnx.load(path).graph.initializer} == {onnx.TensorProto.FLOAT16}
    path.write_bytes(whole[:100])
    assert OnnxBackend(bundle, device="cuda").precision == "fp16"
    assert path.read_bytes() == whole


def test_an_encoder_that_fp16_would_harm_runs_in_fp32(toy_bundle, asked, tmp_path, caplog):
    folder = shutil.copytree(toy_bundle, tmp_path / "loud")
    model = onnx.load(folder / graph_file("encoder"))
    weights = next(x for x in model.graph.initializer if x.name == "w")
    weights.raw_data = (onnx.numpy_helper.to_array(weights) * 1e6).tobytes()
    onnx.save(model, folder / graph_file("encoder"))
    bundle = Bundle.seal(folder, Bundle.open(folder).manifest)
    for _ in range(2):
        assert OnnxBackend(bundle, device="cuda").precision == "fp32"
    assert caplog.text.count("In FP16 the encoder strays") == 2


@pytest.mark.parametrize("way", ["library", "command"])
def test_photos_that_wait_for_a_gpu_share_its_batches(
    toy_bundle, asked, monkeypatch, tmp_path, way
):
    paths = [tmp_path / f"{seed:02}.png" for seed in range(48)]
    for seed, path in enumerate(paths):
        picture(seed).save(path)
    expected = [x.text for x in Captioner.load(toy_bundle, precision="fp32").caption_many(paths)]
    batches, run = [], OnnxBackend._run

    def busy_at_first(backend, pixels):
        if not batches:
            waiting = backend._joiner._waiting
            wait_until(lambda: len(waiting) == len(paths) - 1, "the other photos")
        batches.append(len(pixels))
        return run(backend, pixels)

    monkeypatch.setattr(OnnxBackend, "_run", busy_at_first)
    if way == "library":
        captions = Captioner.load(toy_bundle, device="cuda", precision="fp32").caption_many(paths)
        texts = [x.text for x in captions]
    else:
        flags = [f"--model={toy_bundle}", "--device=cuda", "--precision=fp32", "--format=jsonl"]
        lines = CliRunner().invoke(caption.app, [*map(str, paths), *flags]).stdout.splitlines()
        texts = [json.loads(line)["text"] for line in lines]
    assert texts == expected
    assert batches == [1, 32, 15]


def test_a_batch_that_fails_leaves_no_thread_waiting():
    joiner, runs = Joiner(), []

    def perceive(pixels):
        runs.append(len(pixels))
        if len(runs) == 1:
            wait_until(lambda: len(joiner._waiting) == 3, "the others")
        if len(runs) == 2:
            raise MemoryError
        return list(pixels)

    with ThreadPoolExecutor(4) as threads:
        calls = [threads.submit(joiner.run, perceive, np.array([x, -x])) for x in range(4)]
    assert runs == [2, 6, 4]
    served = {x: call.result() for x, call in enumerate(calls) if not call.exception()}
    assert len(served) == 3
    assert all(result == [x, -x] for x, result in served.items())
