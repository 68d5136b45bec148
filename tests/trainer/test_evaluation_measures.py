import json

import numpy as np
import pytest

from gatecap import SetupError
from gatecap_trainer.evaluation.grounding import detector_scores, gate_auroc, invented_share
from gatecap_trainer.evaluation.references import read_references
from gatecap_trainer.evaluation.report import bootstrap_interval
from gatecap_trainer.evaluation.results import Result
from gatecap_trainer.readers.photo_index import Photo


def result(text="", references=(), **fields):
    return Result(Photo("a.jpg"), text, list(references), **fields)


@pytest.mark.parametrize(
    ("text", "tags", "references", "invents"),
    [
        ("two women on a sofa", ["person", "couch"], [], False),
        ("a man and a puppy", ["person"], [], True),
        ("a man and a puppy", ["person"], ["someone walks the dogs"], False),
        ("a hot dog", ["dog"], [], True),
        ("a dog", ["hot dog"], ["a hot dog"], True),
        ("a man's hat", [], [], True),
        ("a baby elephant by the train tracks", ["elephant"], [], False),
        ("an orange and white cat", ["cat"], [], False),
        ("an orange on a plate", [], [], True),
    ],
)
def test_invented_objects(text, tags, references, invents):
    assert invented_share([(result(text, references), tags)]) == invents


def test_gate_auroc_sets_object_words_against_function_words():
    gates = (("a", 0.1), ("big", 0.0), ("hot", 0.9), ("dog", 0.3), ("on", 0.5), ("grass", 0.0))
    assert gate_auroc([result(gates=gates)]) == 3 / 4
    assert gate_auroc([result(gates=(("dog", 0.9),)), result("a dog")]) is None


def test_the_detector_is_scored_on_cocos_categories():
    first = result(objects=("man", "tennis player", "clock tower", "beach", "fire truck"))
    tagged = [(first, ["person", "car"]), (result(objects=()), ["dog", "cat"])]
    assert detector_scores(tagged) == (1 / 2, 1 / 4)
    assert detector_scores([(result(), ["dog"])]) is None


def test_the_interval_is_seeded_and_as_wide_as_theory_says():
    values = np.random.default_rng(1).normal(size=400)
    margin = 1.96 * values.std() / 20
    interval = bootstrap_interval(values)
    assert interval == bootstrap_interval(values)
    assert interval == pytest.approx([values.mean() - margin, values.mean() + margin], abs=0.005)


REFERENCES = {
    "coco.json": json.dumps(
        {
            "images": [{"id": 7, "file_name": "COCO_val2014_000000000007.jpg"}],
            "annotations": [{"image_id": 7, "caption": c} for c in ("A cat.\n", "", "Un café")],
        }
    ),
    "bare.json": '{"annotations": [{"image_id": "7", "captions": ["A cat.", "Un café"]}]}',
    "karpathy.json": json.dumps(
        {"images": [{"filename": "7.jpg", "sentences": [{"raw": "A cat."}, {"raw": "Un café"}]}]}
    ).replace("7.jpg", "000000000007.jpg"),
    "keyed.json": '{"000000000007.jpg": ["A cat.", "Un café"]}',
    "rows.jsonl": '{"image_id": 7, "caption": "A cat."}\n{"image_id": 7, "caption": "Un café"}',
    "rows.txt": "Image,Caption\n000000000007.jpg,A cat.\n000000000007.jpg,Un café\n",
}


@pytest.mark.parametrize("name", REFERENCES)
def test_every_layout_gives_the_same_references(tmp_path, name):
    (tmp_path / name).write_text(REFERENCES[name], encoding="utf-16")
    references = read_references(tmp_path / name)
    assert references.for_photo("val/000000000007.jpg") == ["A cat.", "Un café"]
    assert references.for_photo("000000000017.jpg") is None


def test_an_instances_file_is_not_references(tmp_path):
    (tmp_path / "a.json").write_text('{"annotations": [{"image_id": 7, "category_id": 1}]}')
    with pytest.raises(SetupError, match='expected a "caption"'):
        read_references(tmp_path / "a.json")
