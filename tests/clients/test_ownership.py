"""Whose each row or sidecar is, case by case. test_corrections_survive.py mixes the cases."""

import errno
import os
import re
import shutil
import sqlite3
from pathlib import Path

import pytest
from filelock import FileLock

from gatecap import GatecapError
from gatecap_client.outputs.examples import read_examples
from gatecap_client.outputs.jobs import Job
from gatecap_client.results import Review
from support.outputs import FLAGS, METADATA, MINE, captions, edit, read_rows, write_rows
from support.pictures import picture
from support.toy_bundle import make_toy_bundle

ROWS, SIDECARS = ["out.csv", "out.jsonl", "out.json", "metadata"], {"sidecar": "txt", "xmp": "xmp"}
OUTPUTS = {"metadata": METADATA, "sidecar": "photos", "xmp": "photos"}


def rename(names, suffix="jpg"):
    for old in names:
        Path(f"photos/{old}.{suffix}").rename(f"photos/{old}.spare")
    for old, new in names.items():
        Path(f"photos/{old}.spare").rename(f"photos/{new}.{suffix}")


def rename_in(kind, names):
    if kind in SIDECARS:
        return rename(names, SIDECARS[kind])
    names = {f"{old}.jpg": f"{new}.jpg" for old, new in names.items()}
    write_rows(kind, [x | {"file_name": names[x["file_name"]]} for x in read_rows(kind)])


@pytest.fixture
def numbered(caption, add_photos):
    def start(kind, count):
        add_photos(*(f"{x}.jpg" for x in range(1, count + 1)))
        caption("photos", *FLAGS[kind])
        return lambda *flags, **options: caption("photos", *FLAGS[kind], *flags, **options).stderr

    return start


def test_a_copy_never_takes_another_rows_cells(caption, add_photos):
    shutil.copy(add_photos("a.jpg") / "a.jpg", "photos/b.jpg")
    Path("out.csv").write_text("id,file_name,text,donor\nA1,a.jpg,A pot,Smith\nB2,b.jpg,,Jones\n")
    caption("photos", "--from", "out.csv", "-o", "out.csv", model=None)
    shutil.copy("photos/a.jpg", "photos/c.jpg")
    caption("photos", "-o", "out.csv")
    a, b, c = (
        [row[x] for x in ("id", "file_name", "donor", "text")] for row in read_rows("out.csv")
    )
    assert (a, b[:3], c[:3]) == (
        ["A1", "a.jpg", "Smith", "A pot"],
        ["B2", "b.jpg", "Jones"],
        ["", "c.jpg", ""],
    )
    assert b[3] not in ("", "A pot")


@pytest.mark.parametrize("in_output_too", [False, True])
@pytest.mark.parametrize("kind", [*ROWS, *SIDECARS])
def test_corrections_follow_renumbered_photos(numbered, kind, in_output_too):
    again, names = numbered(kind, 4), {x: x + 1 for x in range(1, 5)}
    for number in names:
        edit(kind, f"{number}.jpg", f"mine {number}")
    rename(names)
    if in_output_too:
        rename_in(kind, names)
    for _ in range(2):
        assert "0 done, 4 skipped" in again()
        assert captions(kind) == {f"{new}.jpg": f"mine {old}" for old, new in names.items()}
    assert not list(Path("photos").glob("1.*"))


def test_photos_from_standard_input_are_followed_too(caption, add_photos):
    add_photos("1.jpg")
    caption("-", "-o", "out.csv", input="photos/1.jpg")
    edit("out.csv", "photos/1.jpg", MINE)
    rename({1: 2})
    add_photos("1.jpg", seed=5)
    caption("-", "-o", "out.csv", input="photos/1.jpg\nphotos/2.jpg")
    assert [name for name, text in captions("out.csv").items() if text == MINE] == ["photos/2.jpg"]


