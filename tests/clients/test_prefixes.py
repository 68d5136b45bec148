"""`gatecap caption --prefixes`."""

import json
from pathlib import Path

import pytest

from support.gateway import running_gateway
from support.outputs import FLAGS, captions, edit

TABLE = "file,prefix\na.jpg,H&M\ntrip/b.jpg,Émile’s\n"
FROM_TABLE = ("--prefixes", "prefixes.csv")


def write(table, encoding="utf-8"):
    Path("prefixes.csv").write_bytes(table.encode(encoding))


@pytest.fixture
def sentences(caption, add_photos, spelt_bundle):
    add_photos("a.jpg", "trip/a.jpg", "trip/b.jpg")

    def run(*flags, model=spelt_bundle, **options):
        done = caption("photos", "-f", "jsonl", *FROM_TABLE, *flags, model=model, **options)
        return [x.get("sentence") or x["error"] for x in done.records]

    return run


@pytest.mark.parametrize(
    ("table", "encoding"),
    [
        (TABLE, "utf-8"),
        (
            "Stock\r\nSKU;File Name;Prefix\r\n1;A.JPG;H&M\r\n;;\r\n2;trip\\b.jpg; Émile’s\r\n",
            "cp1252",
        ),
        ("Brand\tImage\rH&M\t./photos/a.jpg\rÉmile’s\tb\r", "utf-16"),
        ("a.jpg,H&M\nb.jpg,Émile’s\ntrip/a.jpg,\n", "utf-8-sig"),
        (
            '{"file_name": "a.jpg", "prefix": "H&M"}\n{"prefix": "Émile’s", "file": "b.jpg"}',
            "utf-8",
        ),
    ],
)
def test_each_photo_gets_its_own_prefix(sentences, caplog, table, encoding):
    write(table, encoding)
    assert [x.split()[0] for x in sentences("--prefix", "Other")] == ["H&M", "Other", "Émile’s"]
    assert "match" not in caplog.text


def test_a_code_page_is_shown_with_an_example(sentences, caplog):
    write("file,prefix\na.jpg,Crème Brûlée\n", "cp1252")
    assert sentences()[0].startswith("Crème Brûlée ")
    assert 'read as cp1252, which gives "a.jpg,Crème Brûlée"' in caplog.text


def test_a_gateway_gives_the_same_and_a_bad_prefix_fails_alone(sentences, spelt_bundle):
    write(f"{TABLE}trip/a.jpg,far too many words for this\n")
    local = sentences("--max-words", 5, expect=1)
    assert local[0].startswith("H&M ") and "max_words is 5" in local[1]
    with running_gateway(spelt_bundle, "--precision", "fp32") as gateway:
        assert sentences("--max-words", 5, "--server", gateway.grpc, model=None, expect=1) == local


def test_rows_that_match_no_photo_or_several_are_reported(sentences, caplog):
    write("file,prefix\na,Both\ngone.jpg,Lost\n")
    assert [x.startswith("Both ") for x in sentences()] == [True, True, False]
    assert "1 row matches no photo: gone.jpg (line 3)" in caplog.text
    assert "1 row matches several photos: a (line 2)" in caplog.text


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ("", "it has no prefixes"),
        ("a.jpg\nb.jpg\n", "it has no prefixes"),
        ("file,brand,colour\na.jpg,x,y\n", 'columns "file" and "prefix"'),
        ("file,prefix\na.jpg,Smith, Jones\n", "line 2 has more than 2 cells. Put quotes"),
        ('file,prefix\na.jpg,"open\nb.jpg,x\n', "not valid CSV"),
        (f"{TABLE}A.jpg,Zara\n", "line 2 and line 4 give A.jpg different prefixes"),
        ("file,prefix\n,Zara\n", "line 2 has a prefix but no file"),
        (json.dumps({"file": "a.jpg", "prefix": ["x"]}), "must be text"),
    ],
)
def test_a_table_that_cannot_be_used_names_the_cause(caption, add_photos, table, cause):
    write(table)
    assert cause in caption(add_photos("a.jpg"), *FROM_TABLE, expect=2).stderr


@pytest.mark.parametrize("kind", ["out.csv", "sidecar", "xmp"])
def test_a_changed_prefix_redoes_its_photo_unless_a_person_has_edited_that(job, caption, kind):
    write(TABLE)
    again = job(kind, *FROM_TABLE)
    assert "0 done, 3 skipped" in again()
    edit(kind, "trip/b.jpg", "mine")
    write("file,prefix\na.jpg,Zara\ntrip/b.jpg,Zara\n")
    assert "1 done, 2 skipped" in again()
    assert captions(kind)["a.jpg"].startswith("zara ")
    assert captions(kind)["trip/b.jpg"] == "mine"
    assert '--prefixes was "given"' in caption("photos", *FLAGS[kind], expect=2).stderr


def test_a_converted_job_keeps_its_prefixes(job, caption):
    write(TABLE)
    job("out.csv", *FROM_TABLE)
    caption("photos", "--from", "out.csv", "-o", "out.jsonl", model=None)
    assert "0 done, 3 skipped" in caption("photos", "-o", "out.jsonl", *FROM_TABLE).stderr
    assert "prefix" not in Path("out.jsonl").read_text()
