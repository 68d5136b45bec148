"""What people do to a job's output and photos between runs, and during them, is never lost."""

import json
import os
import re
import shutil
from pathlib import Path

import pandas
import pytest

from gatecap_client.job.engines import InProcess
from support.outputs import FLAGS, METADATA, MINE, captions, edit

ROWS = ["out.csv", "out.jsonl", "out.json", "out.txt", "metadata"]


@pytest.fixture
def meanwhile(monkeypatch, one_by_one):
    """Has something done while the model is at work on its nth photo from now."""

    def arrange(count, action):
        calls, original = iter(range(1, 99)), InProcess.begin

        def begin(*arguments):
            if next(calls) == count:
                action()
            return original(*arguments)

        monkeypatch.setattr(InProcess, "begin", begin)

    return arrange


@pytest.mark.parametrize("kind", FLAGS)
def test_an_edit_outlasts_new_photos_a_retouch_and_a_restart(job, add_photos, kind):
    again = job(kind)
    edit(kind, "trip/b.jpg", MINE)
    before = captions(kind)
    add_photos("new.jpg", seed=9)
    assert "1 done, 3 skipped" in again()
    assert captions(kind).items() > before.items()
    add_photos("trip/b.jpg", seed=20)
    assert "has changed since its caption was reviewed" in again()
    assert "3 done, 1 skipped" in again("--restart", "--max-words", 1)
    assert captions(kind).pop("trip/b.jpg") == MINE
    assert " " not in captions(kind)["a.jpg"]
    again("--overwrite", "--max-words", 1)
    assert " " not in captions(kind)["trip/b.jpg"]


@pytest.mark.parametrize(
    "saved_as",
    [
        {},
        {"sep": ";", "decimal": ",", "encoding": "cp1252", "lineterminator": "\r\n"},
        {"sep": "\t", "encoding": "utf-16"},
    ],
)
def test_a_spreadsheets_columns_and_order_stay(job, add_photos, caption, saved_as):
    again = job("out.csv")
    table = pandas.read_csv("out.csv").iloc[::-1]
    table.insert(0, "notes", ["=1+1", "two\nlines", ""])
    table.loc[0, "text"] = MINE
    table.to_csv("out.csv", index=False, **saved_as)
    saved = Path("out.csv").read_bytes()
    assert "1 kept as you edited it" in again()
    assert Path("out.csv").read_bytes() == saved
    add_photos("new.jpg", seed=9)
    assert "1 done, 3 skipped" in again()
    now = pandas.read_csv("out.csv", sep=saved_as.get("sep", ","), keep_default_na=False)
    assert list(now) == list(table)
    assert list(now.file_name) == ["trip/c.jpg", "trip/b.jpg", "a.jpg", "new.jpg"]
    assert list(now.notes) == ["=1+1", "two\nlines", "", ""]
    assert list(now.text[:3]) == list(table.text)


def test_added_fields_and_rows_stay_with_their_photo(job):
    again = job("metadata", "--trigger", "sks")
    rows = [json.loads(line) | {"label": 7} for line in METADATA.read_text().splitlines()]
    rows.insert(2, rows[1] | {"text": "a second caption"})
    METADATA.write_text("\n".join(json.dumps(row, indent=2) for row in rows))
    Path("photos/trip").rename("photos/tour")
    assert "0 done" in again()
    expected = [row | {"file_name": row["file_name"].replace("trip", "tour")} for row in rows]
    assert list(map(json.loads, METADATA.read_text().splitlines())) == expected


@pytest.mark.parametrize("kind", ROWS)
def test_a_deleted_row_stays_deleted(job, add_photos, kind):
    again = job(kind)
    edit(kind, "trip/b.jpg", None)
    add_photos("new.jpg", seed=9)
    assert "1 rejected, since you deleted its row" in again()
    again("--restart")
    assert set(captions(kind)) == {"a.jpg", "trip/c.jpg", "new.jpg"}


@pytest.mark.parametrize("kind", ROWS)
def test_an_edit_saved_from_an_old_copy_during_the_job(job, add_photos, meanwhile, kind):
    again, path = job(kind), METADATA if kind == "metadata" else Path(kind)
    opened = path.read_bytes()

    def save():
        path.write_bytes(opened)
        edit(kind, "a.jpg", MINE)

    add_photos("x.jpg", "y.jpg", "z.jpg", seed=9)
    meanwhile(3, save)
    again()
    assert (len(captions(kind)), captions(kind)["a.jpg"]) == (6, MINE)


@pytest.mark.parametrize(
    ("kind", "damage", "message"),
    [
        ("out.jsonl", lambda text: text.replace("\n", "\noops\n", 1), "line 2 is not valid JSON"),
        ("out.csv", lambda text: text.replace("file_name", "photo"), 'no column named "file_name"'),
        ("out.csv", lambda text: text.replace('"a.jpg"', '"a.jpg'), "line 2 is not valid CSV"),
        ("out.csv", lambda text: text.replace("a.jpg", "??.jpg"), "save the file as UTF-8"),
    ],
)
def test_a_file_that_cannot_be_read_back_is_left_alone(job, kind, damage, message):
    again, whole = job(kind), Path(kind).read_text()
    Path(kind).write_text(damage(whole))
    assert message in again(expect=2)
    assert Path(kind).read_text() == damage(whole)
    Path(kind).write_text(whole)
    assert "0 done, 3 skipped" in again()
    assert len(captions(kind)) == 3