@pytest.mark.parametrize("kind", ["metadata", "sidecar"])
def test_where_the_evidence_conflicts_nothing_is_changed(numbered, kind):
    again, mine = numbered(kind, 2), {"1.jpg": "one", "2.jpg": "two"}
    for name, text in mine.items():
        edit(kind, name, text)
    rename({1: 2, 2: 1})
    for _ in range(2):
        message = again(expect=2)
        assert "1." in message and "2." in message and "--from" in message
        assert captions(kind) == mine
    again("--from", OUTPUTS[kind], model=None)
    assert "0 done" in again()
    assert captions(kind) == mine


def test_names_that_were_sorted_apart_from_their_rows_are_refused(numbered):
    again = numbered("out.csv", 3)
    rename_in("out.csv", {1: 2, 2: 1, 3: 3})
    assert "the rows of 2.jpg, 1.jpg may hold other photos' captions" in again(expect=2)


@pytest.mark.parametrize("kind", ["out.csv", "sidecar", "xmp"])
def test_a_review_stays_with_the_photo_that_the_page_showed(numbered, add_photos, kind):
    again = numbered(kind, 3)
    before = captions(kind)
    rename({1: 2, 2: 1})
    add_photos("3.jpg", seed=9)
    with Job.find(Path(OUTPUTS.get(kind, kind))).open() as output:
        shown = output.locate(output.state.get(1)).name
        with pytest.raises(GatecapError, match="moved or changed"):
            output.locate(output.state.get(3))
        entry = output.state.get(1)
        output.save(entry, output.with_review(entry, Review("corrected", MINE, "page")))
        output.flush()
    again()
    assert (shown, captions(kind)["2.jpg"], captions(kind)["1.jpg"]) == (
        "2.jpg",
        MINE,
        before["2.jpg"],
    )


@pytest.mark.parametrize("kind", [*ROWS, *SIDECARS])
def test_an_unrelated_photo_inherits_nothing_from_its_name(
    numbered, add_photos, library, caplog, kind
):
    again, first = numbered(kind, 3), Path("photos/1.jpg")
    edit(kind, "1.jpg", MINE)
    edit(kind, "2.jpg", "" if kind in SIDECARS else None)
    first.rename("away.jpg")
    Path("photos/2.jpg").unlink()
    again()
    add_photos("1.jpg", "2.jpg", seed=9)
    assert "2 done" in again()
    assert captions(kind) == {x.name: library.caption(x).text for x in first.parent.glob("*.jpg")}
    set_aside = re.search(r"is kept as (.*)\.", caplog.text)
    assert "dusk" in (Path(set_aside[1]).read_text() if set_aside else caplog.text)
    Path("away.jpg").rename("photos/back.jpg")
    again()
    assert captions(kind)["back.jpg"] == MINE


def test_the_users_cells_outlast_their_photo(numbered, add_photos):
    again = numbered("out.csv", 2)
    edit("out.csv", "1.jpg", "Smith", "donor")
    edit("out.csv", "2.jpg", "pot, lid", "objects")
    Path("photos/1.jpg").unlink()
    again("--restart")
    add_photos("1.jpg", "2.jpg", seed=9)
    again()
    rows = read_rows("out.csv")
    assert [(x["file_name"], x["donor"]) for x in rows] == [
        ("", "Smith"),
        ("2.jpg", ""),
        ("1.jpg", ""),
    ]
    assert rows[1]["objects"] == "pot, lid"


@pytest.mark.parametrize("kind", ["out.csv", "out.jsonl"])
def test_text_that_gatecap_once_wrote_is_not_an_edit(numbered, tmp_path, kind):
    again, other = numbered(kind, 3), make_toy_bundle(tmp_path / "other", seed=1)
    opened, before = Path(kind).read_bytes(), read_rows(kind)
    again("--restart", model=other)
    after = read_rows(kind)
    Path(kind).write_bytes(opened)
    again(model=other)
    assert read_rows(kind) == after != before
    with pytest.raises(GatecapError, match="no caption that a person wrote"):
        read_examples(Path(kind), Path("photos"))


