import pytest

from gatecap_trainer.evaluation.confidence import (
    calibration_error,
    invented_among_confident,
    reliability,
    word_measures,
)
from gatecap_trainer.evaluation.results import Result, ScoredWord
from gatecap_trainer.evaluation.right_words import is_content_word, right_words
from gatecap_trainer.readers.photo_index import Photo


@pytest.mark.parametrize(
    ("caption", "references", "tags", "wrong"),
    [
        ("red knives", ["A red knife."], [], ""),
        ("red mouse", ["two mice"], [], "red"),
        ("woman on sofa", ["on couches"], ["person"], ""),
        ("man's kite", ["a man"], [], "kite"),
        ("hot dog", ["a puppy"], ["dog"], "hot dog"),
        ("hot dog", ["lunch"], ["hot dog"], ""),
        ("orange cat", ["a kitten"], ["orange"], "orange"),
        ("black cats", ["a black-and-white dog"], [], "cats"),
        ("sitting", ["she sits"], [], "sitting"),
    ],
)
def test_right_words(caption, references, tags, wrong):
    judged = zip(caption.split(), right_words(caption.split(), references, tags), strict=True)
    assert [word for word, is_right in judged if not is_right] == wrong.split()


def test_content_words():
    words = ["There", "are", "two", "red", "cats", "sitting", "next", "to", "each", "other"]
    assert list(filter(is_content_word, words)) == ["two", "red", "cats", "sitting"]


def test_each_auroc_has_its_own_words():
    words = [
        ("a", False, 0.0),
        ("red", False, 0.95),  # wrong
        ("cat", True, 0.9),
        ("sitting", False, None),
        ("near", False, None),
        ("kite", True, 0.5),  # wrong
        ("grass", False, 0.2),
    ]
    scored = tuple(ScoredWord(*word) for word in words)
    result = Result(Photo("a.jpg"), "", ["a pet on grass"], words=scored)
    measures = word_measures([(result, ["cat"])] * 5)
    assert measures["object_word_auroc"] == 1
    assert measures["content_word_auroc"] == 1 / 4
    assert measures["content_words_scored"] == 4 / 5
    gaps = [0.8, 0.8, 0.15, 0.5, 0.5, 0.1, 0.1, 0.425, 0.95, 0.95]  # bins of two, with no "a"
    assert measures["calibration_error"] == pytest.approx(sum(gaps) / 10)


def test_bins_have_equal_counts_and_not_equal_widths():
    # In one wide bin the two halves' errors would cancel.
    scored = [(0.52, False)] * 50 + [(0.51, True)] * 50
    bins = reliability(scored)
    assert [(x["words"], x["right"]) for x in bins] == [(10, 1)] * 5 + [(10, 0)] * 5
    assert calibration_error(bins) == pytest.approx((0.49 + 0.52) / 2)
    assert calibration_error(reliability([(0.5, True), (0.5, False)] * 50)) == 0
    assert reliability(scored[:9]) == []


def test_invented_objects_in_the_more_confident_half():
    captions = [("a dog", 0.1), ("a cat", 0.9), ("a dog", None), ("a dog", 0.8), ("a dog", 0.2)]
    tagged = [(Result(Photo("a"), text, [], confidence=c), ["cat"]) for text, c in captions]
    assert invented_among_confident(tagged) == 1 / 2
    assert invented_among_confident(tagged[2:3]) is None
