import gzip
import os
import threading

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gatecap import SetupError
from gatecap_trainer.readers.text import decode, read_text, tidy

TEXT = "Un café près de l’église.\nGrüße – “Straße” für 5 €.\n"
ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ENCODINGS)
def test_every_way_of_saving_gives_the_same_text(tmp_path, encoding, ending, pack):
    path = tmp_path / "text.txt"
    path.write_bytes(pack(TEXT.replace("\n", ending).encode(encoding)))
    assert read_text(path) == TEXT


LANGUAGES = {
    "cs": "Černá kočka leze přes plot.\nMuž stojí před červeným můstkem.\n",
    "tr": "Küçük bir çocuk dağın eteğinde yürüyor.\nYaşlı adam ağacın altında oturuyor.\n",
    "ru": "Кошка спит на диване.\nДве собаки бегут по пляжу.\n",
    "el": "Μια γάτα κοιμάται στον καναπέ.\nΈνα αγόρι παίζει με την μπάλα.\n",
    "zh": "一只白色的小狗在草地上睡觉。\n两个孩子在海边放风筝。\n",
    "ja": "ソファの上で猫が寝ている。\n二匹の犬が浜辺を走っている。\n",
    "en": "A dog’s ball lies on the lawn.\nA man in a “new” hat.\n",
}


@pytest.mark.parametrize(
    ("language", "encoding"),
    [
        *(("cs", "cp1250"), ("cs", "iso8859-2"), ("tr", "cp1254"), ("el", "cp1253")),
        *(("ru", "cp1251"), ("ru", "koi8-r"), ("zh", "gbk"), ("ja", "cp932"), ("en", "cp1252")),
    ],
)
def test_a_code_page_is_read_and_named(tmp_path, caplog, language, encoding):
    (path := tmp_path / "text.txt").write_bytes(LANGUAGES[language].encode(encoding))
    assert read_text(path) == LANGUAGES[language]
    assert f"{path} was read as" in caplog.text


@pytest.mark.parametrize("encoding", ["utf-8", "cp1250"])
def test_the_first_accent_may_come_late(tmp_path, encoding):
    text = "a plain line\n" * 50_000 + LANGUAGES["cs"] * 3
    (path := tmp_path / "text.txt").write_bytes(text.encode(encoding))
    assert read_text(path) == text


def test_a_named_encoding_overrules_the_guess(tmp_path):
    (path := tmp_path / "text.txt").write_bytes(b"fine\n" + "café noir".encode("mac-roman"))
    assert decode(path, "MacRoman").text == "fine\ncafé noir"
    with pytest.raises(SetupError, match="line 2: not valid utf-8"):
        decode(path, "UTF8")
    for name in ("klingon", "base64"):
        with pytest.raises(SetupError, match=f'no encoding "{name}"'):
            decode(path, name)


def test_files_joined_by_cat_lose_their_marks(tmp_path):
    (path := tmp_path / "joined.txt").write_bytes(TEXT.encode("utf-8-sig") * 3)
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
        (gzip.compress(TEXT.encode())[:-9], "cut-short gzip"),
        (TEXT.encode("utf-16")[:-1], "not valid utf-16"),
        (b"PK\x03\x04sheet", "Office file"),
        (b"a sentence of an ordinary length\0\n", "line 1: a NUL byte"),
    ],
    ids=["gzip", "utf-16", "xlsx", "nul"],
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
