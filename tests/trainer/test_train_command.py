"""The default recipe at a tiny size, through the real commands."""

import json
import shutil
import signal
import subprocess
import sys
import time
from itertools import product
from pathlib import Path

import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from gatecap import Captioner, SetupError
from gatecap_trainer.runs.folder import Run
from gatecap_trainer.tensor_files import read_tensors
from support.commands import GATECAP, gatecap
from support.tiny_training import SENTENCES

ONE_THREAD = {"OMP_NUM_THREADS": "1"}


@pytest.fixture(scope="module")
def default_run(world, tmp_path_factory):
    run = tmp_path_factory.mktemp("default") / "run"
    arguments = world.arguments("default", "fitting.checkpoint_seconds=0")
    return run, arguments, gatecap("train", *arguments, "--output", run, env=ONE_THREAD).stderr


def weights(run):
    return read_tensors(run / "weights.safetensors")[0]


def test_the_default_recipe_trains_exports_and_captions(default_run, world, tmp_path):
    run, _, messages = default_run
    report, _, training = messages.partition("Time to expect")
    assert "Sentences: 108 kept" in report
    assert "labels that no sentence mentions: person" in report
    assert "Photos: 36." in report
    assert "imitation, epoch 1" in training
    curves = EventAccumulator(str(run / "curves" / "imitation")).Reload()
    assert len(curves.Scalars("validation/agreement")) == 2

    gatecap("export", run, "--output", tmp_path / "bundle")
    done = gatecap("caption", world.photos, "--model", tmp_path / "bundle", "--format", "jsonl")
    records = [json.loads(line) for line in done.stdout.splitlines()]
    assert len(records) == 36
    assert all(
        record["text"].startswith("a ") and 0 <= record["familiarity"] <= 1 for record in records
    )
    assert all(0 < word["gate"] < 1 for record in records for word in record["words"])
    for graph in (tmp_path / "bundle").rglob("*.onnx"):
        assert sys.prefix.encode() not in graph.read_bytes()


def test_a_killed_run_resumes_to_the_same_weights(default_run, tmp_path, monkeypatch):
    unbroken, arguments, _ = default_run
    command = ["train", *arguments, "--output", tmp_path]
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    with subprocess.Popen(
        [GATECAP, *map(str, command)], stderr=subprocess.PIPE, text=True
    ) as killed:
        assert any("imitation, epoch 1" in line for line in killed.stderr)
        time.sleep(0.02)
        killed.send_signal(signal.SIGKILL)
    with pytest.raises(SetupError, match="not a bundle"):
        Captioner.load(tmp_path)
    assert "Resuming" in gatecap(*command).stderr
    torch.testing.assert_close(weights(tmp_path), weights(unbroken), atol=0, rtol=0)


def test_two_processes_share_the_work_under_torchrun(default_run, world, tmp_path):
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--no-python"]
    torchrun += ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    command = [*torchrun, GATECAP, "train", *default_run[1], "--output", tmp_path]
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stderr.count("Sentences: 108 kept") == 1
    shared, alone = weights(tmp_path)["decoder"], weights(default_run[0])["decoder"]
    assert not torch.equal(shared["output.weight"], alone["output.weight"])
    # Each saw half of every batch, and the mean of their gradients is nearly that of the whole.
    assert (
        torch.cosine_similarity(*(x["output.weight"].flatten() for x in (shared, alone)), 0) > 0.98
    )


def test_a_run_is_never_mixed_with_another_nor_put_among_other_files(
    default_run, tmp_path, in_process, caplog
):
    run = shutil.copytree(default_run[0], tmp_path / "run")
    command = ["train", *default_run[1], "--output", run]
    in_process(*command)
    assert "already finished" in caplog.text
    with pytest.raises(SetupError, match=r"a run with seed = 0.*--overwrite"):
        in_process(*command, "--set", "seed=1")
    (more := tmp_path / "more.txt").write_text(SENTENCES[0] + " near the cat")
    with pytest.raises(SetupError, match="a run with other text"):
        in_process("train", "default", "--text", more, *command[3:])
    mine = [run / "notes.txt", run / "weights-backup.safetensors"]
    for path in mine:
        path.write_text("mine")
    in_process(
        *command, "--set", "fitting.epochs=1", "--set", "fitting.learning_rate=1e-9", "--overwrite"
    )
    assert [path.read_text() for path in mine] == ["mine", "mine"]
    with pytest.raises(SetupError, match="holds other files"):
        in_process(*command, "--output", tmp_path)
    with pytest.raises(SetupError, match="no part of a bundle"):
        in_process("export", run, "--output", tmp_path, "--overwrite")


def test_the_report_says_what_can_be_written_and_what_was_dropped(
    world, tmp_path, in_process, caplog
):
    (more := tmp_path / "more.txt").write_text(f"{SENTENCES[0]}\n???\n")
    (labels := tmp_path / "labels.txt").write_text("cat\ngnu\n")
    tiny = world.arguments("default", "consensus.vocabulary=9", "self_critical.share=0")
    command = ["train", *tiny, "--text", more, "--labels", labels, "--output", tmp_path / "run"]
    in_process(*command, "--dry-run")
    assert "109 kept (108 different), 1 dropped" in caplog.text
    assert "able to write at most 9." in caplog.text
    listed = Path(caplog.messages[-1].partition(" are in ")[2]).read_bytes()
    assert b'2,"no words","???"' in listed
    assert not (tmp_path / "run").exists()

    in_process(*command, "--not-objects", "Dogs, sofa")
    assert (tmp_path / "run/dropped.csv").read_bytes() == listed
    manifest = Run.open(tmp_path / "run").manifest
    assert f"The model can write {len(manifest.vocabulary)} words." in caplog.text
    assert "Your labels that it cannot write: " in caplog.text
    assert {"cat", "bed", "dog", "couch"} & {x.name for x in manifest.labels} == {"cat", "bed"}
    more.write_text(f"{SENTENCES[1]}\n???\n")
    with pytest.raises(SetupError, match="a run with other text"):
        in_process(*command, "--not-objects", "dog,couch")


def test_chinese_with_no_object_words_is_written_without_spaces(
    world, tmp_path, in_process, caplog
):
    parts = product(
        ("白色的小狗", "黑色的小猫"), ("草地", "沙发", "雪地", "窗台"), ("睡觉", "玩耍", "休息")
    )
    sentences = [f"一只{who}在{where}上{what}。" for who, where, what in parts]
    (text := tmp_path / "text.txt").write_bytes("\n".join(sentences).encode("gbk"))
    tiny = world.arguments("default", "fitting.learning_rate=0.03", "fitting.epochs=5")
    tiny[tiny.index(world.text)] = text
    in_process("train", *tiny, "--output", tmp_path / "run")
    assert "To have them, pass --labels" in caplog.text
    in_process("export", tmp_path / "run", "--output", tmp_path / "bundle")
    caption = Captioner.load(tmp_path / "bundle").caption(world.photos / "0.png")
    assert caption.text.startswith("一只")
    assert " " not in caption.text
    assert caption.objects == ()


def test_collapsed_captions_get_a_warning(world, tmp_path, in_process, caplog):
    blind = world.arguments("default", "consensus.vocabulary=1", "self_critical.share=0")
    in_process("train", *blind, "--output", tmp_path)
    assert "collapsed" in caplog.text
