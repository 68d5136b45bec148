import logging
import os
import shutil
from pathlib import Path

import pytest

from support.commands import in_process

MODIFIED = 1_700_000_000  # as make.py set it: git keeps no times


@pytest.fixture(scope="session")
def originals():
    return Path(__file__).with_name("format-1")


@pytest.fixture
def stored(originals, tmp_path, monkeypatch):
    """A copy of the frozen files, as the current folder."""
    folder = shutil.copytree(originals, tmp_path / "stored")
    shutil.copytree(originals.with_name("format-2"), folder, dirs_exist_ok=True)
    for photo in folder.rglob("*.png"):
        os.utime(photo, (MODIFIED, MODIFIED))
    monkeypatch.chdir(folder)
    monkeypatch.setenv("GATECAP_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("GATECAP_ENCODER_DIR", "siglip")
    return folder


@pytest.fixture
def command(stored, capfd, caplog):
    """Runs `gatecap` among the frozen files, in this process, and gives its messages."""
    caplog.set_level(logging.INFO, "gatecap_trainer")

    def run(line):
        caplog.clear()
        status = in_process(*line.split())
        messages = capfd.readouterr().err + caplog.text
        assert not status, messages
        return messages

    return run
