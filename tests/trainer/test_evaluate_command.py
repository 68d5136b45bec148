import json
import logging

import pytest
from typer.testing import CliRunner

from gatecap import SetupError
from gatecap_trainer.commands.evaluate import app
from gatecap_trainer.evaluation import results, scores
from support.commands import gatecap

THINGS = ["cat", "dog", "horse", "cow", "bird", "zebra", "bear", "sheep", "giraffe", "elephant"]
# As in Flickr8k, the names end in the same digit and the ids are unrelated to them.
NAMES = [f"{100 + number}_ab1.jpg" for number in range(10)]
TRUE = [f"a {thing} is here{number} now{number}" for number, thing in enumerate(THINGS)]


def record(number, text=None, **fields):
    text = TRUE[number] if text is None else text
    words = [{"word": word, "gate": 0.9 if word in THINGS else 0.1} for word in text.split()]
    return {"file_name": NAMES[number], "text": text, "words": words, **fields}


@pytest.fixture
def write(tmp_path):
    def write(name, value):
        lines = value if name.endswith("jsonl") else [value]
        (tmp_path / name).write_text("\n".join(map(json.dumps, lines)))
        return tmp_path / name

    return write


@pytest.fixture
def references(write):
    images = [{"id": number, "file_name": name} for number, name in enumerate(NAMES)]
    captions = [{"image_id": number, "caption": text} for number, text in enumerate(TRUE)]
    return write("references.json", {"images": images, "annotations": captions})


@pytest.fixture
def evaluate(write, references, monkeypatch):
    monkeypatch.setattr(scores, "has_java", lambda: False)  # Java takes a second to start

    def evaluate(records, *options, as_json=True):
        arguments = [write("results.jsonl", records), "--references", references, *options]
        arguments += ["--json"] * as_json
        output = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout
        return json.loads(output) if as_json else output

    return evaluate


def test_file_names_decide_before_image_ids(evaluate):
    named = [
        {"image_id": 1, "file_name": n, "caption": c} for n, c in zip(NAMES, TRUE, strict=True)
    ]
    numbered = [{"image_id": number, "caption": text} for number, text in enumerate(TRUE)]
    assert evaluate(named[::-1]) == evaluate(numbered)
    assert evaluate(named)["CIDEr"] == pytest.approx(10)
    assert not {"gate_auroc", "invented_objects", "distinct_first_500"} & evaluate(named).keys()


def test_records_give_every_measure(evaluate, write):
    texts = ["the kite"] * 2 + TRUE[2:]
    records = [
        record(n, text, familiarity=n / 10, objects=[{"label": THINGS[n]}, {"label": "sofa"}])
        for n, text in enumerate(texts)
    ]
    tags = write("tags.json", {name: [thing] for name, thing in zip(NAMES, THINGS, strict=True)})
    report = evaluate(records, "--labels", tags)
    assert report["CIDEr"] == pytest.approx(8)
    assert report["CIDEr_interval"] == pytest.approx([5, 10])
    assert report["invented_objects"] == 0.2
    assert report["distinct"] == 0.9
    assert report["gate_auroc"] == pytest.approx(0.9)  # each "kite" ties with the function words
    assert (report["detector_precision"], report["detector_recall"]) == (0.5, 1)
    fifths = report["CIDEr_by_familiarity"]
    assert [fifth["CIDEr"] for fifth in fifths] == pytest.approx([0, 10, 10, 10, 10])
    assert (fifths[0]["from"], fifths[0]["to"]) == (0, 0.1)

    shown = " ".join(evaluate(records, "--labels", tags, as_json=False).split())
    assert "CIDEr 800.0 95% interval 500.0 to 1000.0" in shown
    assert "invent an object 20.0%" in shown
    assert "Gate AUROC 0.900" in shown


def test_confidence_is_measured_and_drawn(evaluate, write, tmp_path):
    def said(number, thing, confidence):
        word = {"word": thing, "is_object": True, "confidence": confidence}
        return record(number, thing, words=[word], confidence=confidence)

    records = [said(n, THINGS[n], 0.9) if n % 2 else said(n, "kite", 0.3) for n in range(10)]
    tags = write("tags.json", {name: ["bench"] for name in NAMES})
    options = "--labels", tags, "--metrics", "rouge", "--figure", tmp_path / "curve.svg"
    shown = " ".join(evaluate(records, *options, as_json=False).split())
    assert "invent an object 50.0% The same, in the more confident half 0.0%" in shown
    assert "object words 1.000 Confidence AUROC, content words 1.000" in shown
    assert "Calibration error 0.200" in shown
    assert "Calibration error 0.200, on 10 words" in (tmp_path / "curve.svg").read_text()
    with pytest.raises(SetupError, match="--overwrite"):
        evaluate(records, *options)
    with pytest.raises(SetupError, match="fewer than ten words have a confidence"):
        evaluate([record(0)], *options, "--overwrite")


