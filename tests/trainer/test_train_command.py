"""What `gatecap train` does for every method, on a tiny recipe of Honda et al."""

import io
import logging
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path
from unittest.mock import patch

import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from gatecap import Captioner, SetupError
from gatecap_trainer.runs.folder import Run
from gatecap_trainer.tensor_files import read_tensors
from support import commands, tiny_fit
from support.commands import GATECAP
from support.tiny_training import SENTENCES

pytestmark = pytest.mark.usefixtures("parser")


def tiny(world, *settings):
    settings = f"encoder.name={world.siglip}", "decoder.dropout=0", *settings
    return [*world.arguments("honda-small", *settings), "--labels", world.tags]


@pytest.fixture(scope="module")
def trained(world, tmp_path_factory):
    run = tmp_path_factory.mktemp("trained") / "run"
    arguments = tiny(world, "fitting.checkpoint_seconds=0", "fitting.least_steps=30")
    torch.set_num_threads(1)  # as in the processes that it is compared with
    log, messages = logging.getLogger("gatecap_trainer"), io.StringIO()
    log.setLevel(logging.INFO)
    with patch.object(log, "handlers", [logging.StreamHandler(messages)]):
        commands.in_process("train", *arguments, "--output", run)
    return run, arguments, messages.getvalue()


def weights(run):
    return read_tensors(run / "weights.safetensors")[0]


def test_training_reports_first_and_draws_its_curves(trained):
    run, _, messages = trained
    report, _, training = messages.partition("Time to expect")
    assert "Sentences: 108 kept" in report
    assert "Photos: 36." in report
    assert "pairs, epoch 1" in training
    curves = EventAccumulator(str(run / "curves" / "pairs")).Reload()
    assert len(curves.Scalars("validation/distinct")) == 2


def test_a_killed_run_resumes_to_the_same_weights(
    trained, tmp_path, monkeypatch, in_process, caplog
):
    unbroken, arguments, _ = trained
    command = ["train", *arguments, "--output", tmp_path]
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    with subprocess.Popen(
        [GATECAP, *map(str, command)], stderr=subprocess.PIPE, text=True
    ) as killed:
        assert any("pairs, epoch 1" in line for line in killed.stderr)
        time.sleep(0.02)
        killed.send_signal(signal.SIGKILL)
    with pytest.raises(SetupError, match="not a bundle"):
        Captioner.load(tmp_path)
    # Another CPU may give the principal axes other signs, so they must not be found again.
    monkeypatch.delattr("gatecap_trainer.papers.honda.method.principal_components")
    in_process(*command)
    assert "Resuming" in caplog.text
    torch.testing.assert_close(weights(tmp_path), weights(unbroken), atol=0, rtol=0)


def in_two_processes(*command):
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--no-python"]
    torchrun += ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    done = subprocess.run(list(map(str, [*torchrun, *command])), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stderr


def test_two_processes_share_the_work_under_torchrun(trained, tmp_path):
    messages = in_two_processes(GATECAP, "train", *trained[1], "--output", tmp_path)
    assert messages.count("Sentences: 108 kept") == 1
    shared, alone = (weights(run)["decoder"]["output.weight"] for run in (tmp_path, trained[0]))
    # Each process draws pseudo-captions of its own.
    assert 0.9 < torch.cosine_similarity(shared.flatten(), alone.flatten(), 0) < 0.9999


def test_two_halves_of_each_batch_teach_what_the_whole_does(tmp_path):
    for name in ("shared", "alone"):
        (tmp_path / name).mkdir()
    # -P, or torch would import support/triton.py as its compiler.
    in_two_processes(sys.executable, "-P", tiny_fit.__file__, tmp_path / "shared")
    tiny_fit.fit_line(tmp_path / "alone")
    fitted = (read_tensors(tmp_path / x / "line.safetensors")[0] for x in ("shared", "alone"))
    torch.testing.assert_close(*fitted)


def test_a_run_is_never_mixed_with_another_nor_put_among_other_files(
    trained, tmp_path, in_process, caplog
):
    run = shutil.copytree(trained[0], tmp_path / "run")
    command = ["train", *trained[1], "--output", run]
    in_process(*command)
    assert "already finished" in caplog.text
    with pytest.raises(SetupError, match=r"a run with seed = 0.*--overwrite"):
        in_process(*command, "--set", "seed=1")
    (more := tmp_path / "more.txt").write_text(SENTENCES[0] + " near the cat")
    with pytest.raises(SetupError, match="a run with other text"):
        in_process("train", "honda-small", "--text", more, *command[3:])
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
    (tags := tmp_path / "tags.json").write_text(world.tags.read_text().replace("bed", "gnu"))
    command = [
        "train",
        *tiny(world),
        "--text",
        more,
        "--labels",
        tags,
        "--output",
        tmp_path / "run",
    ]
    in_process(*command, "--dry-run")
    assert "109 kept (108 different), 1 dropped" in caplog.text
    assert "no sentence mentions, so no caption will: gnu" in caplog.text
    listed = Path(caplog.messages[-1].partition(" are in ")[2]).read_bytes()
    assert b'2,"no words","???"' in listed
    assert not (tmp_path / "run").exists()

    in_process(*command)
    assert (tmp_path / "run/dropped.csv").read_bytes() == listed
    manifest = Run.open(tmp_path / "run").manifest
    assert f"The model can write {len(manifest.vocabulary)} words." in caplog.text
    assert "Your labels that it cannot write: gnu" in caplog.text


def test_collapsed_captions_get_a_warning(world, tmp_path, in_process, caplog, monkeypatch):
    # Only three photos are held out here, so even one caption for all is a third distinct.
    monkeypatch.setattr("gatecap_trainer.training._COLLAPSED", 0.4)
    blind = tiny(world, "decoder.sees=labels", "decoder.width=1", "fitting.least_steps=30")
    in_process("train", *blind, "--output", tmp_path)
    assert "collapsed" in caplog.text
