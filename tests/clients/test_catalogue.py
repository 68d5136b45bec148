"""`--file-column` and `--text-column`: the user's own sheet, filled as it stands."""

import csv
import io
import shutil
from pathlib import Path

import pytest

from gatecap_client.outputs.examples import read_examples
from gatecap_client.outputs.jobs import Job
from gatecap_client.results import Review
from support.outputs import MINE, captions

SHEET, COLUMNS = Path("objects.csv"), ("Object no", "Alt text")
FLAGS = ("--file-column", COLUMNS[0], "--text-column", COLUMNS[1])
ADDED = [f"Alt text {x}" for x in ("keywords", "confidence", "warnings", "review", "id")]
TABLE = [
    ["Object no", "model", "", "Alt text", "model"],
    ["TRIP\\B.JPG", "007", " spaced ", "", "=1+1"],
    ["lost", 'a 12" vase', "", "", ""],
    [],
    ["", "a heading of sorts", "", "", ""],
    ["1985.3", "two\nlines", "", "", "Crème brûlée"],
    ["a", "1,5;2", "", MINE, ""],
    ["b.jpg", "another row for it", "", "", ""],
]


def write(table, encoding="utf-8", above="", **dialect):
    csv.writer(text := io.StringIO(), **dialect).writerows(table)
    SHEET.write_bytes((above + text.getvalue()).encode(encoding))


def read(encoding="utf-8-sig", **dialect):
    with SHEET.open(encoding=encoding, newline="") as file:
        return list(csv.reader(file, **dialect))


@pytest.fixture
def fill(caption, add_photos):
    add_photos("a.jpg", "trip/b.jpg", "1985.3.tif", "no row.jpg")
    write(TABLE)

    def run(*more, flags=FLAGS, **options):
        return caption("photos", "--from", SHEET, "-o", SHEET, *flags, *more, **options).stderr

    return run


@pytest.mark.parametrize(
    ("encoding", "above", "dialect"),
    [
        ("utf-8", "", {"lineterminator": "\n"}),
        ("cp1252", "sep=;\r\nObjects, 2024\r\n\r\n", {"delimiter": ";"}),
        ("utf-16", "", {"delimiter": "\t"}),
        ("utf-8-sig", "", {"quoting": csv.QUOTE_ALL}),
    ],
)
def test_only_the_empty_cells_of_one_column_change(fill, library, caplog, encoding, above, dialect):
    write(TABLE, encoding, above, **dialect)
    messages, saved = fill(), SHEET.read_bytes()
    assert "2 done, 2 skipped" in messages
    assert "no row.jpg: no row names it" in messages
    assert "lost: its row names no photo" in caplog.text

    rows = read(encoding, **dialect)[above.count("\n") :]
    b, other = (library.caption(f"photos/{x}") for x in ("trip/b.jpg", "1985.3.tif"))
    texts = {1: b.text, 5: other.text, 7: b.text}
    expected = [[*x[:3], texts[at], x[4]] if at in texts else x for at, x in enumerate(TABLE)]
    assert [row[:5] for row in rows] == expected
    assert rows[0][5:] == ADDED
    assert rows[1][5] == ", ".join(x.label for x in b.objects if x.score >= 0.9)
    assert not any(rows[6][5:])
    write(rows, encoding, above, **dialect)
    assert SHEET.read_bytes() == saved
    assert "0 done" in fill()
    assert SHEET.read_bytes() == saved


def test_the_column_is_made_and_later_photos_and_rows_are_filled(fill, caption, add_photos):
    write([["object NO"], ["a"], ["later"]])
    assert "1 done" in fill()
    add_photos("later.jpg", seed=9)
    write([*read(), ["b"]])
    assert "2 done" in caption("photos", "-o", SHEET).stderr
    header, *rows = read()
    assert header == ["object NO", "Alt text", *ADDED]
    assert [bool(row[1]) for row in rows] == [True] * 3


