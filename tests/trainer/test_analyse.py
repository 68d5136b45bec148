import json

import pytest
from PIL import Image
from typer.testing import CliRunner

from gatecap import SetupError
from gatecap.text.labels import Label, LabelTable
from gatecap_trainer.commands.analyse import app
from gatecap_trainer.evaluation.figures import draw_gates
from gatecap_trainer.evaluation.results import Result
from gatecap_trainer.readers.photo_index import Photo

GATED = [
    {"file_name": name, "text": text, "words": [{"word": w, "gate": 0.5} for w in text.split()]}
    for name, text in [("a.jpg", "a cat on a dog"), ("b.jpg", "a $\\nope$ field")]
]
FILES = {
    "gated.jsonl": "\n".join(map(json.dumps, GATED)),
    "plain.json": json.dumps([{"file_name": f"{name}.jpg", "caption": "cats"} for name in "ab"]),
    "references.json": json.dumps({"a.jpg": ["a cat sleeps", "a pet"], "b.jpg": ["a dog"]}),
    "tags.json": json.dumps({"a.jpg": ["cat"], "b.jpg": ["dog"]}),
    "corpus.txt": "A cat on a cat.\nA cat, a dog.\n",
}


@pytest.fixture
def analyse(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, text in FILES.items():
        (tmp_path / name).write_text(text)

    def analyse(arguments):
        line = f"{arguments} --references references.json --labels tags.json"
        return CliRunner().invoke(app, line, catch_exceptions=False).stdout

    return analyse


def test_matching_is_a_mean_over_caption_and_reference_pairs(analyse):
    matching = json.loads(analyse("gated.jsonl --json"))["gated.jsonl"]["matching"]
    # "a pet" names no tag and is left out. The cat is found and the dog of b.jpg is missed.
    assert matching["detected"] == {"precision": 0.5, "recall": 0.5, "f1": 0.5}
    # The dog is no tag of a.jpg, so there it is one of four other words.
    assert matching["others"] == pytest.approx(
        {
            "precision": (1 / 4 + 1 / 4 + 1 / 3) / 3,
            "recall": (1 / 2 + 1 / 2 + 1) / 3,
            "f1": (1 / 3 + 1 / 3 + 1 / 2) / 3,
        }
    )


def test_word_usage_counts_types_in_the_training_text(analyse):
    usage = json.loads(analyse("gated.jsonl --text corpus.txt --json"))["gated.jsonl"]["usage"]
    assert usage["objects"] == {"word_types": 2, "frequency": (3 + 1) / 2}
    assert usage["others"] == {"word_types": 4, "frequency": (4 + 1 + 0 + 0) / 4}


def test_files_stand_side_by_side(analyse):
    rows = [line.split() for line in analyse("gated.jsonl plain.json").splitlines()]
    assert ["Detected", "gated.jsonl", "50.0", "50.0", "50.0"] in rows
    assert ["Objects", "plain.json", "1", "-"] in rows


def test_the_figure_is_written_and_never_replaced_unasked(analyse, tmp_path):
    Image.new("RGB", (64, 48), (0, 255, 0)).save(tmp_path / "b.jpg", "PNG")
    figure = tmp_path / "gates.png"
    figure.write_text("mine")
    line = "gated.jsonl plain.json --figure gates.png --photo b --images ."
    with pytest.raises(SetupError, match="--overwrite"):
        analyse(line)
    assert figure.read_text() == "mine"
    analyse(f"{line} --overwrite")
    with Image.open(figure) as drawn:
        assert (0, 255, 0) in {colour for _, colour in drawn.convert("RGB").getcolors(1 << 24)}


def test_each_word_is_drawn_at_its_gate():
    photo = Photo("a.jpg")
    result = Result(photo, "a cat a", [], (("a", 0.1), ("cat", 0.9), ("a", 0.2)))
    (axes,) = draw_gates({"run": {photo: result}}, [photo], LabelTable([Label("cat")]), None).axes
    assert [label.get_text() for label in axes.get_xticklabels()] == ["a", "cat", "a"]
    assert list(axes.lines[0].get_ydata()) == [0.1, 0.9, 0.2]
    first, cat, last = map(tuple, axes.collections[0].get_facecolors())
    assert first == last != cat


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("plain.json --figure a.png", "no gates to draw"),
        ("gated.jsonl --figure a.doc", "End its name with"),
        ("gated.jsonl --figure absent/a.svg", "cannot write"),
        ("gated.jsonl --figure a.png --photo z.jpg", '"z.jpg" is not in all the results'),
        ("gated.jsonl --photo a.jpg", "Add --figure"),
    ],
)
def test_bad_requests_get_their_cause(analyse, arguments, message):
    with pytest.raises(SetupError, match=message):
        analyse(arguments)