@pytest.mark.parametrize("kind", [*ROWS, *SIDECARS])
def test_a_correction_is_put_back_after_an_old_copy(numbered, caplog, kind):
    again, before = numbered(kind, 2), captions(kind)
    edit(kind, "1.jpg", MINE)
    again()
    edit(kind, "1.jpg", before["1.jpg"])
    again()
    assert captions(kind) == before | {"1.jpg": MINE}
    assert "1.jpg: an older caption was saved over its review" in caplog.text


def test_letters_that_a_code_page_lacks_are_put_back(numbered, caplog):
    again, path = numbered("out.csv", 2), Path("out.csv")
    edit("out.csv", "1.jpg", "Is it Paweł?")
    edit("out.csv", "2.jpg", "Łódź", "place")
    again()
    before = read_rows("out.csv")
    path.write_bytes(path.read_text().encode("cp1252", "replace"))
    again()
    assert [(x["text"], x["place"]) for x in read_rows("out.csv")] == [
        (x["text"], x["place"]) for x in before
    ]
    assert "1.jpg: letters that were saved as ? were put back" in caplog.text


@pytest.mark.parametrize("kind", ROWS)
def test_the_newest_rows_can_be_deleted(numbered, add_photos, kind):
    again = numbered(kind, 2)
    add_photos("3.jpg", "4.jpg", seed=9)
    again()
    write_rows(kind, read_rows(kind)[:2])
    assert "2 rejected, since you deleted its row: 3.jpg, 4.jpg" in again()
    again("--restart")
    assert list(captions(kind)) == ["1.jpg", "2.jpg"]


@pytest.mark.parametrize("kind", ["out.csv", "out.jsonl"])
def test_an_old_copy_does_not_delete_the_rows_that_it_never_had(numbered, add_photos, kind):
    again, opened = numbered(kind, 2), Path(kind).read_bytes()
    add_photos("3.jpg", seed=9)
    again()
    Path(kind).write_bytes(opened)
    assert "1 written again" in again()
    assert len(captions(kind)) == 3


def test_another_photo_of_the_same_size_and_time_gets_its_own_caption(caption, library):
    Path("photos").mkdir()
    for seed in range(2):
        picture(seed).save(photo := Path("photos/a.jpg"), "BMP")
        os.utime(photo, (5, 5))
        assert "1 done" in caption("photos", "-o", "out.csv").stderr
        assert captions("out.csv") == {"a.jpg": library.caption(photo).text}


def test_deleted_excluded_and_rejected_photos_leave_a_gallery(caption, add_photos):
    def pictures(*flags):
        caption("photos", "-o", "out.html", *flags)
        return Path("out.html").read_text().count("data:image/webp;base64,U")

    add_photos("a.jpg", "b.jpg", "c.jpg", "d.jpg")
    assert pictures() == 4
    Path("photos/a.jpg").unlink()
    assert pictures() == 3
    with Job.find(Path("out.html")).open() as output:
        entry = output.state.named("b.jpg")
        output.save(entry, output.with_review(entry, Review("rejected", "", "page")))
        output.flush()
    assert [pictures(), pictures("--exclude", "c.*"), pictures()] == [2, 1, 2]


def test_a_share_that_cannot_lock_is_named(caption, add_photos, monkeypatch):
    def refuse(*_, **__):
        raise OSError(errno.ENOLCK, "No locks available")

    caption(add_photos("a.jpg"), "-o", "out.csv")
    with monkeypatch.context() as patch:
        patch.setattr(FileLock, "acquire", refuse)
        assert "nobrl" in caption("photos", "-o", "out.csv", expect=2).stderr
    connect = sqlite3.connect
    monkeypatch.setattr(sqlite3, "connect", lambda *x, **options: connect(*x, timeout=0, **options))
    database = connect(".gatecap/out.csv/state.sqlite")
    database.execute("BEGIN EXCLUSIVE")
    assert "nobrl" in caption("photos", "-o", "out.csv", expect=2).stderr
    database.close()
