"""The model that ships, with the real encoder."""

import socket
from pathlib import Path

import lxml.html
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
    assert word.gate > 0.5 > 0.1 > caption.words[0].gate
    assert word.confidence > 0.5
    assert caption.words[0].confidence is None
    left, top, right, bottom = word.box
    assert left < 0.4 < right
    assert top < bottom
    assert name in [found.label.split()[-1] for found in caption.objects]
    assert bool(caption.warnings) == (caption.confidence < 0.6)


def test_detail_and_max_words_leave_a_whole_phrase(captioner):
    options = Options(max_words=5), Options(detail="short"), Options(), Options(detail="full")
    captions = [captioner.caption(SAMPLES / "astronaut.png", x) for x in options]
    cut, short, normal, full = (len(x.words) for x in captions)
    assert cut <= 5 and short <= 7 and short <= normal < full <= 30
    assert [x.truncated for x in captions] == [True, False, False, False]
    assert all(x.words[-1].confidence for x in captions)


def test_explain_shows_the_plan_under_the_same_options(tmp_path):
    flags = "--ban", "woman", "--detail", "short", "--output", tmp_path / "why.html"
    done = gatecap("explain", SAMPLES / "astronaut.png", *flags)
    page = lxml.html.parse(tmp_path / "why.html").getroot()
    rows = [[x.text_content().strip() for x in row] for row in page.get_element_by_id("plan")[1]]
    fates = {text: fate for text, _, _, fate in rows}
    assert "person" in done.stdout.split()
    assert fates["woman"] == 'banned, so it is "person"'
    assert fates["spacesuit"] == "written"
    assert "astronaut.png" in page.find_class("figures")[0].text_content()
    for word, *_, others in page.get_element_by_id("words")[1]:
        assert word.text_content() not in [x.text.rpartition(" ")[0] for x in others.iter("li")]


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
    assert len(configs) == 4
    for config in configs:
        assert config.read_text() == (committed / config.parent.name / config.name).read_text()
