"""The seam between a method and the rest, and what a run keeps of its model."""

import json
import shutil

import pytest
import torch

from gatecap import Captioner, SetupError
from gatecap.bundle.folder import Bundle
from gatecap_trainer.methods.base import load_model
from gatecap_trainer.registry import METHODS
from gatecap_trainer.runs.folder import Run
from gatecap_trainer.tensor_files import read_tensors, write_tensors
from gatecap_trainer.tokens import Sentence


def test_a_new_method_is_one_folder_and_one_line(world, tmp_path, in_process, monkeypatch, caplog):
    monkeypatch.setitem(METHODS, "toy", "support.toy_method")
    run, bundle = tmp_path / "run", tmp_path / "bundle"
    in_process("train", "toy", *world.arguments("default", "toy.size=4")[1:], "--output", run)
    assert "Labels: 4, found by the toy detector" in caplog.text
    assert "playing 42 s" in caplog.text
    in_process("export", run, "--slim", "--output", bundle)
    graphs = Bundle.open(bundle).manifest.graph_names
    assert graphs == ["encoder", "summary", "detector", "condition", "decoder_step"]
    assert Captioner.load(bundle).caption(world.photos / "0.png").model.startswith("toy@")


def test_a_run_can_put_more_text_into_its_memory(world, tmp_path, in_process):
    arguments = world.arguments("consensus", "self_critical.share=0")
    in_process("train", *arguments, "--output", tmp_path)
    model = load_model(Run.open(tmp_path))
    again = model.text_map(list(map(Sentence.of, model.sentences)))
    rounding = model.memory.steps / 2 + 1e-5
    assert ((again - model.memory.vectors()).abs() <= rounding).all()
    new = model.text_map([Sentence.of("A small cat sitting on the dog, today.")])
    nearest = torch.cosine_similarity(new, model.memory.vectors()).argmax()
    assert model.sentences[nearest] == "a small cat sitting on the dog"

    parts, note = read_tensors(weights := tmp_path / "weights.safetensors")
    write_tensors(weights, {x: parts[x] for x in ("decoder", "condition", "detector")}, note)
    assert load_model(Run.open(tmp_path)).text_map is None


def test_the_command_that_began_a_run_of_format_1_resumes_it(world, tmp_path, in_process):
    """There "default" meant the consensus method, with 5 epochs."""
    arguments = world.arguments("default", "self_critical.share=0", "consensus.queries=32")
    at = arguments.index("fitting.epochs=2")
    command = ["train", *arguments[: at - 1], *arguments[at + 1 :], "--output", tmp_path]
    as_then = ("--set", "fitting.epochs=5", "--set", "name=default")
    in_process("train", "consensus", *command[2:], *as_then)
    for name in ("model.json", "imitation.safetensors"):
        (tmp_path / name).unlink()
    shutil.rmtree(tmp_path / "curves")
    with pytest.raises(SetupError, match="method = 'consensus'"):
        in_process(*command)

    record = json.loads((tmp_path / "run.json").read_text()) | {"format_version": 1}
    for section in ("tagging", "student", "memory", "simulation", "agreement"):
        del record["recipe"][section]
    (tmp_path / "run.json").write_text(json.dumps(record))
    in_process(*command)
    assert len(read_tensors(tmp_path / "imitation.safetensors")[1]["history"]) >= 4
    assert json.loads((tmp_path / "run.json").read_text()) == record
