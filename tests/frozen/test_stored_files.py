"""What commits df0b56e and f841cd1 wrote opens whole, and gives what it gave then. See make*.py."""

import csv
import json
import shutil
from itertools import product
from pathlib import Path

import pytest

from gatecap import Caption, Captioner, Options, SetupError
from gatecap_client import Client
from gatecap_serving.triton.install import install
from gatecap_serving.triton.launcher import LocalTriton
from support.gateway import lacking, running_gateway

CAPTION = "caption job/photos --model bundle --precision fp32"
TRAIN = "train --text text.txt --images photos --device cpu"
HONDA = f"{TRAIN} honda.toml --labels tags.json"
OBJECTS = f"{TRAIN} objects.toml --labels tags.json"


def records(path) -> dict[str, dict]:
    with Path(path).open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file) if Path(path).suffix == ".csv" else map(json.loads, file))
    assert len({row["file_name"] for row in rows}) == len(rows) > 0
    return {row.pop("file_name"): row for row in rows}


def assert_holds(now, then):
    """Every stored value is still there. Fields may have been added beside them."""
    if isinstance(then, dict):
        for key, value in then.items():
            assert_holds(now[key], value)
    elif isinstance(then, list):
        for pair in zip(now, then, strict=True):
            assert_holds(*pair)
    else:
        assert now == pytest.approx(then, abs=2e-3)  # CPUs round differently


def assert_captions_as_then(captioner, results, options=None, leave_out=()):
    for name, then in records(f"results/{results}.jsonl").items():
        now = captioner.caption(Path("photos", name), options).to_dict()
        assert_holds(now, {key: value for key, value in then.items() if key not in leave_out})


@pytest.mark.parametrize(
    "bundle",
    ["bundle", "slim-bundle", "objects-bundle", "naming-bundle", "adapted-bundle", "german-bundle"],
)
def test_a_bundle_captions_as_it_did(stored, bundle):
    assert_captions_as_then(Captioner.load(bundle, precision="fp32"), bundle.removeprefix("slim-"))


def test_options_act_on_a_bundle_as_they_did(stored):
    options = Options(beam_width=3, max_words=5, banned=["dog"], prefix="a black")
    assert_captions_as_then(Captioner.load("bundle", precision="fp32"), "options", options)


@pytest.mark.parametrize("bundle", ["slim-bundle", "adapted-bundle"])
def test_a_slim_bundle_is_completed_and_keeps_its_id(command, bundle):
    command(f"export {bundle} --precision fp32 --output completed")
    captioner = Captioner.load("completed", precision="fp32")
    assert_captions_as_then(captioner, bundle.removeprefix("slim-"))


def test_a_bundle_serves_through_triton_with_its_own_configs(originals, monkeypatch):
    try:
        install()
    except SetupError as error:
        lacking(str(error))
    monkeypatch.chdir(originals)
    with (
        LocalTriton(originals / "bundle") as triton,
        running_gateway("bundle", "--triton", triton.address) as gateway,
        Client(gateway.grpc) as client,
    ):
        assert_captions_as_then(client, "bundle")


def test_a_stored_record_is_read(stored):
    for record in records("results/bundle.jsonl").values():
        assert_holds(Caption.from_dict(record).to_dict(), record)


@pytest.mark.parametrize(
    ("run", "results"),
    [("run", "bundle"), ("objects-run", "objects-bundle"), ("naming-run", "naming-bundle")],
)
def test_a_run_exports_the_model_that_it_did(command, run, results):
    command(f"export {run} --precision fp32 --output exported")
    # The id is a hash of the graphs' bytes, which change with the exporter's release.
    captioner = Captioner.load("exported", precision="fp32")
    assert_captions_as_then(captioner, results, leave_out=["model"])


@pytest.mark.parametrize(("run", "bundle"), [("run", "bundle"), ("naming-run", "naming-bundle")])
def test_explain_shows_a_runs_nearest_sentences(command, run, bundle):
    command(f"explain photos/cat-dog.png --model {bundle} --run {run} --output page.html")
    nearest = Path("page.html").read_text("utf-8").partition("Nearest training sentences")[2]
    assert sum(line in nearest for line in Path("text.txt").read_text().splitlines()) >= 5


@pytest.mark.parametrize(("train", "run"), [(OBJECTS, "objects-run"), (HONDA, "honda-run")])
def test_a_recipe_means_what_it_did(command, train, run):
    """A run records every setting, the omitted ones too, and refuses a recipe that differs."""
    assert "already finished" in command(f"{train} --output {run}")
    with pytest.raises(SetupError, match="weight_decay"):
        command(f"{train} --output {run} --set fitting.weight_decay=0.5")


