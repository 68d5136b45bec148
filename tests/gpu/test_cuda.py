"""The default model on a real GPU: `make test-gpu`. Without one, each test fails."""

import json
import time
from pathlib import Path

import onnx
import onnxruntime
import pytest
from google.protobuf import text_format
from skimage import data
from tritonclient.grpc.model_config_pb2 import ModelConfig

from gatecap import Captioner
from gatecap.bundle.folder import Bundle
from gatecap.encoder.cache import prepare_encoder
from gatecap.images import read_pixels
from gatecap.onnx_backend import OnnxBackend
from gatecap.pipeline import Pipeline
from gatecap.runtime.devices import provider
from gatecap_client import Client
from support.commands import gatecap
from support.gateway import running_gateway
from support.gpu_export import half_bundle

SAMPLES = Path(data.__file__).parent
SUBJECTS = {"chelsea.png": "cat", "coffee.png": "cup", "motorcycle_left.png": "motorcycle"}
PHOTOS = [SAMPLES / name for name in (*SUBJECTS, "astronaut.png", "rocket.jpg", "camera.png")]


@pytest.fixture(scope="module")
def cuda():
    return Captioner.load(device="cuda")


@pytest.fixture(scope="module")
def exported(cuda, tmp_path_factory):
    folder = tmp_path_factory.mktemp("exported")
    gatecap("export", "default", "--target=gpu", "--output", folder)
    assert list(folder.glob("encoder/1/*fp16*"))
    return folder


@pytest.fixture(scope="module")
def expected():
    return Captioner.load(precision="fp32").caption_many(PHOTOS)


def assert_agree(captions, expected, tolerance):
    """Rounding may tip one caption to another word."""
    pairs = list(zip(captions, expected, strict=True))
    assert sum(got.text != wanted.text for got, wanted in pairs) <= 1
    for got, wanted in pairs:
        assert got.familiarity == pytest.approx(wanted.familiarity, abs=tolerance)
    for got, subject in zip(captions, SUBJECTS.values(), strict=False):
        assert subject in got.text.split()


def test_captions_are_those_of_the_cpu(expected):
    full = Captioner.load(device="cuda", precision="fp32")
    assert_agree(full.caption_many(PHOTOS), expected, 0.002)


def test_the_encoder_runs_in_fp16_alone_and_in_full_batches(cuda, expected):
    assert prepare_encoder(Bundle.open(), device="cuda").precision == "fp16"
    assert_agree([cuda.caption(photo) for photo in PHOTOS], expected, 0.02)
    pixels = [read_pixels(photo, Bundle.open().manifest.preprocessing) for photo in PHOTOS]
    pipeline, backend = Pipeline(Bundle.open().manifest), OnnxBackend(Bundle.open(), device="cuda")
    captions = pipeline.complete(pipeline.begin(pixels * 6, pipeline.constrain(), backend), backend)
    for start in range(0, len(captions), len(PHOTOS)):
        assert_agree(captions[start : start + len(PHOTOS)], expected, 0.02)


@pytest.mark.parametrize("name", Bundle.open().manifest.graph_names)
def test_no_tensor_goes_back_to_the_cpu_within_a_graph(exported, name, tmp_path):
    """For the file that Triton runs. A node with no CUDA kernel needs copies to and from it."""
    config = text_format.Parse((exported / name / "config.pbtxt").read_text(), ModelConfig())
    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath = str(tmp_path / "placed.onnx")
    path = exported / name / "1" / config.default_model_filename
    onnxruntime.InferenceSession(path, options, [provider("cuda")])
    nodes = onnx.load(tmp_path / "placed.onnx").graph.node
    assert [list(x.input) for x in nodes if x.op_type == "MemcpyToHost"] == []


def test_the_fp16_graphs_give_the_same_captions(exported, expected, tmp_path):
    half = Captioner.load(half_bundle(exported, tmp_path / "half"), device="cuda")
    assert_agree(half.caption_many(PHOTOS), expected, 0.02)


def test_the_command_and_the_gateway_run_on_it(cuda, exported):
    text = cuda.caption(PHOTOS[0]).text
    done = gatecap("caption", PHOTOS[0], "--device=cuda", "--format=jsonl")
    assert json.loads(done.stdout)["text"] == text
    with running_gateway(exported, "--device=cuda") as gateway:
        assert gateway.post(PHOTOS[0].read_bytes()).json()["text"] == text


def test_one_client_fills_the_gateways_batches(exported, expected):
    with running_gateway(exported, "--device=cuda") as gateway, Client(gateway.grpc) as client:
        captions = client.caption_many(PHOTOS * 50)
        assert_agree(captions[-len(PHOTOS) :], expected, 0.02)
        assert gateway.metric("gatecap_encoder_photos_count") < len(captions) / 2


def test_it_is_far_faster_than_a_cpu_core(cuda):
    def photos_a_second(captioner, rounds):
        captioner.caption_many(PHOTOS)
        began = time.perf_counter()
        captioner.caption_many(PHOTOS * rounds)
        return rounds * len(PHOTOS) / (time.perf_counter() - began)

    gpu = photos_a_second(cuda, 20)
    cpu = photos_a_second(Captioner.load(precision="fp32", threads=1), 1)
    print(f"\nPhotos a second: {gpu:.1f} on CUDA, {cpu:.1f} on one core in fp32")
    assert gpu > 3 * cpu
