"""The local Triton joins requests as NVIDIA's backend does, and never for a CPU's graphs."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace

import numpy as np
import onnx
import pytest

from gatecap.bundle.folder import Bundle, graph_file
from gatecap.bundle.manifest import Graph
from gatecap.encoder.quantise import probe_pictures
from gatecap.onnx_backend import OnnxBackend
from gatecap.repository import write_repository
from gatecap_serving.triton.backend import TritonBackend
from gatecap_serving.triton.launcher import LocalTriton

CONFIG = """
backend: "onnxruntime"
max_batch_size: 6
input { name: "x" data_type: TYPE_FP32 dims: -1 }
output { name: "share" data_type: TYPE_FP32 dims: -1 }
dynamic_batching { max_queue_delay_microseconds: 100000000 }
"""
HEADER = '<ir_version: 10, opset_import: ["" : 20]>'
SHARE_OF_BATCH = f"""{HEADER}
graph (float[N,M] x) => (float[N,M] share) {{ total = ReduceMax(x) share = Div(x, total) }}"""


@pytest.mark.usefixtures("triton_installed")
def test_requests_run_as_one_batch_and_each_gets_its_own_rows(toy_bundle, tmp_path):
    (tmp_path / "shares/1").mkdir(parents=True)
    (tmp_path / "shares/config.pbtxt").write_text(CONFIG)
    onnx.save(onnx.parser.parse_model(SHARE_OF_BATCH), tmp_path / "shares/1/model.onnx")
    # The second is past gRPC's default limit of 4 MiB, each way.
    requests = np.split(np.arange(1, 7, dtype=np.float32)[:, None].repeat(400_000, 1), [1, 4])
    with (
        LocalTriton(tmp_path) as server,
        closing(TritonBackend(server.address, Bundle.open(toy_bundle).manifest)) as backend,
        ThreadPoolExecutor(3) as threads,
    ):
        replies = list(threads.map(lambda x: backend._infer("shares", x=x)["share"], requests))
    for request, reply in zip(requests, replies, strict=True):
        np.testing.assert_allclose(reply, request / 6, rtol=1e-6)


def test_on_a_cpu_no_photo_depends_on_those_that_come_with_it(toy_bundle, triton):
    bundle, pixels = Bundle.open(toy_bundle), np.stack(list(probe_pictures(32, 24)))
    pixels[::2] //= 4  # so that one int8 scale for a batch would show
    alone = OnnxBackend(bundle)
    assert alone.precision == "int8"
    with (
        closing(TritonBackend(triton.address, bundle.manifest)) as backend,
        ThreadPoolExecutor(12) as threads,
    ):
        backend.confirm()
        pairs = list(threads.map(backend.perceive, np.split(pixels, 12)))
    served = [seen.condition for pair in pairs for seen in pair]
    np.testing.assert_equal(served, [seen.condition for seen in alone.perceive(pixels)])


@pytest.mark.usefixtures("triton_installed")
def test_further_graphs_may_add_outputs_and_replace_one_that_others_took(long_bundle, tmp_path):
    added = {
        "doubter": "(float[N,7] scores) => (float[N,7] minus) { minus = Neg(scores) }",
        "names": "(float[N,7] minus) => (float[N,14] scores) "
        "{ scores = Concat<axis=1>(minus, minus) }",
        "again": "(float[N,14] scores) => (float[N,14] wide) { wide = Abs(scores) }",
        "last": "(float[N,7] minus) => (float[N,7] scores) { scores = Exp(minus) }",
    }
    folder, manifest = (
        shutil.copytree(long_bundle, tmp_path / "a"),
        Bundle.open(long_bundle).manifest,
    )
    for name, text in added.items():
        (folder / name / "1").mkdir(parents=True)
        onnx.save(onnx.parser.parse_model(f"{HEADER} graph {text}"), folder / graph_file(name))
    graphs = (*manifest.graphs[:-1], *map(Graph, added), manifest.graphs[-1])
    manifest = replace(manifest, graphs=graphs, extra_outputs=(*manifest.extra_outputs, "wide"))
    bundle = write_repository(Bundle.seal(folder, manifest), tmp_path / "b")
    pixels = np.stack(list(probe_pictures(32, 2)))
    with (
        LocalTriton(bundle.folder) as server,
        closing(TritonBackend(server.address, bundle.manifest)) as backend,
    ):
        backend.confirm()
        served = backend.perceive(pixels)
    assert served[0].extras["best_region"].dtype == np.int64
    np.testing.assert_equal(served, OnnxBackend(bundle).perceive(pixels))
    first = OnnxBackend(Bundle.open(long_bundle)).perceive(pixels)[0].scores
    np.testing.assert_allclose(served[0].scores, np.exp(-first), rtol=1e-6)
    np.testing.assert_equal(served[0].extras["wide"], np.tile(first, 2))
