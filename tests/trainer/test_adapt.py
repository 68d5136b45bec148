"""`gatecap adapt`, on the default model. Each bundle here is adapted from the one before."""

import csv
import gzip
import json
import random
import re
import shutil
from itertools import product
from pathlib import Path
from statistics import fmean

import pytest
import skimage.data
from PIL import Image, ImageOps

from gatecap import Captioner, Options
from gatecap.errors import SetupError
from gatecap_client import Client
from gatecap_trainer.captioner.lexicon import BASIC_COLOURS
from gatecap_trainer.evaluation.references import read_references
from gatecap_trainer.evaluation.scores import quick_cider
from support.commands import gatecap
from support.gateway import assert_same, running_gateway

MIN_CIDER = 0.68  # it scores 0.78, on pycocoevalcap's scale
MIN_COLOURS = 0.5  # and 0.59 of the photos get their title's colour
COLOURS = {*BASIC_COLOURS, "grey"}
SAMPLES = Path(skimage.data.__path__[0])
CAT, COFFEE, ROCKET, MOTORCYCLE = (
    SAMPLES / name for name in ("chelsea.png", "coffee.png", "rocket.jpg", "motorcycle_left.png")
)
TITLES = [
    f"Reid & Taylor {colour} {thing}, Model RT{at}"
    for at, things in enumerate(
        ["Coffee Cup", "Teapot", "Espresso Saucer", "Frying Pan", "Kettle"], 410
    )
    for colour, thing in product(["Red", "White", "Black", "Blue", "Green"], [things])
]
CHINESE = [
    f"一{thing}在{place}。"
    for thing, place in product(
        ["只猫", "只狗", "杯咖啡", "辆摩托车", "个男人"],
        ["桌子上", "房间里", "街上", "草地上", "窗边"],
    )
]


def saved(path, lines):
    path.write_text("\n".join(lines) + "\n", encoding="utf-8")
    return path


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("adapted")


@pytest.fixture(scope="module")
def named(folder):
    """The bundle, and the report. Its examples are other views of the sample's cat."""
    (examples := folder / "examples/Mr_Tibbs").mkdir(parents=True)
    (folder / "examples/unlisted").mkdir()
    shutil.copy(ROCKET, folder / "examples/unlisted")
    cat = ImageOps.mirror(Image.open(CAT))
    for at, edge in enumerate((10, 30)):
        ImageOps.crop(cat, edge).save(examples / f"{at}.jpg")
    names = saved(folder / "names.txt", ["Mr Tibbs", "SpaceX launch vehicle", "Harpsichord"])
    flags = "--names", names, "--images", folder / "examples", "--output", folder / "named"
    return folder / "named", gatecap("adapt", *flags).stderr


@pytest.fixture(scope="module")
def shop(folder, named):
    text = saved(folder / "titles.txt", [*TITLES, *TITLES[:5], "!!!"])
    (photos := folder / "few").mkdir()
    shutil.copy(COFFEE, photos)
    flags = "--text", text, "--images", photos, "--not-objects", "kettle", "--model", named[0]
    return folder / "shop", gatecap("adapt", *flags, "--output", folder / "shop").stderr


@pytest.fixture(scope="module")
def chinese(folder, shop):
    text = saved(folder / "chinese.txt", CHINESE)
    gatecap("adapt", "--text", text, "--model", shop[0], "--output", folder / "中文")
    return folder / "中文"


@pytest.fixture(scope="module")
def default():
    return Captioner.load()


def test_a_name_is_learnt_from_its_words_or_its_photos_and_spelt_as_given(named):
    cat, rocket = Captioner.load(named[0]).caption_many([CAT, ROCKET])
    assert "Mr Tibbs" in cat.sentence
    assert "SpaceX launch vehicle" in rocket.sentence
    (word,) = (x for x in rocket.words if x.word == "spacex")
    assert word.is_object and word.box and word.confidence > 0.3
    assert "mr tibbs" in [x.label for x in cat.objects]


def test_the_report_counts_the_names_and_lists_folders_that_match_none(named):
    assert "Names: 3, of which 2 are new to the model, 1 with example photos." in named[1]
    assert "Folders that match no name: unlisted" in named[1]


def test_a_photo_that_the_user_says_nothing_of_keeps_its_caption(default, named, shop):
    before = default.caption(MOTORCYCLE)
    for bundle, _ in (named, shop):
        after = Captioner.load(bundle).caption(MOTORCYCLE)
        assert after.sentence == before.sentence
        gates = [x.gate for x in before.words]
        assert [x.gate for x in after.words] == pytest.approx(gates, abs=1e-3)


def test_a_photo_of_the_field_gets_its_words_and_spelling_and_no_code(shop):
    caption = Captioner.load(shop[0]).caption(COFFEE)
    assert re.fullmatch(r"Reid & Taylor (\w+ )?Coffee Cup", caption.sentence)
    words = {x.word: x for x in caption.words}
    assert words["cup"].confidence > 0.5
    assert words["cup"].is_object and words["cup"].box


