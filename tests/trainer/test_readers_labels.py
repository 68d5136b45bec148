import json
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gatecap import SetupError
from gatecap.text.labels import Label
from gatecap_trainer.readers.labels import read_labels


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    folder = tmp_path_factory.mktemp("labels")

    def read(name, content, encoding="utf-8"):
        text = content if isinstance(content, str) else json.dumps(content)
        (folder / name).write_bytes(text.encode(encoding))
        return read_labels(folder / name)

    return read


LISTS = {
    "a.txt": "# Ours\nDivan: divans, Day_Bed  # two forms\n\ncrêpe\ncrêpe\n",
    "a.json": ["divan: divans, day bed", "Crêpe"],
    "records.json": {
        "labels": [{"name": "divan", "forms": ["divans", "day bed"]}, {"name": "crêpe"}]
    },
    "a.csv": "Name;Forms\r\ndivan;divans, day bed\r\ncrêpe;\r\n",
    "column.csv": 'label\n"divan: divans, day bed"\ncrêpe\n',
}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("name", LISTS)
def test_every_layout_gives_the_same_list(read, name, encoding):
    file = read(name, LISTS[name], encoding)
    assert file.labels == (Label("divan", ("divans", "day bed")), Label("crêpe", ("crêpes",)))
    assert file.tags is None
    assert file.tags_for("a.jpg") is None


def test_names_without_forms_get_regular_plurals(read):
    labels = read("a.txt", "winch\npulley\ngantry\npliers\nкот\ngravel:\n").labels
    assert [label.forms for label in labels] == [
        *[("winches",), ("pulleys",), ("gantries",)],
        *[(), (), ()],
    ]


def test_known_names_get_the_built_in_forms_with_cocos_first(read):
    person, leaf = read("a.txt", "person\nleaf\n").labels
    assert {"people", "woman"} <= set(person.forms)
    assert leaf.forms == ("leaves",)


def test_a_narrower_label_keeps_its_forms(read):
    person, man = read("a.txt", "person\nman\n").labels
    assert "men" in man.forms
    assert not {"man", "men"} & set(person.forms)


def test_a_label_is_not_taken_for_a_heading(read):
    assert len(read("a.csv", "name\ncat\npicture\ndog\n").labels) == 3
    assert read("a.txt", "painting: paintings, picture\ncat: cats, kitty\n").tags is None
    assert read("a.csv", "a.jpg,cat\nb.jpg,picture\nc.jpg,dog\n").tags_for("a.jpg") == ("cat",)


TAGS = {
    "counts.json": {"9": {"cat": 2, "Hot Dog": 1, "dog": 0}, "10": {}},
    "names.json": {"009.jpg": ["cat", "hot_dog"], "010.jpg": []},
    "stems.json": {"009": "cat, hot dog", "010": None},
    "records.jsonl": '{"id": 9, "tags": ["cat", "hot dog"]}\n{"id": 10, "tags": []}\n',
    "results.json": [
        {"file_name": "009.jpg", "objects": [{"label": "cat"}, {"label": "hot dog"}]},
        {"file_name": "010.jpg", "objects": []},
        {"file_name": "011.jpg", "error": "cut short"},
    ],
    "instances.json": {
        "images": [{"id": 1, "file_name": "009.jpg"}, {"id": 2, "file_name": "010.jpg"}],
        "categories": [{"id": 5, "name": "cat"}, {"id": 6, "name": "hot dog"}],
        "annotations": [{"image_id": 1, "category_id": number} for number in (5, 6, 5)],
    },
    "cells.csv": 'My tags\n\nFile Name,Tags\n009.JPG,"cat, hot dog"\n010.jpg,n/a\n',
    "pandas.csv": ",image,labels\n0,009.jpg,\"['cat', 'hot dog']\"\n1,010.jpg,[]\n",
    "long.tsv": "image_id\tlabel\tcount\n9\tcat\t1\n9\thot dog\t2\n10\tcat\t0\n",
    "wide.csv": "photo;cat;hot dog\n009.jpg;1,0;yes\n010.jpg;0;\n",
    "headless.csv": "009.jpg,cat\n009.jpg,hot dog\n010.jpg,\n",
}