def test_null_fields_are_passed_over(evaluate):
    word = {"word": "cat", "gate": None, "confidence": None}
    blank = {"familiarity": None, "confidence": None, "words": [word]}
    report = evaluate([record(number, **blank) for number in range(10)])
    assert not {"gate_auroc", "CIDEr_by_familiarity", "content_words_scored"} & report.keys()


def test_distinct_among_the_first_500_goes_by_name(evaluate, write):
    many = write("many.json", {f"{n:03}.jpg": [f"photo {n}"] for n in range(600)})
    records = [{"file_name": f"{n:03}.jpg", "text": f"a {max(n, 499)}"} for n in range(600)]
    report = evaluate(records[::-1], "--references", many, "--metrics", "rouge")
    assert (report["distinct"], report["distinct_first_500"]) == (101 / 600, 1 / 500)
    assert not {"CIDEr", "Bleu_1"} & report.keys()


def test_the_difference_is_paired_on_common_photos(evaluate, write):
    ours = [record(number, "" if number % 2 else None) for number in range(10)]
    same = evaluate(ours, "--against", write("same.jsonl", ours[:3:-1]))["against"]
    assert (same["photos"], same["difference_interval"]) == (6, [0, 0])
    better = write("better.jsonl", [record(number) for number in range(10)])
    behind = evaluate(ours, "--against", better)["against"]
    assert behind["difference"] == pytest.approx(-5)
    assert behind["difference_interval"][1] < 0


def test_photos_left_out_are_reported(evaluate, caplog, monkeypatch):
    monkeypatch.setattr(results, "logger", logging.getLogger("left_out"))
    failed = {"file_name": NAMES[2], "error": "cut short"}
    stranger = {"file_name": "999_cd3.jpg", "image_id": 3, "caption": "a cow"}
    assert evaluate([record(0), record(1), failed, stranger])["photos"] == 2
    assert "in place of a caption: 1 photo" in caplog.text
    assert 'no references: 1 photo ("999_cd3.jpg")' in caplog.text
    assert "results.jsonl: 8 photos" in caplog.text


@pytest.mark.parametrize(
    ("records", "options", "message"),
    [
        ([record(0), record(0)], [], "two captions for"),
        ([{"file_name": "z.jpg", "text": "a"}], [], "no photo of"),
        ([{"image_id": 1}], [], 'no "caption" or "text"'),
        ([{"caption": "a cat"}], [], "names no photo"),
        ([record(0, familiarity=float("nan"))], [], "not a finite number"),
        ([record(0, confidence=88)], [], "88 is not from 0 to 1"),
        ([record(0, words=["cat"])], [], '"words"'),
        ([record(0)], ["--metrics", "cidre"], 'no metric "cidre"'),
        ([record(0)], ["--metrics", "METEOR"], "meteor needs Java"),
    ],
)
def test_bad_input_gets_its_cause(evaluate, records, options, message):
    with pytest.raises(SetupError, match=message):
        evaluate(records, *options)


def test_labels_must_be_these_photos_tags(evaluate, write):
    with pytest.raises(SetupError, match="plain list"):
        evaluate([record(0)], "--labels", write("list.json", ["cat"]))
    with pytest.raises(SetupError, match="lists none of the photos"):
        evaluate([record(0)], "--labels", write("tags.json", {"z.jpg": ["cat"]}))


def test_the_real_command_loads_no_torch(write, references):
    path = write("results.jsonl", [record(0), record(1)])
    options = "--references", references, "--metrics", "cider", "--json"
    done = gatecap("evaluate", path, *options, env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert json.loads(done.stdout)["gate_auroc"] == 1
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "pycocoevalcap" in imported
    assert not {"torch", "spacy", "matplotlib"} & imported


def test_chinese_is_scored_by_characters_and_the_report_says_so(evaluate, write, tmp_path):
    texts = [f"一只{thing}在这里" for thing in "猫狗马牛鸟鱼熊羊鹿象"]
    write("references.json", {name: [f"{x}。"] for name, x in zip(NAMES, texts, strict=True)})
    words = [{"word": "猫", "confidence": 0.9}, {"word": "车", "confidence": 0.1}]
    records = [record(0, "猫车", words=words), *(record(at, texts[at]) for at in range(1, 10))]
    report = evaluate(records)
    assert (report["tokeniser"], report["content_word_auroc"]) == ("characters", 1)
    assert "each character is scored as a word" in evaluate(records, as_json=False)
    (tmp_path / "subjects.csv").write_text(f"file,name\n{NAMES[1]},狗\n{NAMES[2]},斑马\n")
    assert evaluate(records, "--subjects", tmp_path / "subjects.csv")["subject_named"] == 0.5
