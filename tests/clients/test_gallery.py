"""The gallery, in real Chromium."""

import math
from dataclasses import replace
from pathlib import Path

import pytest
from PIL import Image
from playwright.sync_api import expect

from gatecap import Word
from gatecap.text.tokenizer import SCRIPT_TOKENIZER
from gatecap_client.escaping import printable
from gatecap_client.outputs.formats.gallery import Gallery
from gatecap_client.results import Photo, Result, Review
from support.browser import VERIFIED, assert_shows_verified, gate_bars, retype, search
from support.pictures import encoded, picture

THUMBNAIL = encoded(picture(0), "WEBP")


def card(name, caption):
    return Gallery().render(Result(Photo(Path(), name), caption, thumbnail=THUMBNAIL))


@pytest.fixture
def show(page, tmp_path):
    def open_gallery(*cards):
        (path := tmp_path / "g.html").write_bytes(b"".join(Gallery().document(lambda: iter(cards))))
        page.goto(path.as_uri())

    return open_gallery


def test_a_jobs_gallery(page, caption, add_photos, odd_names, tmp_path):
    folder = add_photos(*odd_names)
    (folder / "z_empty.jpg").touch()
    Image.new("RGB", (900, 600)).save(folder / "z_blank.png")
    records = caption(folder, "-f", "jsonl", expect=1).records
    caption(folder, "-o", "gallery.html", expect=1)

    def sureness(record):
        logs = [math.log(word["probability"]) for word in record["words"]]
        return not record["warnings"], math.exp(sum(logs) / len(logs)) * record["familiarity"]

    ranked = sorted((record for record in records if record.get("words")), key=sureness)
    page.goto((tmp_path / "gallery.html").as_uri())
    order = ["z_empty.jpg", "z_blank.png", *(printable(x["file_name"]) for x in ranked)]
    assert page.locator(".name").all_text_contents() == order
    assert page.locator(".card img[src]").count() == len(order) - 1
    width = "x => x.decode().then(() => x.naturalWidth)"
    assert page.locator(".card img[src]").first.evaluate(width) == 288
    third = page.locator(".card").nth(2)
    assert gate_bars(third.locator(".word")) == [word["gate"] for word in ranked[0]["words"]]

    page.keyboard.type("/DOTS space")
    expect(page.locator("#count")).to_have_text(f"0 of {len(order)} photos")
    page.get_by_role("button", name="Show 1 in file names").click()
    expect(page.locator(".name")).to_have_text([odd_names[0]])
    search(page, "")
    page.get_by_label("Order").select_option("name")
    by_name = page.locator(".name").all_text_contents()
    assert by_name.index("z_blank.png") + 1 == by_name.index("z_empty.jpg")
    assert page.title() == "Captions"


def test_doubt_and_boxes_are_shown(page, show):
    show(card("a.jpg", VERIFIED))
    assert_shows_verified(page)


def test_each_photo_is_one_stop_and_nothing_can_be_changed(page, show):
    show(*(card(f"{number}.jpg", VERIFIED) for number in range(3)))
    page.keyboard.type("/\n")
    for key, name in [("Tab", "1.jpg"), ("Tab", "2.jpg"), ("k", "1.jpg"), ("ArrowLeft", "0.jpg")]:
        page.keyboard.press(key)
        expect(page.locator(".card:focus .name")).to_have_text(name)
    page.keyboard.type("aeru1c")
    assert page.evaluate("navigator.clipboard.readText()") == VERIFIED.text
    expect(page.get_by_role("button", name="Accept")).to_have_count(0)
    page.keyboard.type("zz")
    expect(page.locator(".close-up img")).to_be_visible()


def test_a_rejected_photo_is_not_in_the_file():
    photo, review = Photo(Path(), "a.jpg"), Review("rejected", "", "page")
    assert Gallery().render(Result(photo, VERIFIED, None, THUMBNAIL, review=review)) == b""


def test_the_less_confident_caption_comes_first():
    captions = (replace(VERIFIED, confidence=0.4, familiarity=1), VERIFIED)
    less, more = (Gallery().rank(Result(Photo(Path(), ""), x)) for x in captions)
    assert less < more


def test_search_finds_whole_words_and_their_plurals(page, show):
    texts = [
        "a man's bus",
        "two men",
        "a woman on skis",
        "trains",
        "blue skies",
        "people at a café",
    ]
    texts += ["一只猫", "it's '><b>&amp; knives", "women in T-shirts", "คนขี่ม้า", "İki at"]
    warned = replace(VERIFIED, words=(), warnings=("unlike the training text, or a train",))
    cards = [card(f"train/{i}.jpg", replace(warned, text=text)) for i, text in enumerate(texts)]
    show(*cards)
    page.keyboard.press("/")
    for query, found in {
        "man": [0, 1],
        "MEN buses": [0],
        "woman": [2, 8],
        "train": [3],
        "ski": [2],
        "sky": [4],
        "person cafe": [5],
        "猫": [6],
        "knife": [7],
        "t-shirt": [8],
        "ขี่": [9],
        "ขี": [],
        "iki": [10],
        "TRAIN/4": [4],
        "text": [],
        "%": [],
    }.items():
        retype(page, query)
        assert page.locator(".caption").all_text_contents() == [texts[index] for index in found]


@pytest.mark.parametrize(
    ("sentence", "words", "doubtful"),
    [
        (
            "Reid & Taylor Men’s T-shirt, İzmir",
            ["Reid", "Taylor", "Men’s", "T-shirt", "İzmir"],
            "İzmir",
        ),
        ("男人和宝宝，T恤。", ["男人", "和", "宝宝", "T", "恤"], "恤"),
        ("เด็กเล่นน้ำ", ["เด็ก", "เล่น", "น้ำ"], "น้ำ"),
    ],
)
def test_a_sentence_is_shown_with_its_words_marked(page, show, sentence, words, doubtful):
    *sure, last = tokens = SCRIPT_TOKENIZER.split(sentence)
    marked = (*(Word(x, 0.5, 1, False, 0.9) for x in sure), Word(last, 0.5, 1, True, 0.1))
    text = SCRIPT_TOKENIZER.join(tokens)
    show(card("a.jpg", replace(VERIFIED, text=text, sentence=sentence, words=marked)))
    expect(page.locator(".caption")).to_have_text(sentence)
    expect(page.locator(".caption .doubtful")).to_have_text([doubtful])
    expect(page.locator(".caption .word")).to_have_text(words)
