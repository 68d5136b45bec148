"""Which files a job takes, and what it calls them."""

import io
import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gatecap import SetupError
from gatecap_client.job.path_list import read_paths
from support.pictures import encoded, picture


def names(run):
    return [record["file_name"] for record in run.records]


def test_any_name_comes_back_exactly(caption, add_photos, odd_names):
    folder = add_photos(*odd_names)
    assert sorted(names(caption(folder, "-f", "jsonl"))) == sorted(odd_names)
    text = caption(folder).stdout
    assert [line.count("\t") for line in text.splitlines()] == [1] * len(odd_names)
    assert "\x1b" not in text
    assert r"caf\xe9.jpg" in text


def test_content_makes_a_photo_and_housekeeping_does_not(caption, add_photos):
    folder = add_photos("b.JPG", "no_suffix", "a.dat", "B.nef", "@eaDir/t.jpg", "x.jpg/c.png")
    (folder / "._b.JPG").write_bytes(b"\0\x05\x16\x07" + bytes(60))
    os.mkfifo(folder / "pipe")
    run = caption(folder, "-f", "jsonl")
    assert names(run) == ["a.dat", "b.JPG", "no_suffix", "x.jpg/c.png"]
    assert "1 passed over: camera raw with a JPEG or HEIC twin (.nef)" in run.stderr
    assert "1 passed over: other programs' libraries and caches (@eaDir)" in run.stderr


def test_exclude_may_be_repeated_and_holds_for_listed_paths(caption, add_photos):
    add_photos("a.jpg", "b.png", "drafts/c.jpg")
    flags = ("-f", "jsonl", "--exclude", "*.png", "--exclude", "drafts")
    assert names(caption("photos", *flags)) == ["a.jpg"]
    assert names(caption("-", *flags, input="photos/a.jpg\nphotos/b.png")) == ["photos/a.jpg"]


def test_a_folder_of_shards_must_be_unpacked(caption, tmp_path):
    (tmp_path / "00000.tar").touch()
    assert "must be unpacked first (.tar): 1" in caption(tmp_path, expect=2).stderr


def test_links_are_followed_but_never_round_a_loop(caption, add_photos, tmp_path):
    folder = add_photos("z/a.jpg", "../elsewhere/b.jpg", "../private/c.jpg")
    links = {
        "z/loop": "..",
        "alias": "z",
        "up": "..",
        "out": "../elsewhere",
        "out_again": "../elsewhere",
        "../elsewhere/back": "../photos",
        "self": "self",
        "linked.jpg": "z/a.jpg",
    }
    for name, target in links.items():
        (folder / name).symlink_to(target)
    assert names(caption(folder, "-f", "jsonl")) == ["linked.jpg", "out/b.jpg", "z/a.jpg"]


def test_what_cannot_be_read_gets_a_record(caption, add_photos, monkeypatch):
    folder = add_photos("a.jpg", "locked/b.jpg", "open/c.jpg")
    (folder / "broken.jpg").symlink_to("nowhere")
    (folder / "loop.jpg").symlink_to("loop.jpg")
    os.mkfifo(folder / "pipe.jpg")
    scandir = os.scandir

    def guarded(path):  # Permissions do not stop root, whom tests often run as.
        if path.name == "locked":
            raise PermissionError(13, "Permission denied")
        return scandir(path)

    with monkeypatch.context() as patch:
        patch.setattr(os, "scandir", guarded)
        run = caption(folder, "-f", "jsonl", expect=1)
    assert {record["file_name"]: record.get("error") for record in run.records} == {
        "a.jpg": None,
        "broken.jpg": "the file cannot be read: it is a broken link",
        "loop.jpg": "the file cannot be read: too many levels of symbolic links",
        "pipe.jpg": "this is a pipe or a device, not an image file",
        "locked": "the folder cannot be read: permission denied",
        "open/c.jpg": None,
    }


def test_several_paths_keep_names_apart_and_each_photo_once(caption, add_photos):
    folder = add_photos("a/1.jpg", "b/1.jpg")
    paths = ["photos/a", "./photos/b/", folder / "a/1.jpg", "photos", "gone.jpg"]
    run = caption(*paths, "-f", "jsonl", expect=1)
    assert names(run) == ["photos/a/1.jpg", "photos/b/1.jpg", "gone.jpg"]


def test_a_list_on_standard_input(caption, add_photos, odd_names):
    add_photos(*odd_names)
    paths = [f"photos/{name}" for name in odd_names]
    listing = b"".join(os.fsencode(path) + b"\0" for path in paths * 2)
    assert names(caption("-", "-f", "jsonl", input=listing)) == paths


class Trickle(io.BytesIO):
    def __init__(self, data, size):
        super().__init__(data)
        self.size = size

    def read1(self, _size):
        return super().read1(self.size)


@given(
    st.lists(st.text("aé写😀 .,\t/", max_size=8).map(lambda text: f"no/{text}.jpg")),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-32"]),
    st.sampled_from(["\n", "\r\n", "\r", "\n\n", " \n", "\0"]),
    st.booleans(),
    st.integers(1, 99),
)
def test_a_list_reads_the_same_however_it_was_saved(paths, encoding, end, final_end, size):
    data = (end.join(paths) + end * final_end).encode(encoding)
    assert list(read_paths(Trickle(data, size))) == paths


def test_quotes_are_dropped_unless_they_are_part_of_the_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / '"real"').touch()
    assert list(read_paths(io.BytesIO(b'"a b.jpg"\n"real"\n'))) == ["a b.jpg", '"real"']


def test_a_photo_on_standard_input_is_not_taken_for_a_list():
    with pytest.raises(SetupError, match="holds a JPEG image"):
        list(read_paths(io.BytesIO(encoded(picture(), "JPEG"))))
