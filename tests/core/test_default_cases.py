"""Kinds of picture that mislead captioners, made here from scikit-image's samples."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFilter, ImageFont, ImageOps
from skimage import data

from gatecap import Captioner, Options
from gatecap.text.vocabulary import split_words

SAMPLES = Path(data.__file__).parent
HUES = {"red", "orange", "yellow", "green", "blue", "purple", "pink", "brown"}
MEN, WOMEN = {"man", "men", "boy", "boys"}, {"woman", "women", "girl", "girls"}


@pytest.fixture(scope="module")
def said():
    """The words of a picture's caption and of its objects."""
    captioner = Captioner.load()

    def words(picture, **options):
        caption = captioner.caption(picture, Options(**options))
        return set(split_words(" ".join([caption.text, *(x.label for x in caption.objects)])))

    return words


def sample(name):
    return Image.open(SAMPLES / name).convert("RGB")


def test_nobody_is_invented(said):
    assert not said(sample("astronaut.png")) & MEN
    assert not said(sample("motorcycle_left.png")) & {*MEN, *WOMEN, "person"}


def test_a_word_on_a_photo_is_not_its_subject(said):
    draw = ImageDraw.Draw(cat := sample("chelsea.png"))
    draw.rectangle((140, 245, 310, 295), "white")
    draw.text((225, 270), "PIZZA", "black", ImageFont.load_default(44), "mm", stroke_width=1)
    assert said(cat) & {"cat", "pizza"} == {"cat"}


def test_a_page_does_not_hold_what_it_lists(said):
    bill = Image.new("RGB", (360, 480), "#f6f4ee")
    lines = "VILLAGE GROCER\n\nCarrots    0.80\nSalmon     6.20\nOranges   2.45\n\nTOTAL     9.45"
    ImageDraw.Draw(bill).multiline_text((30, 40), lines, "black", ImageFont.load_default(32))
    words = said(bill)
    assert words & {"receipt", "document", "menu", "invoice"}
    assert not words & {"carrot", "carrots", "salmon", "orange", "oranges", "vegetable"}


def test_a_count_is_right_or_left_out(said):
    cat = sample("chelsea.png")
    four = Image.new("RGB", (2 * cat.width, 2 * cat.height))
    for at in range(4):
        four.paste(
            ImageOps.mirror(cat) if at % 2 else cat, (at % 2 * cat.width, at // 2 * cat.height)
        )
    assert not said(four) & {"two", "three"}


def test_a_grey_picture_has_no_hue(said):
    assert "orange" in said(sample("astronaut.png"))
    for name in ("motorcycle_left.png", "astronaut.png"):
        assert not said(sample(name).convert("L"), detail="full") & HUES


def test_a_dark_or_blurred_photo_has_no_subject(said):
    coffee, murk = sample("coffee.png"), {"a", "dark", "blurred", "photo"}
    lens_cap = np.random.default_rng(0).integers(0, 12, (60, 80, 3), np.uint8)
    assert {"dark"} < said(Image.fromarray(lens_cap).resize((640, 480))) <= murk
    assert {"blurred"} < said(coffee.filter(ImageFilter.GaussianBlur(45))) <= murk


def test_a_ban_on_gender_leaves_a_person(said):
    words = said(sample("astronaut.png"), banned=["man,woman,boy,girl"])
    assert words & {"person", "astronaut"}
    assert not words & (MEN | WOMEN)


@pytest.mark.parametrize(
    ("file", "right", "wrong"),
    [
        ("invented-person/empty-crib-1.jpg", "crib", "baby child person"),
        ("invented-person/one-man.jpg", "man", "woman men"),
        ("word-on-photo/dog-2.jpg", "dog", "hamburger cheeseburger sandwich"),
        ("word-on-photo/man.jpg", "man", "dog woman"),
        ("text-as-things/chat.png", "chat screen screenshot", "pizza"),
        ("text-as-things/bar-chart.png", "chart", "banana bananas"),
        ("text-as-things/logo.png", "logo", "fox"),
        ("wrong-count/two-apples.jpg", "apples", "three four orange oranges"),
    ],
)
def test_reported_cases(said, shared, file, right, wrong):
    words = said(shared / "cases" / file)
    assert words & {*right.split()}
    assert not words & {*wrong.split()}
