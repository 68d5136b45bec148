"""What a folder walk takes, and what it says of the rest."""

import os
import stat
import sys
import unicodedata
from types import SimpleNamespace

import pytest

from gatecap.files import cause_of
from gatecap.images import walk as walking
from gatecap.images.walk import Walk
from support.pictures import encoded, picture

JPEG = encoded(picture(), "JPEG")


@pytest.fixture
def fill(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def fill(*names):
        for name in names:
            (path := tmp_path / "photos" / name).parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(JPEG)
        return tmp_path / "photos"

    return fill


def found(folder, walk=None):
    return [path.relative_to(folder).as_posix() for path, _ in (walk or Walk()).photos(folder)]


@pytest.mark.parametrize(
    "name",
    [
        *("#recycle", "@Recycle", "$RECYCLE.BIN", ".Trash-1000", "#snapshot", ".zfs", "@eaDir"),
        *("@GMT-2024.01.01-00.00.00", ".@__thumb", ".ipynb_checkpoints", "__MACOSX"),
        *("Photos Library.photoslibrary", "Catalog Previews.lrdata", "System Volume Information"),
    ],
)
@pytest.mark.parametrize("case", [str.upper, str.lower])
def test_other_programs_folders_are_entered_only_when_named(fill, name, case):
    folder = fill("2024/keep.jpg", f"2024/{case(name)}/deep/a.jpg")
    assert found(folder) == ["2024/keep.jpg"]
    assert found(folder / "2024" / case(name)) == ["deep/a.jpg"]


def test_a_users_folder_with_a_like_name_is_entered(fill):
    names = ["#1 dog/a.jpg", "@anna/a.jpg", "Recycled art/a.jpg", "snapshots/a.jpg", "trash/a.jpg"]
    assert found(fill(*names)) == names


def test_the_summary_names_each_kind(fill):
    folder = fill(
        *("a.jpg", "a.THM", "a.jpg_original", "a.CR2", "b.mov", "c.MOV", "c.mp4", "d.psd"),
        *(".trashed-1-e.jpg", ".f.jpg.icloud", "cache/CACHEDIR.TAG", "cache/g.jpg"),
        *(".gatecap/h.jpg", ".git/i.jpg"),
    )
    for suffix in "abcde":
        (folder / f"notes.{suffix}").touch()
    assert found(folder, walk := Walk()) == ["a.jpg"]
    assert walk.passed_over == {
        "thumbnails (.thm)": 1,
        "backups and unfinished copies (.jpg_original)": 1,
        "camera raw with a JPEG or HEIC twin (.cr2)": 1,
        "videos (.mov, .mp4)": 3,
        "pictures in a format that is not read (.psd)": 1,
        "hidden files": 1,
        "files that are only in iCloud": 1,
        "other programs' libraries and caches (cache)": 1,
        "hidden folders (.git)": 1,
        "not an image (.a, .b, .c, .d, ...)": 5,
    }


def test_a_raw_file_is_taken_unless_its_twin_is(fill):
    folder = fill("a.jpg", "A.NEF", "b.NEF", "sub/a.NEF")
    assert found(folder) == ["a.jpg", "b.NEF", "sub/a.NEF"]
    assert found(folder, Walk(["*.jpg"])) == ["A.NEF", "b.NEF", "sub/a.NEF"]


ACCENTED = unicodedata.normalize("NFD", "été/e.jpg")
TREE = ["a.jpg", "b.PNG", "2023/Drafts/c.jpg", "[2020] trip/d.jpg", "drafts/f.jpg", ACCENTED]


@pytest.mark.parametrize(
    ("glob", "gone"),
    [
        ("*.png", ["b.PNG"]),
        ("drafts", ["2023/Drafts/c.jpg", "drafts/f.jpg"]),
        ("drafts/", ["2023/Drafts/c.jpg", "drafts/f.jpg"]),
        ("**/drafts/**", ["2023/Drafts/c.jpg", "drafts/f.jpg"]),
        ("2023/drafts", ["2023/Drafts/c.jpg"]),
        ("2023/**/drafts", ["2023/Drafts/c.jpg"]),
        ("./photos/drafts", ["drafts/f.jpg"]),
        ("{folder}/drafts", ["drafts/f.jpg"]),
        ("[2020] trip", ["[2020] trip/d.jpg"]),
        ("été", [ACCENTED]),
        ("raft", []),
        ("*exclude*", []),  # which is in the name of a folder above
    ],
)
def test_exclude(fill, glob, gone):
    folder = fill(*TREE)
    assert found(folder, Walk([glob.format(folder=folder)])) == [x for x in TREE if x not in gone]


def test_a_link_into_a_hidden_folder_is_the_only_way_there(fill):
    folder = fill(".store/2020/a.jpg")
    (folder / "current").symlink_to(".store/2020")
    assert found(folder) == ["current/a.jpg"]


@pytest.mark.parametrize(
    "flags", [{"st_file_attributes": stat.FILE_ATTRIBUTE_HIDDEN}, {"st_flags": stat.UF_HIDDEN}]
)
def test_windows_and_macos_hide_by_a_flag(flags):
    def entry(**flags):
        return SimpleNamespace(name="Library", stat=lambda **_: SimpleNamespace(**flags))

    assert walking._is_hidden(entry(**flags))
    assert not walking._is_hidden(entry(**dict.fromkeys(flags, 0x10)))


def test_on_windows_two_spellings_are_one_photo(fill, monkeypatch):
    folder, walk = fill("a.jpg"), Walk()
    monkeypatch.setattr(os.path, "normcase", lambda path: str(path).lower())
    assert found(folder, walk) == ["a.jpg"]
    assert not list(walk.photos(folder / "A.JPG"))


def test_on_windows_a_long_path_is_not_called_missing(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "platform", "win32")
    assert "LongPathsEnabled" in cause_of(FileNotFoundError(), tmp_path / ("a/" * 130))
    assert "no such file" in cause_of(FileNotFoundError(), tmp_path / "a")
