import json
from itertools import permutations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from gatecap import SetupError
from gatecap_trainer.papers.study.pairs import Pairs, read_counts
from gatecap_trainer.papers.study.representations import reduce
from gatecap_trainer.papers.study.retrieval import most_agreed, retrieval_measures
from gatecap_trainer.readers.photo_index import Photo
from support.tiny_training import COLOURS

TINY = ["decoder.width=32", "decoder.embedding_width=16", "text.min_count=1"]
TINY += ["fitting.least_steps=80", "fitting.batch_size=32", "fitting.learning_rate=0.02"]


@pytest.fixture
def study(in_process, capsys, monkeypatch, tmp_path):
    monkeypatch.setenv("GATECAP_CACHE", str(tmp_path / "cache"))
    # Java would start several times for each row, and has its own tests.
    monkeypatch.setattr("gatecap_trainer.evaluation.scores.has_java", lambda: False)

    def run(*arguments, settings=()):
        changes = [part for setting in (*TINY, *settings) for part in ("--set", setting)]
        in_process("study", "representations", *arguments, *changes)
        return capsys.readouterr().out

    return run


@pytest.fixture
def objects(tmp_path):
    """Only the counts tell which of a photo's two objects comes first."""
    records = [
        {"id": at, "objects": {one: 2, other: 1}, "captions": [f"two {one}s near a {other}"] * 2}
        for at, (one, other) in enumerate(list(permutations(COLOURS, 2)) * 20)
    ]
    (path := tmp_path / "objects.jsonl").write_text("\n".join(map(json.dumps, records)))
    return path


def test_a_row_scores_by_what_it_tells_of_the_photo(study, objects, caplog):
    rows = json.loads(study("--objects", objects, "--json"))
    cider = {name: measures["CIDEr"] for name, measures in rows.items()}
    assert "trains on pairs" in caplog.text
    assert cider["gold-counts"] > cider["gold-binary"] + 2 > cider["random"] + 2
    assert cider["pseudorandom-counts"] == pytest.approx(cider["gold-counts"], abs=0.5)
    assert cider["pseudorandom-binary"] < cider["pseudorandom-counts"] - 2
    best = rows["gold-counts"]
    assert (best["train_photos"], best["test_photos"], best["copied"]) == (192, 36, 1)

    caplog.clear()
    again = study("--objects", objects, "--only", "gold-counts", "--json")
    assert json.loads(again) == {"gold-counts": best}
    assert "epoch 1" not in caplog.text


def test_rows_from_pixels_reach_another_domain_and_the_figure(study, world, tmp_path):
    references = json.loads(world.references.read_text())
    other, figure = tmp_path / "other.json", tmp_path / "maps.png"
    other.write_text(json.dumps({name: ["a small gnu near the yak"] for name in references}))
    rows = ["softmax", "penultimate", "detected-counts", "ica", "siglip", "photo-gold-counts"]
    models = ["encoder.name=timm/test_resnet", "encoder.random_weights=true"]
    models += [f"detector.tagger.name={world.siglip}", f"detector.box.name={world.detr}"]
    arguments = ["--images", world.photos, "--captions", world.references, "--counts", world.tags]
    arguments += ["--other-images", world.photos, "--other-captions", other, "--figure", figure]
    settings = [*models, "detector.box_size=64", "fitting.least_steps=10"]
    found = json.loads(study(*arguments, "--only", ",".join(rows), "--json", settings=settings))
    assert list(found) == rows
    assert found["siglip"]["unknown_words"] == 0
    assert found["siglip"]["other_unknown_words"] == pytest.approx(2 / 6)
    assert "other_CIDEr" not in found["photo-gold-counts"]
    assert len(Image.open(figure).getcolors(2**24)) > 100

    with pytest.raises(SetupError, match="--overwrite"):
        study(*arguments, settings=settings)
    table = study(*arguments[:-2], "--only", "penultimate", settings=settings).splitlines()
    assert "Paper's CIDEr" in table[0]
    assert table[-1].split()[:3] == ["penultimate", "29", "74"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "nothing to study"),
        (["--objects", "x", "--only", "gold"], "Choose from random, gold-binary"),
        (["--objects", "x", "--only", "pca"], "pca needs --images"),
        (["--images", "x"], "goes with --captions"),
    ],
)
def test_a_mistake_is_named(study, arguments, cause):
    with pytest.raises(SetupError, match=cause):
        study(*arguments)


@given(st.sets(st.text(st.characters(codec="utf-8"), max_size=4), min_size=20, max_size=60))
def test_a_photo_is_in_one_part_whatever_the_order(names):
    parts = []
    for order in (sorted(names), sorted(names, reverse=True)):
        parts.append([[order[at] for at in part] for part in Pairs(order, []).split()])
    assert parts[0] == parts[1]
    assert all(parts[0])
    assert sorted(name for part in parts[0] for name in part) == sorted(names)


@pytest.mark.parametrize("method", ["pca", "ica", "ppca"])
def test_a_reduction_keeps_the_signal_and_learns_nothing_from_test_photos(method):
    random = np.random.default_rng(0)
    signal = random.laplace(size=(200, 3))
    values = signal @ random.normal(size=(3, 12)) + 0.01 * random.normal(size=(200, 12))
    train = list(range(150))
    reduced = reduce(values, train, method)
    assert reduced.shape == (200, 6)
    inputs = np.column_stack([reduced, np.ones(200)])
    assert np.abs(inputs @ np.linalg.lstsq(inputs, signal)[0] - signal).max() < 0.1
    values[150:] *= 10
    np.testing.assert_allclose(reduce(values, train, method)[train], reduced[train], atol=1e-5)


def test_retrieval_is_measured_on_words_alone():
    nearest = [
        ["A red bus.", "a dog on a bed", "a dog on a couch", "a cat on a couch"],
        ["two boats at sea", "two boats at a dock", "a boat at a dock", "one kite"],
    ]
    assert most_agreed(nearest) == ["a dog on a couch", "two boats at a dock"]
    references = [["a dog on a couch"], ["two boats at a dock"]]
    measures = retrieval_measures(["a red bus", "a gnu"], references, nearest, nearest[0])
    assert measures["copied"] == 0.5
    assert measures["neighbours_CIDEr"] == pytest.approx(10)


@pytest.mark.parametrize(
    "content",
    [
        '{"7": {"Dog": 2, "boat": 1, "cat": 0}}',
        '{"0007.jpg": ["dog", "boat", "dog"]}',
        '[{"image_id": 7, "objects": {"dog": 2, "boat": 1}}]',
        '\ufeff{"id": 7, "Objects": {"dog ": 2, "boat": 1}}\r\n{"id": 8, "objects": {}}\r\n',
    ],
)
def test_every_layout_gives_the_same_counts(tmp_path, content):
    (path := tmp_path / "counts.json").write_text(content, encoding="utf-8")
    assert read_counts(path).get(Photo("0007.jpg")) == {"dog": 2, "boat": 1}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('{"7": {"dog": "many"}}', 'photo "7".*is not counts'),
        ('{"7": {"dog": -1}}', "is not counts"),
        ('[{"id": 7, "things": {}}]', 'no "objects" among'),
        ('{"7": {}}', "names no object"),
    ],
)
def test_unclear_counts_get_their_cause(tmp_path, content, cause):
    (path := tmp_path / "counts.json").write_text(content)
    with pytest.raises(SetupError, match=cause):
        read_counts(path)
