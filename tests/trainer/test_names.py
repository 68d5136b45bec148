"""The built-in names, and the regions of a photo in which they are found."""

import pytest
import torch

from gatecap.text.labels import lineage
from gatecap_trainer.captioner.names import builtin_names
from gatecap_trainer.captioner.regions import cell_boxes
from gatecap_trainer.data.corpus import build_corpus
from gatecap_trainer.recipes.loading import load_recipe
from support.tiny_training import SENTENCES

NAMES = {name.label.name: name for name in builtin_names()}


def test_the_list_has_thousands_of_names_each_once_and_after_its_kind():
    assert len(NAMES) == len(builtin_names()) > 4000
    places = {name: at for at, name in enumerate(NAMES)}
    kinds = [places.get(name.kind, -1) for name in NAMES.values()]
    assert all(kind < at for at, kind in enumerate(kinds))
    chain = [list(NAMES)[x] for x in lineage(places["border collie"], kinds)]
    assert chain == ["border collie", "collie", "dog", "animal"]


@pytest.mark.parametrize(
    ("name", "plural", "prompt"),
    [
        ("goose", "geese", "a photo of a goose"),
        ("ostrich", "ostriches", "a photo of an ostrich"),
        ("unicycle", "unicycles", "a photo of a unicycle"),
        ("rice", "", "a photo of rice"),
        ("scissors", "scissors", "a photo of scissors"),
        ("crane", "cranes", "a photo of a crane (bird)"),
        ("bar chart", "bar charts", "a bar chart"),
    ],
)
def test_a_name_has_its_grammar(name, plural, prompt):
    assert (NAMES[name].plural, NAMES[name].prompt) == (plural, prompt)


def test_no_name_guesses_at_a_persons_origin_faith_or_health():
    people = {x for name in NAMES.values() if name.root == "person" for x in name.label.forms}
    guesses = {"monks", "nuns", "priests", "rabbis", "imams", "patients", "geishas", "gypsies"}
    assert "brides" in people
    assert not people & guesses


def test_lines_that_describe_no_picture_are_dropped():
    lines = ["There is no image here to provide a caption for.", "I am unable to see the image."]
    kept = "a computer screen is off with no picture"
    rules = load_recipe("default", ["text.min_count=1"]).text
    corpus = build_corpus([*SENTENCES, *lines, kept], rules)
    assert corpus.dropped == {"describing no picture": 2}
    assert kept in [sentence.plain for sentence in corpus.sentences]


def test_a_box_surrounds_the_cells_that_match():
    maps = torch.zeros(7, 7)
    maps[1:3, 4:7] = 1
    left, top, right, bottom = cell_boxes(maps.reshape(1, 49, 1), 6, 1.7)[0, 0].tolist()
    assert (left, top, right, bottom) == pytest.approx((4 / 7, 1 / 7, 1, 3 / 7), abs=0.1)
