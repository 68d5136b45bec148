import json
import re
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gatecap import SetupError
from gatecap.bundle.folder import Bundle
from gatecap_trainer import recipes
from gatecap_trainer.recipes.loading import load_recipe, parse_recipe
from gatecap_trainer.recipes.schema import Recipe
from support import recipe_reference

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


def test_the_default_model_is_the_recipe_shipped():
    shipped = Bundle.open().manifest.provenance["recipe"]
    # It has no field, and its calibration fitted the weights that are now built in.
    apart = {"field", "calibration"}
    stored = parse_recipe(shipped, "the bundle").model_dump(exclude=apart)
    assert load_recipe("shipped").model_dump(exclude=apart) == stored


@pytest.fixture
def load(tmp_path):
    def load(content):
        (path := tmp_path / "mine.toml").write_text(content)
        return load_recipe(str(path))

    return load


@pytest.mark.parametrize("opening", ["", "format_version = 3", 'extends = "Default"'])
def test_omitted_keys_never_change_their_meaning(load, opening):
    """The stored values are the first release's defaults, which its recipe "default" had too."""
    loaded = load(f'{opening}\nmethod = "objects"').model_dump()
    for key, value in json.loads(Path(__file__).with_name("omitted_keys.json").read_text()).items():
        assert loaded[key] == (loaded[key] | value if isinstance(value, dict) else value)


def test_the_object_method_keeps_what_it_took_from_the_default_of_format_2(load):
    recipe = load('format_version = 2\nextends = "default"\nmethod = "objects"')
    assert (recipe.text.own_objects, recipe.detector.veto, recipe.fitting.epochs) == (
        "strict",
        0,
        5,
    )


def test_todays_recipes_load_without_a_warning(load, caplog):
    assert load('format_version = 3\nextends = "default"') == load_recipe("default")
    for path in Path(recipes.__file__).parent.glob("*.toml"):
        load_recipe(path.stem)
    assert not caplog.messages


@pytest.mark.parametrize(
    "content",
    [
        "",
        'extends = "default"',
        'format_version = 2\nextends = "default"',
        'format_version = 2\nextends = "Consensus"',
        'format_version = 2\nmethod = "naming"',
        'format_version = 3\nextends = "default"\nmethod = "consensus"',
    ],
)
def test_a_recipe_of_a_retired_method_becomes_the_default_and_says_so(load, content, caplog):
    assert load(content) == load_recipe("default")
    assert "retired" in caplog.text


def test_each_setting_that_no_longer_applies_gets_a_message(caplog):
    unused = ["slot.targets", "decoder.width", "fitting.typical_drop", "fitting.gate_alpha"]
    recipe = load_recipe("consensus", ["seed=4", *(f"{key}=2" for key in unused)])
    assert recipe == load_recipe("default", ["seed=4"])
    assert re.findall(r"(\S+) does not apply", caplog.text) == unused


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
        ("fiting.epochs=3", 'Did you mean "fitting.epochs"'),
        ("epochs=3", 'Did you mean "fitting.epochs"'),
        ("fitting=3", "is a section"),
        ("fitting.epochs=0", "fitting.epochs is 0"),
        ("decoder.cell=rnn", "'lstm' or 'gru'"),
        ("fitting.epochs", "KEY=VALUE"),
        ("method=other", "Choose from planning, objects"),
        ("topics.neigbours=1", 'Did you mean "topics.neighbours"'),
        ("decoder.embedding_width=7", "need decoder.embedding_width = 0"),
    ],
)
def test_a_bad_setting_names_the_cause(change, message):
    with pytest.raises(SetupError, match=re.escape(message)):
        load_recipe("honda-a", [change])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("format_version = 4", "Upgrade"),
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


def test_the_manuals_reference_is_current():
    is_current = recipe_reference.PAGE.read_text("utf-8") == recipe_reference.page()
    assert is_current, "Run: python tests/support/recipe_reference.py"
