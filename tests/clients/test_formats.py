"""Each one-file format, checked with the tool that reads it."""

import csv
import json
import os
import subprocess
import sys
from pathlib import Path

import pandas
from hypothesis import given
from hypothesis import strategies as st
from pycocotools.coco import COCO

from gatecap import Caption
from gatecap_client.escaping import json_line, printable
from gatecap_client.outputs.formats.table import Csv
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
    odd_names += ["steam train.jpg", "test_shot.jpg", "train/a.jpg"]  # These look like splits.
    folder = add_photos(*odd_names, *unloadable, "deleted.jpg")
    (folder / "empty.jpg").touch()
    flags = ["-f", "metadata", "--trigger", "sks"]
    assert caption(folder, *flags, expect=1).stderr.count(" Rename it.") == len(unloadable)
    (folder / "deleted.jpg").unlink()
    (folder / "a::b.jpg").unlink()  # It breaks `datasets` just by being there.
    caption(folder, *flags, expect=1)

    script = (
        "import datasets, json\n"
        "rows = datasets.load_dataset('imagefolder', data_files='photos/**', split='train')\n"
        "print(json.dumps(sorted([row['text'], row['image'].size] for row in rows)))"
    )
    offline = {"HF_HOME": str(tmp_path / "hf"), "HF_HUB_OFFLINE": "1", "HF_DATASETS_OFFLINE": "1"}
    loaded = subprocess.check_output([sys.executable, "-c", script], env=os.environ | offline)
    assert json.loads(loaded) == sorted(
        [f"sks, {library.caption(folder / name).text}", [96, 64]] for name in odd_names
    )
