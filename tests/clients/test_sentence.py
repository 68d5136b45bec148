"""`sentence` in a job's outputs, and what becomes of it when people edit them."""

import shutil
from pathlib import Path

import pytest

from gatecap import Captioner
from support.outputs import FLAGS, captions, edit

ROWS = ["out.csv", "out.jsonl"]


@pytest.fixture
def spelt_job(job, spelt_bundle):
    def start(kind):
        again = job(kind, model=spelt_bundle)
        return lambda *flags: again(*flags, model=spelt_bundle)

    return start


@pytest.mark.parametrize("kind", FLAGS)
def test_xmp_has_the_sentence_and_what_programs_read_keeps_the_text(spelt_job, spelt_bundle, kind):
    again = spelt_job(kind)
    own = Captioner.load(spelt_bundle, precision="fp32").caption("photos/a.jpg")
    assert own.sentence == f"{own.text.title()}."
    assert captions(kind)["a.jpg"] == (own.sentence if kind == "xmp" else own.text)
    if kind in ROWS:
        assert captions(kind, "sentence")["a.jpg"] == own.sentence
    assert "3 done" in again("--restart")


@pytest.mark.parametrize("field", ["text", "sentence"])
@pytest.mark.parametrize("kind", ROWS)
def test_an_edit_of_either_field_reaches_both_and_xmp(spelt_job, caption, kind, field):
    again = spelt_job(kind)
    before, opened = captions(kind, "sentence"), Path(kind).read_bytes()
    # The second time, from an editor that has not reloaded the file.
    for mine in ("Zoë, at dusk.", "Zoë at dawn!"):
        Path(kind).write_bytes(opened)
        edit(kind, "a.jpg", mine, field)
        again()
        assert captions(kind)["a.jpg"] == mine
        assert captions(kind, "sentence") == before | {"a.jpg": mine}
    caption("photos", "--from", kind, "-f", "xmp", model=None)
    assert captions("xmp") == before | {"a.jpg": mine}


def test_an_edit_of_both_fields_keeps_both(spelt_job, caption):
    again = spelt_job("out.csv")
    edit("out.csv", "a.jpg", "my cat")
    edit("out.csv", "a.jpg", "My cat.", "sentence")
    again()
    again()
    assert [captions("out.csv", x)["a.jpg"] for x in ("text", "sentence")] == ["my cat", "My cat."]
    caption("photos", "--from", "out.csv", "-f", "xmp", model=None)
    assert captions("xmp")["a.jpg"] == "My cat."


def test_a_csv_without_the_column_gains_it_with_the_first_sentence(job, spelt_bundle):
    again, path = job("out.csv"), Path("out.csv")
    lines = path.read_text().splitlines()
    assert lines[0].endswith(',"sentence","gatecap_id"')
    path.write_text("".join(line.rsplit(",", 2)[0] + "\n" for line in lines))
    again()
    assert "sentence" not in path.read_text()
    again("--restart", model=spelt_bundle)
    assert all(x.endswith(".") for x in captions("out.csv", "sentence").values())


def test_a_chinese_csv_with_no_state_is_read_whole(job, caption, chinese_bundle):
    job("out.csv", model=chinese_bundle)
    texts = captions("out.csv")
    shutil.rmtree(".gatecap")
    edit("out.csv", "a.jpg", mine := "我" * len(texts["a.jpg"]))
    edited, record, _ = caption("photos", "--from", "out.csv", "-f", "jsonl", model=None).records
    assert [x["word"] for x in record["words"]] == list(texts["trip/b.jpg"])
    assert record["words"][0]["gate"] is not None
    assert (record["sentence"], edited["sentence"]) == (texts["trip/b.jpg"] + "。", mine)
