import json

import pytest
from typer.testing import CliRunner

from gatecap import SetupError
from gatecap_trainer.commands.evaluate import app
from gatecap_trainer.evaluation.subjects import names_subject, read_subjects

SUBJECTS = (
    "file\tname\tsynonyms\n"
    "a.jpg\tcan opener\ttin opener|tin key\nb.jpg\tlion\t\nc.jpg\tcrème brûlée\t\nd.jpg\tpug\t\n"
)
CAPTIONS = {"a.jpg": "a tin key", "b.jpg": "two lions", "c.jpg": "", "d.jpg": "a small pug dog"}


@pytest.mark.parametrize(
    ("caption", "names", "is_named"),
    [
        ("a Border Collie.", ["border collie"], True),
        ("a collie", ["border collie"], True),
        ("a dog at the border", ["border collie"], False),
        ("a bucket", ["pail", "water bucket"], False),
        ("two water buckets", ["pail", "water bucket"], True),
        ("geese", ["goose"], True),
        ("some strawberries", ["strawberry"], True),
        ("three pocket knives", ["jackknife", "pocket knife"], True),
        ("a lion's mane", ["lion"], True),
        ("a dandelion", ["lion"], False),
        ("a snow plow", ["snowplow"], True),
        ("two icecreams", ["ice cream"], True),
        ("a go kart", ["go-kart"], True),
        ("a poster", ["four-poster"], False),
        ("an rv", ["camper", "R.V."], True),
        ("a corn field", ["acorn"], False),
        ("", ["lion"], False),
    ],
)
def test_what_counts_as_naming(caption, names, is_named):
    assert names_subject(caption, names) == is_named


@pytest.mark.parametrize(
    "saved",
    [
        SUBJECTS.replace("\t\n", "\n").replace("\n", "\r\n").encode("utf-16"),
        SUBJECTS.replace("\t", ";").encode("utf-8-sig"),
        ("My photos\n\n" + SUBJECTS.replace("file\tname", "File Name\tSubject")).encode(),
        SUBJECTS.replace("|", ", ").encode(),
    ],
    ids=["excel's text", "semicolons", "a title and other headings", "commas between synonyms"],
)
def test_a_table_as_people_save_it(tmp_path, saved):
    (path := tmp_path / "subjects.tsv").write_bytes(saved)
    subjects = read_subjects(path)
    assert subjects.for_photo("a.jpg") == ["can opener", "tin opener", "tin key"]
    assert subjects.for_photo("c.jpg") == ["crème brûlée"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a.jpg\tlion\n", "no header"),
        ("file\tcaption\na.jpg\ta lion\n", 'no "name" under "file", "caption"'),
        ("file\tname\n", "lists no photos"),
        ("file\tname\na.jpg\tlion\nb.jpg\t\n", 'photo "b.jpg": no "name"'),
        ("file\tname\na.jpg\tlion\na.jpg\tpug\n", '"a.jpg" is already "lion"'),
    ],
)
def test_a_bad_table_gets_its_cause(tmp_path, text, message):
    (path := tmp_path / "subjects.tsv").write_text(text)
    with pytest.raises(SetupError, match=message):
        read_subjects(path)


@pytest.fixture
def evaluate(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "subjects.tsv").write_text(SUBJECTS, encoding="utf-8")
    ours = [
        {"file_name": name, "text": text, "confidence": confidence}
        for (name, text), confidence in zip(CAPTIONS.items(), [0.9, 0.3, 0.4, None], strict=True)
    ]
    (tmp_path / "ours.json").write_text(json.dumps(ours))
    others = [{"file_name": name, "text": "a lion"} for name in CAPTIONS]
    (tmp_path / "others.json").write_text(json.dumps(others))
    return lambda line: CliRunner().invoke(app, line.split(), catch_exceptions=False).stdout


def test_the_command_needs_no_references(evaluate):
    assert json.loads(evaluate("ours.json --subjects subjects.tsv --json")) == {
        "subject_photos": 4,
        "subject_named": 0.75,
        "subject_named_interval": pytest.approx([0.301, 0.954], abs=1e-3),  # Wilson's
        "mean_words": 2.25,
        "subject_auroc": 0.5,
    }
    shown = " ".join(evaluate("ours.json --subjects subjects.tsv --against others.json").split())
    assert "Subject named 75.0% 95% interval 30.1 to 95.4" in shown
    assert "other results 25.0% 4 photos Difference in subjects named +50.0" in shown


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("ours.json", "--references or --subjects"),
        ("ours.json --subjects subjects.tsv --labels tags.json", "--labels needs --references"),
    ],
)
def test_the_command_says_what_it_lacks(evaluate, line, message):
    with pytest.raises(SetupError, match=message):
        evaluate(line)