def test_edits_and_reviews_stay_and_count_as_examples(fill, caption):
    def examples():
        return {x.name: text for x, text in read_examples(SHEET, Path("photos"), *COLUMNS)}

    assert examples() == {"a.jpg": MINE}
    write(TABLE, "cp1252")
    fill()
    with Job.find(SHEET).open() as output:
        entry = output.state.named("trip/b.jpg")
        output.save(entry, output.with_review(entry, Review("corrected", "Paweł", "page")))
        output.flush()
    rows = read()
    rows[5][3] = ""
    write(rows)
    fill("--restart")
    assert [(row[3], row[8]) for row in read()[5:]] == [
        ("", "rejected"),
        (MINE, ""),
        ("Paweł", "corrected"),
    ]
    assert examples() == {"a.jpg": MINE, "b.jpg": "Paweł"}
    caption("photos", "--from", SHEET, "-f", "sidecar", model=None)
    assert captions("sidecar") == {"a.jpg": MINE, "trip/b.jpg": "Paweł"}


def test_a_fresh_export_is_filled_again_with_no_model(fill):
    fill()
    filled = SHEET.read_bytes()
    write(TABLE)
    assert "0 done" in fill()
    assert SHEET.read_bytes() == filled


def test_without_its_state_a_sheet_still_shows_whose_each_text_is(fill):
    fill()
    before = read()
    shutil.rmtree(".gatecap")
    assert [text for _, text in read_examples(SHEET, Path("photos"), *COLUMNS)] == [MINE]
    assert "0 done" in fill()
    assert read() == before


@pytest.mark.parametrize("is_corrected", [False, True])
def test_a_key_that_comes_to_name_another_photo(fill, is_corrected):
    fill()
    rows = read()
    for old, new in (("1985.3.tif", "x"), ("trip/b.jpg", "1985.3.tif"), ("x", "trip/b.jpg")):
        Path("photos", old).rename(Path("photos", new))
    if is_corrected:
        rows[5][3] = "mine"
        write(rows)
        assert "the rows of 1985.3 now name other photos" in fill(expect=2)
        assert read() == rows
        rows[5][9] = ""
        write(rows)
    assert "0 done" in fill()
    now = read()
    assert [row[:3] for row in now] == [row[:3] for row in rows]
    assert now[5][3] == ("mine" if is_corrected else rows[1][3])
    assert is_corrected or (now[1][3:4], now[1][5:8]) == (rows[5][3:4], rows[5][5:8])


def test_a_key_that_names_several_photos_is_left(fill, add_photos, caplog):
    add_photos("1985.3.jpg", seed=9)
    fill()
    assert "1985.3: its row names several photos, 1985.3.jpg, 1985.3.tif" in caplog.text
    assert read()[5][3] == ""


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (("--file-column", "No"), 'no column named "No". Its headings are "Object no", "model"'),
        (("--file-column", "model"), 'no photo has a name that "model" holds: 007'),
        (("--file-column", "x", "--text-column", "X"), "must name different columns"),
        ((*FLAGS, "--overwrite"), "is your own sheet"),
    ],
)
def test_a_refusal_names_the_cause_and_leaves_the_sheet(fill, flags, cause):
    assert cause in fill(flags=flags, expect=2)
    assert read() == TABLE
    assert "2 done" in fill()


def test_a_second_column_can_be_filled(fill):
    fill()
    before, flags = read(), (*FLAGS[:3], "Title")
    assert '--text-column was "Alt text"' in fill(flags=flags, expect=2)
    assert "3 done" in fill("--restart", flags=flags)
    assert [row[:10] for row in read()] == before


def test_a_sheet_of_empty_cells_can_be_taken_over(caption, add_photos):
    add_photos("a.jpg")
    Path("out.csv").write_text("file_name,text\na.jpg,\n")
    run = caption("photos", "--from", "out.csv", "-o", "out.csv", model=None)
    assert "run again without --from" in run.stderr
    caption("photos", "-o", "out.csv")
    assert captions("out.csv")["a.jpg"]
