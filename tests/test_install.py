"""The distribution, installed as users install it, outside the checkout and without torch."""

import json
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from skimage import data

ROOT = Path(__file__).parents[1]
CAT = Path(data.__file__).with_name("chelsea.png")


def run(*command, cwd):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, cwd=cwd)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_a_wheel_and_a_git_url_caption_a_photo_without_torch(tmp_path):
    if not (ROOT / ".git").exists():
        pytest.skip("needs a git checkout")
    run(sys.executable, "-m", "venv", "--without-pip", "venv", cwd=tmp_path)
    python, command = tmp_path / "venv/bin/python", tmp_path / "venv/bin/gatecap"
    pip = [sys.executable, "-m", "pip", "--quiet", "--python", python]
    run(sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", ROOT, cwd=tmp_path)
    (wheel,) = tmp_path.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        model = [x.file_size for x in archive.infolist() if "/default_model/" in x.filename]
    assert 10e6 < sum(model) <= 30e6

    for source in (wheel, f"git+{ROOT.as_uri()}"):
        run(*pip, "install", "--no-compile", "-c", ROOT / "requirements.lock", source, cwd=tmp_path)
        assert not list(tmp_path.glob("venv/lib/*/site-packages/torch*"))
        record = json.loads(run(command, "caption", CAT, "--format", "jsonl", cwd=tmp_path))
        assert "cat" in record["text"].split()
        run(*pip, "uninstall", "--yes", "gatecap", cwd=tmp_path)
        assert not command.exists()
