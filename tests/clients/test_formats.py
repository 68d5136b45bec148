"""Each one-file format, checked with the tool that reads it."""

import csv
import json
import math
import os
import subprocess
import sys
from pathlib import Path

import pandas
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from playwright.sync_api import expect, sync_playwright
from pycocotools.coco import COCO

from gatecap import Caption
from gatecap_client.escaping import json_line, printable
from gatecap_client.outputs.formats.lines import Csv
from gatecap_client.results import Photo, Result


@given(st.binary().map(os.fsdecode) | st.text())
def test_any_name_is_one_line_of_valid_text(name):
    line = json_line(name).decode()
    assert json.loads(line) == name
    assert len(line.splitlines()) == 1
    assert len(f"[{printable(name)}]".encode().decode().splitlines()) == 1


def test_csv_opens_in_pandas(caption, add_photos, odd_names, library):
    folder = add_photos("a.jpg", *odd_names)
    (folder / "empty.jpg").touch()
    caption(folder, "-o", "out.csv", expect=1)
    table = pandas.read_csv("out.csv", index_col="file_name")
    expected = library.caption(folder / "a.jpg")
    assert len(table) == len(odd_names) + 2
    assert table.text["a.jpg"] == expected.text
    assert table.familiarity["a.jpg"] == expected.familiarity
    assert list(map(float, table.gates["a.jpg"].split())) == [x.gate for x in expected.words]
    assert table.error["empty.jpg"] == "the file is empty"
    assert {"写真/قطة.png", './=HYPERLINK("x","y").jpg', "./-flag.jpg"} < set(table.index)
    assert Path("out.csv").read_bytes().startswith(b"\xef\xbb\xbf")
    assert caption(folder, "-f", "csv", expect=1).stdout.startswith('"file_name"')


@given(st.text(" \t\r\n", max_size=2), st.sampled_from("=+-@＝"), st.text('a1,"\n=', max_size=6))
def test_no_cell_becomes_a_formula(padding, sign, rest):
    text = padding + sign + rest
    result = Result(Photo(Path(), text), Caption(text, (), (), (text,), text), error=text)
    (row,) = csv.reader(Csv().render(result).decode().splitlines())
    assert not any(cell.lstrip().startswith(tuple("=+-@＝")) for cell in row)


def test_coco_results_load_in_pycocotools(caption, add_photos, library):
    folder = add_photos("COCO_val2014_000000000042.jpg", "beach.jpg")
    (folder / "7.jpg").touch()
    caption(folder, "-f", "coco", "-o", "results.json", expect=1)
    references = COCO()
    references.dataset = {"info": {}, "images": [{"id": 42}, {"id": "beach"}], "annotations": []}
    references.createIndex()
    results = references.loadRes("results.json").imgToAnns
    assert results.keys() == {42, "beach"}
    assert results["beach"][0]["caption"] == library.caption(folder / "beach.jpg").text


def test_two_photos_never_share_an_image_id(caption, add_photos, caplog):
    ids = {
        "103106960_e8a41d64f8.jpg": "103106960_e8a41d64f8",
        "2513260012_03d33305c8.jpg": "2513260012_03d33305c8",
        "a/cat.jpg": "a/cat.jpg",
        "b/cat.jpg": "b/cat.jpg",
        "IMG_0012.jpg": 12,
    }
    entries = json.loads(caption(add_photos(*ids), "-f", "coco").stdout)
    assert {entry["file_name"]: entry["image_id"] for entry in entries} == ids
    assert "4 photos would share an image_id" in caplog.text


def test_metadata_loads_as_an_image_folder(caption, add_photos, odd_names, library, tmp_path):
    unloadable = [odd_names.pop(), "back\\slash.jpg", "a::b.jpg"]
    folder = add_photos(*odd_names, *unloadable, "deleted.jpg")
    (folder / "empty.jpg").touch()
    flags = ["-f", "metadata", "--trigger", "sks"]
    assert caption(folder, *flags, expect=1).stderr.count(" Rename it.") == len(unloadable)
    (folder / "deleted.jpg").unlink()
    (folder / "a::b.jpg").unlink()  # It breaks `datasets` just by being there.
    caption(folder, *flags, expect=1)

    script = (
        "import datasets, json\n"
        "rows = datasets.load_dataset('imagefolder', data_dir='photos', split='train')\n"
        "print(json.dumps(sorted([row['text'], row['image'].size] for row in rows)))"
    )
    offline = {"HF_HOME": str(tmp_path / "hf"), "HF_HUB_OFFLINE": "1", "HF_DATASETS_OFFLINE": "1"}
    loaded = subprocess.check_output([sys.executable, "-c", script], env=os.environ | offline)
    assert json.loads(loaded) == sorted(
        [f"sks, {library.caption(folder / name).text}", [96, 64]] for name in odd_names
    )


def test_the_gallery_works_in_chromium(caption, add_photos, odd_names, tmp_path, program):
    folder = add_photos(*odd_names)
    (folder / "z_empty.jpg").touch()
    Image.new("RGB", (900, 600)).save(folder / "z_blank.png")
    records = caption(folder, "-f", "jsonl", expect=1).records
    caption(folder, "-o", "gallery.html", expect=1)

    def sureness(record):
        logs = [math.log(word["probability"]) for word in record["words"]]
        return not record["warnings"], math.exp(sum(logs) / len(logs)) * record["familiarity"]

    ranked = sorted((record for record in records if record.get("words")), key=sureness)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=program("chromium"), args=["--host-resolver-rules=MAP * ~NOTFOUND"]
        )
        page, problems = browser.new_page(), []
        page.set_default_timeout(120_000)
        page.on("console", lambda message: problems.append(message.text))
        page.on("pageerror", problems.append)
        page.goto((tmp_path / "gallery.html").as_uri())

        order = ["z_empty.jpg", "z_blank.png", *(printable(x["file_name"]) for x in ranked)]
        assert page.locator(".name").all_text_contents() == order
        assert page.locator("img").count() == len(order) - 1
        assert (
            page.locator("img").first.evaluate("x => x.decode().then(() => x.naturalWidth)") == 288
        )
        card = page.locator("figure").nth(2)
        assert f"familiarity {ranked[0]['familiarity']:.2f}" in card.text_content()
        shades = card.locator("span").evaluate_all(
            "all => all.map(x => parseFloat(getComputedStyle(x).backgroundColor.split(',')[3]))"
        )
        gates = [word["gate"] for word in ranked[0]["words"]]
        assert shades == pytest.approx([0.8 * gate for gate in gates], abs=0.02)

        page.get_by_label("Search").fill("DOTS space")
        expect(page.locator(".name:visible")).to_have_text([odd_names[0]], timeout=120_000)
        assert page.get_by_role("status").text_content() == f"1 of {len(order)} photos"
        page.get_by_label("Order").select_option("name")
        by_name = page.locator(".name").all_text_contents()
        assert by_name.index("z_blank.png") + 1 == by_name.index("z_empty.jpg")
        assert (page.title(), problems) == ("Captions", [])
