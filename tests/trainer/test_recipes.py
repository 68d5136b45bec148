import json
import re
import tomllib
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gatecap import SetupError
from gatecap.bundle.folder import Bundle
from gatecap_trainer import recipes
from gatecap_trainer.recipes.loading import load_recipe, parse_recipe
from gatecap_trainer.recipes.schema import Recipe

MINE = 'extends = "honda-b"\nname = "mine"  # café\n[fitting]\nepochs = 3\n'


def test_the_papers_settings():
    a, b = load_recipe("honda-a"), load_recipe("Honda-B")
    assert (a.decoder.cell, a.decoder.width, a.text.min_count) == ("lstm", 512, 40)
    assert (b.decoder.cell, b.decoder.width, b.text.min_count) == ("gru", 200, 5)
    for recipe in (a, b, load_recipe("honda-small"), load_recipe("honda-web")):
        assert (recipe.decoder.gate, recipe.fitting.gate_alpha) == ("constant", 16)


def test_honda_web_writes_from_imagenet_features_alone():
    web = load_recipe("honda-web")
    assert web.encoder.name.endswith("_in1k")
    # A veto would bring SigLIP into the captions, and the other detectors learn from COCO's labels.
    assert (web.detector.kind, web.detector.veto, web.decoder.sees) == ("tagger", 0, "image")


def test_the_default_model_is_the_recipe_shipped_exactly():
    shipped = Bundle.open().manifest.provenance["recipe"]
    assert load_recipe("shipped") == parse_recipe(shipped, "the bundle")


@pytest.mark.parametrize("name", ["default", "consensus"])
def test_the_recipe_states_every_setting_of_the_sections_that_it_uses(name):
    stated = tomllib.loads(Path(recipes.__file__).with_name(f"{name}.toml").read_text())
    unused = {"components", "random_weights", "tagger", "box", "box_size", "head_penalty"}
    for section, values in load_recipe(name).model_dump(exclude={"mining", "adversarial"}).items():
        assert section in stated
        if isinstance(values, dict):
            assert values.keys() - unused <= stated[section].keys(), section


@pytest.mark.parametrize(
    "content",
    ["", "format_version = 2", 'extends = "default"', 'format_version = 1\nextends = "Default"'],
)
def test_omitted_keys_and_format_1s_default_never_change_their_meaning(tmp_path, content):
    """The stored values are what the first release had as its defaults and its constants."""
    (path := tmp_path / "mine.toml").write_text(content)
    loaded = load_recipe(str(path)).model_dump()
    for key, value in json.loads(Path(__file__).with_name("omitted_keys.json").read_text()).items():
        assert loaded[key] == (loaded[key] | value if isinstance(value, dict) else value)


def test_format_2_extends_todays_default(tmp_path):
    (path := tmp_path / "mine.toml").write_text('format_version = 2\nextends = "default"')
    assert load_recipe(str(path)) == load_recipe("default")
    assert load_recipe("default", ["method=objects"]).method == "objects"


@pytest.mark.parametrize(
    "content",
    [
        MINE.encode(),
        MINE.encode("utf-8-sig"),
        MINE.encode("utf-16"),
        MINE.replace("\n", "\r\n").encode("cp1252"),
        MINE.replace("fitting", "Fitting").replace("epochs", "EPOCHS").encode(),
    ],
)
def test_a_recipe_as_people_save_it(tmp_path, content):
    (path := tmp_path / "mine.toml").write_bytes(content)
    assert load_recipe(str(path)) == load_recipe("honda-b", ["name=mine", "fitting.epochs=3"])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("fitting.epohcs=3", 'Did you mean "fitting.epochs"'),
        ("fiting.epochs=3", 'Did you mean "fitting"'),
        ("epochs=3", 'Did you mean "fitting.epochs"'),
        ("fitting=3", "is a section"),
        ("fitting.epochs=0", "fitting.epochs is 0"),
        ("decoder.cell=rnn", "'lstm' or 'gru'"),
        ("fitting.epochs", "KEY=VALUE"),
        ("encoder.name=timm/resnet18", "needs a SigLIP encoder"),
        ("method=other", "Choose from consensus, naming"),
        ("memory.hub_fotos=1", 'Did you mean "memory.hub_photos"'),
        ("decoder.tied=true", "embedding_width"),
    ],
)
def test_a_bad_setting_names_the_cause(change, message):
    with pytest.raises(SetupError, match=re.escape(message)):
        load_recipe("default", [change])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("format_version = 3", "Upgrade"),
        ('extends = "mine.toml"', "extends itself"),
        ('extends = "honda-c"', 'no recipe "honda-c"'),
        ("name = mine", "not valid TOML"),
        ("seed = 1\nSeed = 2", "twice"),
    ],
)
def test_a_bad_file_names_the_cause(tmp_path, content, message):
    (path := tmp_path / "mine.toml").write_text(content)
    with pytest.raises(SetupError, match=message):
        load_recipe(str(path))


@given(st.sampled_from(["seed", "text", "encoder.name", "fitting.epochs.x", ""]), st.text())
def test_any_change_gives_a_recipe_or_a_clear_error(key, value):
    try:
        assert isinstance(load_recipe("default", [f"{key}={value}"]), Recipe)
    except SetupError as error:
        assert key.partition(".")[0] in str(error) or "SigLIP" in str(error)


def test_the_manual_lists_every_setting():
    manual = (Path(__file__).parents[2] / "docs" / "recipes.md").read_text()
    for name, value in load_recipe("default").model_dump().items():
        is_fitted = isinstance(value, dict) and ("bias" in value or "whole" in value)
        if is_fitted and name != "tagging":  # only the section is listed
            value = None
        for key in value if isinstance(value, dict) else [name]:
            assert f"`{key}`" in manual, f"{name}.{key}"
