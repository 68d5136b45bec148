"""A text's own words: how they are read, and `train` and `adapt` on them with a tiny SigLIP."""

import csv
import json
import shutil
from itertools import product

import pytest
import typer

from gatecap import Captioner, Options
from gatecap.bundle.folder import Bundle
from gatecap.errors import SetupError
from gatecap.files import draft_for
from gatecap.text.labels import Label
from gatecap.text.vocabulary import START
from gatecap_client import cli
from gatecap_trainer.captioner.field.building import field_fitting
from gatecap_trainer.captioner.field.tables import ngram_uses
from gatecap_trainer.captioner.field.unseen import seen_words
from gatecap_trainer.captioner.field.words import as_terms
from gatecap_trainer.data.corpus import build_corpus
from gatecap_trainer.recipes.loading import load_recipe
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


def test_a_brand_of_ordinary_words_and_a_product_line_are_left_out():
    titles = [f"{brand} {x}" for brand, x in product(BRANDS, PRODUCTS)]
    titles += [
        "Red Tape Men Blue Belt",
        *(f"Nike {x.replace(' ', ' Zoom ', 1)}" for x in PRODUCTS[:3]),
    ]
    assert seen(titles) == {x.lower() for x in PRODUCTS}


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


def test_no_run_of_words_is_kept_that_only_one_sentence_has():
    ngrams, used = ngram_uses([[3, 4, 5], [3, 4, 6]], 7)
    assert ngrams[7:].tolist() == [[START, START, 3, 4]]
    assert used.toarray()[0].nonzero()[0].tolist() == [3, 4, 5, 7]


def test_a_fields_writer_follows_the_recipes_fitting():
    keys = ["epochs=3", "batch_size=16", "least_steps=900", "learning_rate=0.002"]
    steps, fitting = field_fitting(100, load_recipe("default", [f"fitting.{x}" for x in keys]))
    assert (steps, fitting.epochs, fitting.batch_size) == (900, 3, 6)
    assert fitting.learning_rate == pytest.approx(0.005)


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


def test_a_short_limit_is_kept_and_reported(world, adapted):
    captioner, photo = Captioner.load(adapted), world.photos / "0.png"
    short = captioner.caption(photo, Options(max_words=4))
    assert 0 < len(short.words) <= 4 and short.truncated
    assert not captioner.caption(photo).truncated


def test_names_alone_are_refused_by_a_model_that_has_only_its_texts_words(trained, tmp_path):
    (names := tmp_path / "names.txt").write_text("teapot\n")
    with pytest.raises(SetupError, match="Add --text"):
        run("adapt", "--names", names, "--model", trained, "--output", tmp_path / "new")


def test_a_killed_runs_draft_is_cleared_away(adapted):
    assert not list(adapted.parent.glob(".gatecap-*"))