@pytest.mark.parametrize("name", TAGS)
def test_every_layout_gives_the_same_tags(read, name):
    file = read(name, TAGS[name])
    assert [label.name for label in file.labels] == ["cat", "hot dog"]
    assert "hotdogs" in file.labels[1].forms
    assert file.tags_for("trip/009.jpg") == ("cat", "hot dog")
    assert file.tags_for("010.jpg") == ()
    assert file.tags_for("011.jpg") is None


def test_photos_are_told_apart_by_folder_and_name(read):
    file = read("a.json", {"a\\1.jpg": ["cat"], "b/1.jpg": ["dog"], "cat_2.jpg": ["cat"]})
    assert file.tags_for("a/1.jpg") == ("cat",)
    assert file.tags_for("photos/b/1.jpg") == ("dog",)
    assert file.tags_for("c/1.jpg") is None
    assert file.tags_for("dog_2.jpg") is None
    with pytest.raises(SetupError, match="could be any of"):
        file.tags_for("1.jpg")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.txt", "# nothing\n", "holds no labels"),
        ("a.txt", "cat\ndog, bird\n", "line 2: .* several labels"),
        ("a.txt", "couch: seat\nchair: seat\n", '"seat" to both "couch" and "chair"'),
        ("a.txt", "cat\n12\n", 'line 2: "12" is not a name'),
        ("a.csv", "name\na.jpg\n", '"a.jpg" is not a name'),
        ("a.csv", "Breed\nbeagle\npug\n", 'no column "name"; line 1 has "Breed"'),
        ("a.csv", "No.,Breed\n1,beagle\n", 'line 1 has "No.", "Breed"'),
        ("a.csv", "image,cat\na.jpg,many\n", 'line 2: "many" is not a count'),
        ("a.csv", "image,tags\n,cat\n", "line 2: the row names no photo"),
        ("a.json", {"a.jpg": [3]}, "3 is not a name"),
        ("a.json", [{"tags": ["cat"]}], "entry 1: .* names no photo"),
        ("a.json", {"annotations": [{"caption": "a cat"}]}, "not a COCO instances file"),
        ("a.json", {"categories": [], "annotations": [{"category_id": 4}]}, "category '4'"),
        (
            "a.json",
            {"categories": [{"id": 4}], "annotations": [{"image_id": 1, "category_id": 4}]},
            "is not a name",
        ),
    ],
)
def test_an_unclear_file_gets_its_cause(read, name, content, message):
    with pytest.raises(SetupError, match=message):
        read(name, content)


names = st.sampled_from(["person", "man", "men", "dog", "puppy", "hot dog", "crêpe", "crêpes"])


@given(st.dictionaries(st.integers(0, 999), st.sets(names, min_size=1), min_size=1))
def test_json_and_csv_agree_and_no_form_has_two_labels(read, tags):
    from_json = read("a.json", {key: list(own) for key, own in tags.items()})
    rows = "".join(f"{key:012}.jpg,{';'.join(own)}\n" for key, own in tags.items())
    from_csv = read("a.csv", f"file,tags\n{rows}")
    assert from_json.labels == from_csv.labels
    for key, own in tags.items():
        path = f"{key:012}.jpg"
        assert from_json.tags_for(path) == from_csv.tags_for(path) == tuple(sorted(own))
    forms = [form for label in from_csv.labels for form in (label.name, *label.forms)]
    assert len(forms) == len(set(forms))


keys = st.sampled_from(["id", "name", "tags", "forms", "images", "annotations", "categories", ""])
any_json = st.recursive(
    st.none() | st.integers() | keys,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(keys, inner, max_size=3),
    max_leaves=8,
)


@given(any_json.map(json.dumps) | st.lists(keys | st.sampled_from(",;:\n1")).map("".join))
def test_any_content_gives_labels_or_a_message(read, content):
    for name in ("a.json", "a.csv", "a.txt"):
        with suppress(SetupError):
            assert read(name, content).labels
