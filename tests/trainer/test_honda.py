"""The recipes of Honda et al. at a tiny size, through the real commands."""

import json
import sys

import pytest
import torch

from gatecap import Captioner
from gatecap_client import Client
from gatecap_trainer.loop.distributed import Processes
from gatecap_trainer.models.image_encoder import load_image_encoder
from gatecap_trainer.papers.honda.detection import detector_inputs
from gatecap_trainer.papers.honda.method import METHOD as HONDA
from gatecap_trainer.recipes.loading import load_recipe
from gatecap_trainer.runs.folder import Run
from gatecap_trainer.runs.inputs import Inputs
from gatecap_trainer.training import prepare_job
from support.gateway import assert_same, running_gateway
from support.tiny_training import COLOURS
from support.triton import triton_processes

pytestmark = pytest.mark.usefixtures("parser")

LEARNS = ("fitting.epochs=5", "fitting.least_steps=50", "fitting.learning_rate=0.02")


def test_honda_small_learns_to_name_what_it_sees(world, tmp_path, in_process):
    run, bundle = tmp_path / "run", tmp_path / "bundle"
    arguments = world.arguments("honda-small", *LEARNS)
    in_process("train", *arguments, "--labels", world.tags, "--output", run)
    in_process("export", run, "--output", bundle)
    tags = json.loads(world.tags.read_text())
    captions = Captioner.load(bundle).caption_many(world.photos / name for name in tags)
    pairs = list(zip(captions, tags.values(), strict=True))
    named = [
        word.word in has for caption, has in pairs for word in caption.words if word.word in COLOURS
    ]
    assert sum(named) / len(named) > 0.7  # one half by chance
    assert sum({x.label for x in caption.objects} >= set(has) for caption, has in pairs) > 30
    assert captions[0].familiarity is None
    assert all(caption.text.startswith("a ") for caption in captions)
    assert all(0 <= word.gate <= 1 for caption in captions for word in caption.words)
    for graph in bundle.rglob("*.onnx"):
        assert sys.prefix.encode() not in graph.read_bytes()


@pytest.mark.usefixtures("triton_installed")
@pytest.mark.parametrize(
    ("recipe", "settings"),
    [
        ("honda-web", []),
        ("honda-a", ["detector.box_size=32"]),
        # Nothing takes the encoder's features here, and Triton refuses a tensor like that.
        ("honda-b", ["detector.kind=tagger", "decoder.sees=labels"]),
    ],
    ids=["tagger", "boxes", "no image"],
)
def test_triton_serves_what_the_library_gives(recipe, settings, world, tmp_path, in_process):
    detectors = f"detector.tagger.name={world.siglip}", f"detector.box.name={world.detr}"
    arguments = world.arguments(recipe, "detector.threshold=0.001", *detectors, *settings)
    in_process("train", *arguments, "--output", tmp_path / "run")
    assert next(iter(Run.open(tmp_path / "run").manifest.provenance["validation"])) == "label F1"
    in_process("export", tmp_path / "run", "--output", tmp_path / "bundle")

    photos = [world.photos / f"{number}.png" for number in (0, 4, 8)]
    expected = Captioner.load(tmp_path / "bundle").caption_many(photos)
    assert all(x.words and x.objects and x.model.startswith(f"{recipe}@") for x in expected)
    with (
        running_gateway(tmp_path / "bundle", "--start-triton") as gateway,
        Client(gateway.grpc, retries=0) as client,
    ):
        assert triton_processes(gateway.process.pid)
        for served, caption in zip(client.caption_many(photos), expected, strict=True):
            assert_same(served, caption)
        assert_same(gateway.post(photos[0].read_bytes()).raise_for_status().json(), expected[0])


def test_the_estimate_counts_the_taggers_pass_until_it_is_cached(world, tmp_path, monkeypatch):
    monkeypatch.setenv("GATECAP_CACHE", str(tmp_path / "cache"))
    tiny = ["encoder.name=timm/test_resnet", "encoder.random_weights=true"]
    recipe = load_recipe("honda-web", [*tiny, f"detector.tagger.name={world.siglip}"])
    inputs = Inputs([world.text], images=world.photos)
    job = prepare_job(recipe, inputs, tmp_path / "run", Processes(torch.device("cpu")))
    assert dict(HONDA.estimate(job))["detecting"] > 0
    detector_inputs(job, job.photos)
    assert dict(HONDA.estimate(job))["detecting"] == 0


@pytest.mark.parametrize(
    ("recipe", "size", "width"), [("honda-a", 299, 1536), ("honda-b", 224, 2048)]
)
def test_the_published_encoders_load_by_name(recipe, size, width):
    encoder = load_image_encoder(load_recipe(recipe, ["encoder.random_weights=true"]).encoder)
    assert encoder.preprocessing.size == size
    assert encoder(torch.zeros(1, size, size, 3, dtype=torch.uint8)).shape == (1, width)


def test_one_command_runs_the_ablations(world, tmp_path, in_process, capsys, caplog, monkeypatch):
    # Java would start for each row, and has its own tests.
    monkeypatch.setattr("gatecap_trainer.evaluation.scores.has_java", lambda: False)
    steps = ("steps", "warm_start_steps", "autoencoder_steps", "text_gan_steps")
    tiny = [*LEARNS, "fitting.epochs=1", "adversarial.width=16"]
    tiny += [f"adversarial.{name}=4" for name in steps]
    command = ["ablate", *world.arguments("honda-small", *tiny), "--labels", world.tags]
    command += ["--test-images", world.photos, "--test-captions", world.references]
    command += ["--output", tmp_path, "--seeds", "1"]
    in_process(*command, "--metrics", "bleu")
    heading, *table = (line.split() for line in capsys.readouterr().out.splitlines())
    assert heading[:3] == ["BLEU-1", "BLEU-4", "CIDEr"]
    assert 0 < float(table[0][1]) <= 100
    rows = [row[0] for row in table]
    assert rows == ["full", "no-gate-labels", "no-gate", "no-unique", "no-image", "with-feng"]
    for variant in rows:
        record = json.loads((tmp_path / f"{variant}-0.jsonl").read_text().splitlines()[0])
        assert (record["words"][0]["gate"] is None) == (variant in ("no-gate", "with-feng"))
    assert (
        json.loads((tmp_path / "with-feng-0" / "model.json").read_text())["decoder"]["beam_width"]
        == 3
    )
    # Or --overwrite would leave a checkpoint behind, and the new run would resume from it.
    assert {x.stem for x in tmp_path.glob("*/*.safetensors")} <= {"weights", *HONDA.work_files}

    caplog.clear()
    in_process(*command, "--only", "full", "--metrics", "bleu")
    assert "already finished" in caplog.text
    assert capsys.readouterr().out.splitlines()[1].split() == table[0]