def test_a_prefix_may_hold_words_that_neither_decoder_has(shop):
    caption = Captioner.load(shop[0]).caption(COFFEE, Options(prefix="Zwilling & Co"))
    assert caption.sentence.startswith("Zwilling & Co ")
    assert "Coffee Cup" in caption.sentence


def test_names_outlast_a_later_text(shop):
    assert "Mr Tibbs" in Captioner.load(shop[0]).caption(CAT).sentence


def test_the_report_accounts_for_the_text(shop):
    report = shop[1]
    assert "Sentences: 30 kept (25 different), 1 dropped." in report
    assert "can write 15 of the text's 21 words" in report
    assert "Left out as brands, names or codes: model, rt410" in report
    assert "Photos: 1, too few" in report
    objects = re.search("Object words: (.*)", report)[1].split(", ")
    assert "teapot" in objects and "kettle" not in objects
    with Path(re.search("reasons are in (.*)", report)[1]).open(encoding="utf-8-sig") as file:
        assert [(x["line"], x["reason"]) for x in csv.DictReader(file)] == [("31", "no words")]


def test_a_text_in_another_language_writes_every_caption(chinese):
    cat, coffee, rocket = Captioner.load(chinese).caption_many([CAT, COFFEE, ROCKET])
    assert cat.sentence.startswith("一只猫在") and cat.sentence.endswith("。")
    assert coffee.sentence.startswith("一杯咖啡在")
    assert not rocket.text.isascii() and rocket.warnings


def test_the_bundle_names_its_sources_and_holds_no_sentence(chinese):
    manifest = json.loads((chinese / "manifest.json").read_bytes())
    assert manifest["format_version"] == 4
    sources = [x["text"]["files"] for x in manifest["provenance"]["adaptations"]]
    assert sources == [[], ["titles.txt"], ["chinese.txt"]]
    stored = b"".join(x.read_bytes() for x in chinese.rglob("*") if x.is_file()).lower()
    assert b"taylor" in stored and b"taylor red coffee" not in stored


def test_triton_serves_it_as_the_library_does(shop):
    photos = [CAT, COFFEE, MOTORCYCLE]
    with running_gateway(shop[0], "--start-triton") as gateway, Client(gateway.grpc) as client:
        for photo, expected in zip(
            photos, Captioner.load(shop[0]).caption_many(photos), strict=True
        ):
            assert_same(client.caption(photo), expected)


def test_explain_follows_the_fields_decoder(shop, in_process, capsys, tmp_path):
    in_process("explain", COFFEE, "--model", shop[0], "--output", tmp_path / "page.html")
    assert "taylor" in capsys.readouterr().out


def test_cider_on_shop_titles(shared, in_process, tmp_path):
    """A floor, some points under the score. `pytest -rP` shows that."""
    field = shared / "data/fields/fashion"
    lines = gzip.decompress((field / "sentences.txt.gz").read_bytes()).decode().splitlines()
    text = saved(tmp_path / "titles.txt", random.Random(0).sample(lines, 200))
    in_process("adapt", "--text", text, "--output", tmp_path / "bundle")
    photos, references = (
        sorted((field / "val").iterdir())[::5],
        read_references(field / "captions_val.json"),
    )
    captions = [x.text for x in Captioner.load(tmp_path / "bundle").caption_many(photos)]
    print(cider := quick_cider(captions, [references.for_photo(x.name) for x in photos]).mean())
    titles = [{*references.for_photo(x.name)[0].lower().split()} & COLOURS for x in photos]
    is_right = [bool(x & {*y.split()}) for x, y in zip(titles, captions, strict=True) if x]
    print(colours := fmean(is_right))
    assert cider >= MIN_CIDER and colours >= MIN_COLOURS
    assert not {"puma", "nike", "adidas", "benetton"} & {*" ".join(captions).split()}


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ([], "nothing to learn"),
        (["--examples", "names.txt"], "needs --images"),
        (["--text", "absent.txt"], "does not exist"),
        (["--text", "names.txt"], "only 1 different sentences"),
        (["--images", "photos"], "no folders to take names from"),
        (
            ["--names", "names.txt", "--images", "photos"],
            "no folder in photos has one of the names",
        ),
        (["--names", "names.txt", "--model", "old"], "old cannot be adapted"),
        (["--names", "names.txt", "--output", "photos"], "no part of a bundle"),
        (["--names", "names.txt", "--output", "old"], "Pass --overwrite"),
    ],
)
def test_what_cannot_work_is_refused_and_nothing_is_written(
    flags, message, in_process, toy_bundle, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(toy_bundle, "old")
    saved(Path("names.txt"), ["teapot"])
    Path("photos").mkdir()
    shutil.copy(CAT, "photos")
    before = sorted(tmp_path.rglob("*"))
    with pytest.raises(SetupError, match=message):
        in_process("adapt", "--output", "new", *flags)
    assert sorted(tmp_path.rglob("*")) == before
