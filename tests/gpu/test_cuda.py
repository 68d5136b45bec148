"""The default model on a real GPU: `make test-gpu`. Without one, each test fails."""

import json
import time
from pathlib import Path

import pytest
from skimage import data

from gatecap import Captioner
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


def test_captions_are_those_of_the_cpu(cuda, expected):
    assert_agree(cuda.caption_many(PHOTOS), expected, 0.002)


def test_the_fp16_graphs_give_the_same_captions(exported, expected, tmp_path):
    half = Captioner.load(half_bundle(exported, tmp_path / "half"), device="cuda")
    assert_agree(half.caption_many(PHOTOS), expected, 0.02)


def test_the_command_and_the_gateway_run_on_it(cuda, exported):
    text = cuda.caption(PHOTOS[0]).text
    done = gatecap("caption", PHOTOS[0], "--device=cuda", "--format=jsonl")
    assert json.loads(done.stdout)["text"] == text
    with running_gateway(exported, "--device=cuda") as gateway:
        assert gateway.post(PHOTOS[0].read_bytes()).json()["text"] == text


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
