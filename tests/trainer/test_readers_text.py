import gzip
import os
import threading

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gatecap import SetupError
from gatecap_trainer.readers.text import read_text, tidy

TEXT = "Un café près de l’église.\nGrüße – “Straße” für 5 €.\n"
ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ENCODINGS)
def test_every_way_of_saving_gives_the_same_text(tmp_path, encoding, ending, pack):
    path = tmp_path / "text.txt"
    path.write_bytes(pack(TEXT.replace("\n", ending).encode(encoding)))
    assert read_text(path) == TEXT


def test_files_joined_by_cat_keep_their_own_encodings(tmp_path):
    path = tmp_path / "joined.txt"
    path.write_bytes(TEXT.encode("utf-8-sig") + TEXT.encode("cp1252") + TEXT.encode("utf-8-sig"))
    assert read_text(path) == TEXT * 3


def test_a_very_long_line_is_whole(tmp_path):
    path = tmp_path / "long.txt"
    path.write_text("é猫 " * 100_000, encoding="utf-8")
    assert read_text(path) == "é猫 " * 100_000


def test_a_pipe_can_be_read(tmp_path):
    path = tmp_path / "pipe"
    os.mkfifo(path)
    threading.Thread(target=path.write_bytes, args=[TEXT.encode("utf-16")], daemon=True).start()
    assert read_text(path) == TEXT


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        ("fine\nКошка на диване".encode("cp1251"), "line 2: the encoding is neither"),
        ("un café noir".encode("mac-roman"), "neither UTF-8 nor Windows-1252"),
        ("ソファの上の猫".encode("shift-jis"), "neither UTF-8 nor Windows-1252"),
        (gzip.compress(TEXT.encode())[:-9], "cut-short gzip"),
        (TEXT.encode("utf-16")[:-1], "damaged UTF-16"),
        (b"PK\x03\x04sheet", "Office file"),
        (b"a sentence of an ordinary length\0\n", "line 1: a NUL byte"),
    ],
    ids=["cyrillic", "mac", "japanese", "gzip", "utf-16", "xlsx", "nul"],
)
def test_what_cannot_be_read_is_named(tmp_path, data, cause):
    path = tmp_path / "text.txt"
    path.write_bytes(data)
    with pytest.raises(SetupError, match=cause):
        read_text(path)


def test_a_wrong_path_is_named(tmp_path):
    with pytest.raises(SetupError, match="does not exist"):
        read_text(tmp_path / "absent.txt")
    with pytest.raises(SetupError, match="is a folder"):
        read_text(tmp_path)


def test_tidy_removes_only_what_is_invisible():
    assert tidy(" \x1b[32mcafe\u0301\x1b[0m\u00a0\n<b>A</b>\0 ") == "café <b>A</b>"


@given(st.text())
def test_tidy_gives_one_line_and_is_settled(text):
    once = tidy(text)
    assert len(once.splitlines()) <= 1
    assert tidy(once) == once
