"""A text's own words: how they are read, and `train` and `adapt` on them with a tiny SigLIP."""

import csv
import json
import shutil
from itertools import product

import pytest
import typer

from gatecap import Captioner, Options
from gatecap.bundle.folder import Bundle
from gatecap.files import draft_for
from gatecap.text.labels import Label
from gatecap_client import cli
from gatecap_trainer.captioner.field.unseen import seen_words
from gatecap_trainer.captioner.field.words import as_terms
from gatecap_trainer.data.corpus import build_corpus
from gatecap_trainer.recipes.schema import Text
from support.tiny_training import COLOURS

BRANDS = ["Puma", "Zwilling", "Flying Machine", "Gini and Jony", "Lucera", "Bulchee"]
PRODUCTS = [" ".join(x) for x in product(["Men", "Women"], ["Red", "Blue"], ["Shirt", "Belt"])]
GERMAN = {"cat": "Katze", "dog": "Hund", "couch": "Sofa", "bed": "Bett"}


def seen(lines, names=()):
    corpus = build_corpus(lines, Text(min_words=1, min_count=1))
    return {" ".join(x) for x in seen_words(corpus, names)}


def test_brands_and_codes_are_left_out_of_titles():
    titles = [
        f"{brand} {x} Model X{at}00" for brand, (at, x) in product(BRANDS, enumerate(PRODUCTS))
    ]
    assert seen(titles) == {x.lower() for x in PRODUCTS}
    assert "puma men red shirt" in seen(titles, [Label("puma")])


def test_a_title_that_begins_with_its_product_keeps_it():
    things = ["Teapot", "Kettle", "Vase", "Lamp", "Chair", "Clock", "Mug"]
    titles = [" ".join(x) for x in product(things, ["in Red", "in Blue", "in Oak"])]
    assert seen(titles) == {x.lower() for x in titles}


def test_makers_and_years_are_left_out_of_sentences():
    plain = [
        f"a {x} {y} with a narrow neck and two handles"
        for x, y in product(
            ["red", "blue", "tall", "small", "round"], ["vase", "jug", "urn", "pot"]
        )
    ]
    assert seen([f"{x} by Wedgwood in 1790" for x in plain]) == {*plain}


def test_characters_that_stand_together_are_one_term():
    rows = [
        list(f"{x}在{y}")
        for x, y in product(["咖啡", "摩托", "狗", "猫"], "家街山海田园湖河门桥车船楼村城岛林")
    ]
    terms = as_terms(rows)
    assert terms[0][0][:2] == ("咖", "啡") and ("家",) in terms[0]


def run(*arguments):
    typer.main.get_command(cli.app).main(list(map(str, arguments)), standalone_mode=False)


@pytest.fixture(scope="module")
def trained(world, tmp_path_factory):
    folder = tmp_path_factory.mktemp("own")
    settings = [f"encoder.name={world.siglip}", "field.least_steps=60", "field.width=32"]
    flags = [x for setting in settings for x in ("--set", setting)]
    flags += ["--text", world.text, "--images", world.photos, "--not-objects", "bed"]
    run("train", "default", *flags, "--output", folder / "run")
    run("export", folder / "run", "--slim", "--output", folder / "bundle")
    return folder / "bundle"


@pytest.fixture(scope="module")
def adapted(world, trained):
    """From a sheet that says, in German, which two things each photo shows."""
    sheet, output = trained.with_name("sheet.csv"), trained.with_name("adapted")
    rows = [
        (name, f"Hier ist ein {size} {GERMAN[one]} neben dem {GERMAN[other]}.")
        for (name, (one, other)), size in zip(
            json.loads(world.tags.read_text()).items(),
            ["größerer"] * 12 + ["schöner"] * 12 + ["süßer"] * 12,
            strict=True,
        )
    ]
    with sheet.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([("Photo", "Title"), *rows])
    shutil.copytree(trained, draft_for(output))  # as a killed run leaves it
    flags = "--examples", sheet, "--file-column", "Photo", "--text-column", "Title"
    run("adapt", *flags, "--images", world.photos, "--model", trained, "--output", output)
    return output


def test_training_writes_the_texts_own_words(world, trained):
    assert {x.name for x in Bundle.open(trained).manifest.labels} == {*COLOURS} - {"bed"}
    caption = Captioner.load(trained).caption(world.photos / "0.png")
    assert caption.text.startswith("a ")
    assert {*caption.text.split()} <= {*world.text.read_text().split()}
    assert all(x.box and x.gate > caption.words[0].gate for x in caption.words if x.is_object)


def test_examples_teach_what_each_photo_shows(world, adapted):
    captioner = Captioner.load(adapted)
    first, last = captioner.caption_many([world.photos / "0.png", world.photos / "11.png"])
    assert {"katze", "hund"} <= {*first.text.split()}
    assert {"bett", "sofa"} <= {*last.text.split()}
    assert first.sentence.startswith("Hier ist") and "Katze" in first.sentence


def test_a_field_follows_the_options(world, adapted):
    captioner, photo = Captioner.load(adapted), world.photos / "0.png"
    assert "katze" not in captioner.caption(photo, Options(banned=["katze"])).text
    assert len(captioner.caption(photo, Options(detail="short")).words) <= 7
    assert captioner.caption(photo, Options(prefix="Zwilling & Co")).sentence.startswith(
        "Zwilling & Co "
    )


def test_a_killed_runs_draft_is_cleared_away(adapted):
    assert not list(adapted.parent.glob(".gatecap-*"))
