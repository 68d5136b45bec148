"""The jobs that commit f841cd1 stored open whole, with their reviews. See make_jobs.py."""

import csv
import shutil
from pathlib import Path

import pytest

from gatecap import SetupError
from gatecap_client.outputs.examples import read_examples

CAPTION = "caption photos --model ../bundle --precision fp32"
JOBS = {
    **{name: f"--output {name}" for name in ("out.csv", "out.jsonl", "out.json", "out.html")},
    "photos/metadata.jsonl": "--format metadata",
    "photos/bed-cat.txt": "--format sidecar",
    "photos/bed-cat.xmp": "--format xmp",
}


@pytest.fixture(autouse=True)
def jobs(stored, monkeypatch):
    monkeypatch.chdir(shutil.copytree(Path(__file__).with_name("jobs-2"), stored / "jobs"))


def table():
    with Path("out.csv").open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file, delimiter=";"))


@pytest.mark.parametrize("output", JOBS)
def test_a_job_goes_on_with_its_reviews(command, output):
    before = Path(output).read_bytes()
    assert "0 done, 5 skipped" in command(f"{CAPTION} {JOBS[output]}")
    # These gain tags or a newer page, and lose the keywords that a correction took back.
    assert output.endswith(("csv", "out.jsonl", "html")) or Path(output).read_bytes() == before

    Path("photos/bed-cup.png").rename("photos/moved.png")
    shutil.copy("../photos/cup-cat.png", "photos")
    assert "1 done, 5 skipped" in command(f"{CAPTION} {JOBS[output]}")
    examples = {x.name: text for x, text in read_examples(Path(output), Path("photos"))}
    assert examples.pop("bed-cat.png") == "a black a next to the next to a"
    assert examples.pop("moved.png") == "Corrected by Paweł"
    was_edited = output.endswith(("csv", "txt", "xmp"))
    assert examples == ({"cup-dog.png": "Edited in the file"} if was_edited else {})


@pytest.mark.parametrize("is_lost", [False, True])
def test_a_table_keeps_the_users_rows_and_cells(command, is_lost):
    before = table()
    before[2]["objects"] = before[3]["objects"] = ""  # The corrections name none of them.
    if is_lost:
        Path("out.csv").unlink()
    command(f"{CAPTION} --output out.csv --restart")
    keys = before[0].keys() - {"gates", "probabilities", "review_state"}
    assert [{x: row[x] for x in keys} for row in table()] == [
        {x: row[x] for x in keys} for row in before
    ]


def test_an_edit_that_no_run_has_seen_is_taken_up(command):
    path = Path("out.csv")
    path.write_bytes(path.read_bytes().replace(b"a large cup near the cat", b"Mine"))
    Path("photos/dog-bed.png").rename("photos/moved.png")
    command(f"{CAPTION} --output out.csv")
    assert [table()[4][x] for x in ("file_name", "text", "donor")] == [
        "moved.png",
        "Mine",
        "donor 4",
    ]


def test_the_alt_text_beside_an_edited_description_is_put_right(command):
    command(f"{CAPTION} --format xmp")
    assert Path("photos/cup-dog.xmp").read_text().count("Edited in the file") == 2


def test_captions_of_one_detail_are_not_mixed_with_another(command):
    with pytest.raises(SetupError, match="--detail was not set"):
        command(f"{CAPTION} --output out.csv --detail full")
