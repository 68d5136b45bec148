"""The built-in label lists."""

from collections import Counter

import pytest

from gatecap import SetupError
from gatecap.text.labels import LabelTable
from gatecap.text.vocabulary import split_words
from gatecap_trainer.readers.labels import builtin_labels, read_labels


def names(labels):
    return {label.name for label in labels}


def named(list_name, sentence):
    table = LabelTable(builtin_labels(list_name))
    return [table.labels[mention.label].name for mention in table.mentions(split_words(sentence))]


@pytest.mark.parametrize("name", ["everyday", "coco"])
def test_each_form_has_one_label(name):
    forms = Counter(form for label in builtin_labels(name) for form in (label.name, *label.forms))
    assert [form for form, count in forms.items() if count > 1] == []


def test_the_everyday_list_holds_cocos_categories():
    assert len(builtin_labels("coco")) == 80
    assert 500 <= len(builtin_labels("everyday")) <= 600
    assert names(builtin_labels("coco")) <= names(builtin_labels("everyday"))


def test_coco_names_are_those_of_the_data_set(shared):
    tags = read_labels(shared / "data/coco/object_counts.json")
    assert set(tags.labels) == set(builtin_labels("coco"))


def test_people_differ_in_captions_and_not_in_cocos_categories():
    sentence = "Men, a woman and children on sofas with hot dogs"
    assert named("everyday", sentence) == ["man", "woman", "child", "couch", "hot dog"]
    assert named("coco", sentence) == ["person", "person", "person", "couch", "hot dog"]


def test_an_unknown_list_is_refused():
    with pytest.raises(SetupError, match='Choose from "coco", "everyday"'):
        builtin_labels("../coco")