def test_an_unfinished_run_goes_on_to_the_model_that_it_would_have_been(command):
    import torch
    from safetensors.torch import load_file

    assert "Resuming pairs" in command(f"{HONDA} --output unfinished-honda-run")
    now, then = (load_file(f"{x}honda-run/weights.safetensors") for x in ("unfinished-", ""))
    # The 12 photos span 11 principal axes, and each kind of CPU fills the rest in its own way.
    for weights, name in product((now, then), ("condition.axes", "decoder.project.weight")):
        weights[name] = weights[name][:, :11]
    torch.testing.assert_close(now, then, atol=0.01, rtol=0)


@pytest.mark.parametrize(
    ("recipe", "unused"),
    [("consensus.toml", "detector.builtin_labels"), ("naming.toml", "slot.renamed_queries")],
)
def test_a_recipe_of_a_retired_method_is_migrated_with_messages(stored, caplog, recipe, unused):
    from gatecap_trainer.recipes.loading import load_recipe

    loaded = load_recipe(recipe)
    assert (loaded.method, loaded.encoder.name, loaded.text.min_count) == ("planning", "siglip", 1)
    assert "retired" in caplog.text
    assert f"{unused} does not apply" in caplog.text


@pytest.mark.parametrize("run", ["unfinished-run", "unfinished-naming-run"])
def test_an_unfinished_run_of_a_retired_method_says_what_to_do(command, run):
    for line in (f"{TRAIN} default --output {run}", f"export {run} --output exported"):
        with pytest.raises(SetupError, match=r"Finish it with gatecap 0\.1.*--overwrite"):
            command(line)


def test_a_run_of_a_retired_method_is_trained_over_only_when_asked(command):
    with pytest.raises(SetupError, match="`gatecap export` still takes it"):
        command(f"{HONDA} --output naming-run")
    command(f"{HONDA} --output naming-run --overwrite")
    kept = {path.name for path in Path("naming-run").glob("*.safetensors")}
    assert kept == {"components.safetensors", "pairs.safetensors", "weights.safetensors"}


@pytest.mark.parametrize("output", ["job/captions.jsonl", "job/captions.csv"])
def test_a_job_keeps_its_file_and_adds_a_new_photo(command, output):
    then = records(output)
    assert "0 done, 3 skipped" in command(f"{CAPTION} --output {output}")
    shutil.copy("photos/cup-cat.png", "job/photos")
    assert "1 done, 3 skipped" in command(f"{CAPTION} --output {output}")
    now = records(output)
    assert now.pop("cup-cat.png")["text"] == records("results/bundle.jsonl")["cup-cat.png"]["text"]
    assert list(now) == list(then)
    assert_holds(now, then)


@pytest.mark.parametrize("output", ["job/captions.jsonl", "job/captions.csv"])
def test_a_lost_output_is_written_again_from_the_state(command, output):
    then = records(output)
    Path(output).unlink()
    assert "0 done, 3 skipped" in command(f"{CAPTION} --output {output}")
    assert_holds(records(output), then)


@pytest.mark.parametrize(("format", "suffix"), [("sidecar", ".txt"), ("xmp", ".xmp")])
def test_a_sidecar_job_restores_a_lost_file_and_keeps_an_edit(command, stored, format, suffix):
    photos = stored / "job/photos"
    edited, lost, untouched = sorted(photos.glob(f"*{suffix}"))
    edited.write_bytes(edited.read_bytes().replace(b" the ", b" my "))
    then = {path: path.read_bytes() for path in (edited, lost, untouched)}
    assert b" my " in then[edited]
    lost.unlink()
    shutil.copy("photos/cup-cat.png", photos)
    assert "1 done, 3 skipped" in command(f"{CAPTION} --format {format}")
    assert untouched.read_bytes() == then[untouched]
    # In XMP, the alt text follows the edit.
    assert edited.read_bytes().count(b" my ") >= then[edited].count(b" my ")
    # An XMP file that is written anew may have more fields, and so more namespaces.
    lines = {line for line in then[lost].splitlines() if b"xmlns" not in line}
    assert lines <= set(lost.read_bytes().splitlines())
    new = (photos / f"cup-cat{suffix}").read_text(encoding="utf-8")
    assert records("results/bundle.jsonl")["cup-cat.png"]["text"] in new.lower()
