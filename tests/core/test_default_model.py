"""The model that ships, with the real encoder."""

import socket
from pathlib import Path

import pytest
from skimage import data

from gatecap import Captioner, Options
from gatecap.bundle.folder import Bundle
from gatecap.encoder.cache import prepare_encoder
from support.commands import gatecap

SAMPLES = Path(data.__file__).parent


@pytest.fixture(scope="module")
def captioner():
    return Captioner.load()


@pytest.mark.parametrize(
    ("file", "name"),
    [
        ("chelsea.png", "cat"),
        ("coffee.png", "cup"),
        ("motorcycle_left.png", "motorcycle"),
        ("rocket.jpg", "rocket"),
    ],
)
def test_it_names_the_subject_and_gates_verifies_and_boxes_it(captioner, file, name):
    caption = captioner.caption(SAMPLES / file)
    word = next(word for word in caption.words if word.word == name)
    assert caption.sentence == f"{caption.text.capitalize()}."
    assert word.is_object
    assert word.gate > 0.9 > 0.7 > caption.words[0].gate
    assert word.confidence > 0.5
    assert caption.words[0].confidence is None
    left, top, right, bottom = word.box
    assert left < 0.5 < right
    assert top < bottom
    assert name in [found.label.split()[-1] for found in caption.objects]
    assert caption.warnings == ()


def test_the_gate_closes_where_a_word_follows_from_those_before_it(captioner):
    words = captioner.caption(SAMPLES / "chelsea.png").words
    assert min(word.gate for word in words) < 0.1


def test_max_words_leaves_a_whole_phrase(captioner):
    caption = captioner.caption(SAMPLES / "coffee.png", Options(max_words=5))
    assert caption.text == "a cup of coffee"


@pytest.mark.parametrize("file", ["page.png", "ihc.png"])
def test_it_warns_of_a_picture_that_is_no_everyday_photo(captioner, file):
    assert "unlike the training text" in captioner.caption(SAMPLES / file).warnings[0]


def test_the_int8_encoder_is_used_and_a_batch_changes_nothing(captioner):
    assert prepare_encoder(Bundle.open()).precision == "int8"
    photos = [SAMPLES / name for name in ("chelsea.png", "rocket.jpg", "astronaut.png")]
    assert captioner.caption_many(photos) == [captioner.caption(photo) for photo in photos]


def test_a_first_run_with_no_network_says_what_to_supply(tmp_path):
    with socket.socket() as closed:  # bound, and never listening
        closed.bind(("127.0.0.1", 0))
        offline = {
            "GATECAP_CACHE": str(tmp_path / "cache"),
            "GATECAP_ENCODER_DIR": "",
            "HF_HUB_CACHE": str(tmp_path / "hub"),
            "HF_ENDPOINT": f"http://127.0.0.1:{closed.getsockname()[1]}",
        }
        done = gatecap("caption", SAMPLES / "chelsea.png", env=offline, expect=2)
    assert "model.safetensors in a folder, and set GATECAP_ENCODER_DIR" in done.stderr
    assert "Traceback" not in done.stderr

    (tmp_path / "model.safetensors").write_bytes(b"another file")
    offline["GATECAP_ENCODER_DIR"] = str(tmp_path)
    done = gatecap("caption", SAMPLES / "chelsea.png", env=offline, expect=2)
    assert "SHA-256" in done.stderr


def test_the_committed_triton_configs_are_the_default_models(tmp_path):
    gatecap("export", "default", "--output", tmp_path / "made")
    committed = Path(__file__).parents[2] / "model_repository"
    configs = sorted((tmp_path / "made").glob("*/config.pbtxt"))
    assert len(configs) == 7
    for config in configs:
        assert config.read_text() == (committed / config.parent.name / config.name).read_text()