def test_an_edited_gallery_is_left_alone(caption, add_photos):
    caption(add_photos("a.jpg"), "-o", "out.html")
    Path("out.html").write_text("mine")
    assert "has been changed" in caption("photos", "-o", "out.html", expect=2).stderr


def test_a_file_that_excel_holds_open_is_written_later(job, add_photos, monkeypatch):
    again = job("out.csv")
    add_photos("x.jpg", "y.jpg", seed=9)

    def refuse(*_):
        raise PermissionError(13, "Access is denied")

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", refuse)
        assert "Close any program that has it open" in again(expect=2)
    assert "0 done, 5 skipped" in again()
    assert len(captions("out.csv")) == 5


@pytest.mark.parametrize("kind", ["out.csv", "metadata", "sidecar", "xmp"])
def test_photos_are_known_by_content(job, kind):
    again = job(kind)
    edit(kind, "trip/b.jpg", MINE)
    a, b, c = captions(kind).values()
    Path("photos/trip").rename("photos/tour")
    assert "2 skipped: moved or copied" in again()
    assert captions(kind) == {"a.jpg": a, "tour/b.jpg": b, "tour/c.jpg": c}

    for old, new in (("a.jpg", "x"), ("tour/b.jpg", "a.jpg"), ("x", "tour/b.jpg")):
        Path("photos", old).rename(Path("photos", new))
    shutil.copy("photos/a.jpg", "photos/tour/d.jpg")
    assert "0 done" in again()
    swapped = {"a.jpg": b, "tour/b.jpg": a, "tour/c.jpg": c, "tour/d.jpg": b}
    assert captions(kind) == swapped

    shutil.copytree("photos", "copy", copy_function=shutil.copy)
    assert "0 done, 4 skipped: already" in re.sub(
        r", 0 failed.*\s+4 skipped", "", again(folder="copy")
    )


def test_a_folder_renamed_in_the_file_too(job):
    again = job("out.csv")
    Path("photos/trip").rename("photos/tour")
    Path("out.csv").write_text(Path("out.csv").read_text().replace("trip/", "tour/"))
    edit("out.csv", "tour/b.jpg", MINE)
    before = captions("out.csv")
    assert "2 done, 1 skipped" in again("--restart")
    assert captions("out.csv") == before


@pytest.mark.parametrize(("name", "rows"), [("A.JPG", 1), ("b.jpg", 2)])
def test_a_change_of_letter_case_is_a_move(caption, add_photos, name, rows):
    folder = add_photos("a.jpg")
    os.link(folder / "a.jpg", folder / name)  # Windows finds one file under either spelling.
    caption("-", "-o", "out.txt", input="photos/a.jpg")
    caption("-", "-o", "out.txt", input=f"photos/{name}")
    assert list(captions("out.txt"))[rows - 1 :] == [f"photos/{name}"]


def test_one_photo_in_common_does_not_make_another_folder_the_same(job):
    again = job("out.csv")
    Path("other").mkdir()
    shutil.copy("photos/a.jpg", "other")
    assert "folder was" in again(folder="other", expect=2)


@pytest.mark.parametrize("kind", ["metadata", "out.csv"])
def test_captions_wait_for_photos_that_are_away_or_damaged(job, kind):
    again = job(kind)
    edit(kind, "trip/b.jpg", MINE)
    before, photo = captions(kind), Path("photos/a.jpg").read_bytes()
    Path("photos/trip").rename("unplugged")
    Path("photos/a.jpg").write_bytes(photo[:99])
    assert f"{3 if kind == 'metadata' else 1} kept for a photo that is away" in again(expect=1)
    assert captions(kind) == ({} if kind == "metadata" else before)
    Path("unplugged").rename("photos/trip")
    Path("photos/a.jpg").write_bytes(photo)
    assert "0 done, 3 skipped" in again()
    assert list(captions(kind).items()) == list(before.items())
    assert "cut short" not in (METADATA if kind == "metadata" else Path(kind)).read_text()


@pytest.mark.parametrize("kind", ["sidecar", "xmp"])
def test_an_emptied_caption_stays_empty(job, kind):
    again = job(kind)
    edit(kind, "a.jpg", "")
    os.utime("photos/a.jpg", (5, 5))
    assert "0 done" in again()
    again("--restart")
    assert captions(kind)["a.jpg"] == ""


def test_a_deleted_keyword_stays_deleted(job):
    again = job("xmp")
    sidecar = next(x for x in Path("photos").rglob("*.xmp") if "dc:subject" in x.read_text())
    keyword = re.search(r"<rdf:Bag>\s*(<rdf:li>.*?</rdf:li>)", sidecar.read_text())[1]
    sidecar.write_text(sidecar.read_text().replace(keyword, "", 1))
    with sidecar.with_suffix(".jpg").open("ab") as photo:
        photo.write(b"changed")
    assert "1 done" in again()
    again("--restart")
    assert keyword not in sidecar.read_text()


@pytest.mark.parametrize("kind", ["out.csv", "metadata", "sidecar"])
def test_following_the_advice_for_a_damaged_state_loses_nothing(job, add_photos, kind):
    again = job(kind)
    edit(kind, "a.jpg", MINE)
    before, (state,) = captions(kind), Path().rglob("state.sqlite")
    state.write_bytes(b"nonsense" * 999)
    message = again(expect=2)
    assert "is damaged" in message
    assert "--overwrite" not in message
    shutil.rmtree(state.parent)
    if flag := re.search(r"(--from) (\S+),", message):
        again(*flag.groups(), model=None)
    add_photos("new.jpg", seed=9)
    assert "1 done" in again("--restart")
    assert captions(kind).items() > before.items()
