"""Several files and folders of text, and what the report says of them."""

import csv

import pytest

from gatecap import SetupError
from gatecap_trainer.data.corpus import build_corpus
from gatecap_trainer.data.text_report import (
    describe_files,
    describe_sentences,
    describe_vocabulary,
    write_dropped,
)
from gatecap_trainer.readers.texts import read_texts
from gatecap_trainer.recipes.schema import Text
from support.tiny_training import SENTENCES

CZECH = "Černá kočka leze přes plot\nMuž stojí před červeným můstkem\n"


def test_a_folder_gives_its_sidecars_and_nothing_else(tmp_path):
    files = {"a.txt": "one", "b/c.CAPTION": "two\nthree", "empty.txt": "", "a.json": '["again"]'}
    files |= {"._a.txt": "\0", ".cache/d.txt": "hidden", "a.jpg": "\0"}
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(content)
    texts = read_texts([tmp_path])
    assert texts.sentences == ["one", "two", "three"]
    assert texts.origin(2) == (tmp_path / "b/c.CAPTION", 2)
    assert next(describe_files(texts)).startswith(f"Read {tmp_path}: 3 sentences in 3 files")


def test_a_folder_with_no_sidecars_gives_its_tables_or_a_message(tmp_path):
    with pytest.raises(SetupError, match=r"holds no \.txt"):
        read_texts([tmp_path])
    (tmp_path / "metadata.jsonl").write_text('{"file_name": "a.jpg", "text": "one"}')
    assert read_texts([tmp_path]).sentences == ["one"]


def test_a_folder_of_short_captions_has_one_code_page(tmp_path):
    lines = ["Un café près de l’église.", "Un gâteau à la crème.", "Une fenêtre ouverte en été."]
    for number, line in enumerate(lines):
        (tmp_path / f"{number}.txt").write_bytes(line.encode("cp1252"))
    (tmp_path / "3.txt").write_text("kočka", "utf-8")
    assert read_texts([tmp_path]).sentences == [*lines, "kočka"]


def test_the_report_names_each_encoding_and_shows_a_code_page(tmp_path):
    paths = [tmp_path / name for name in ("utf-8", "cp1250")]
    for path in paths:
        path.write_bytes(CZECH.encode(path.name))
    texts = read_texts(paths)
    assert texts.sentences == CZECH.splitlines() * 2
    assert list(describe_files(texts)) == [
        f"Read {paths[0]}: 2 sentences, as utf-8.",
        f"Read {paths[1]}: 2 sentences, as cp1250.",
        '  cp1250 gives "Černá kočka leze přes plot". If that is wrong, pass --encoding.',
    ]
    assert "koèka" in read_texts(paths[1:], encoding="windows-1252").sentences[0]


def test_the_dropped_lines_are_written_with_their_places_as_text(tmp_path):
    (first := tmp_path / "a.txt").write_text("\n".join([*SENTENCES, SENTENCES[0], "", "?!"]))
    (second := tmp_path / "b.csv").write_text('id,text\n1,=1+é\n\n2,"=1+é"\n', "utf-8")
    texts = read_texts([first, second])
    corpus = build_corpus(texts.sentences, Text())
    assert next(describe_sentences(corpus)) == "Sentences: 109 kept (108 different), 3 dropped."
    write_dropped(tmp_path / "dropped.csv", corpus, texts)
    with (tmp_path / "dropped.csv").open(encoding="utf-8-sig", newline="") as file:
        assert list(csv.reader(file)) == [
            ["file", "line", "reason", "text"],
            [str(first), "111", "no words", "?!"],
            [str(second), "2", "under 5 words", "'=1+é"],
            [str(second), "4", "under 5 words", "'=1+é"],
        ]


def test_characters_are_not_counted_as_words():
    texts = [f"一只{thing}在{place}上" for thing in "猫狗马牛鸟" for place in "山路船车"]
    corpus = build_corpus(texts, Text(tokenizer="scripts", min_words=1, min_count=1))
    assert describe_vocabulary(corpus) == "Words and characters: 13."
