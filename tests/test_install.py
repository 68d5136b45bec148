"""The distribution, installed as users do: with no lock file, by the pip that `venv` brings."""

import json
import re
import subprocess
import sys
import zipfile
from importlib import metadata
from pathlib import Path

import pytest
from skimage import data

ROOT = Path(__file__).parents[1]
CAT = Path(data.__file__).with_name("chelsea.png")
PACKAGES = ("core", "trainer", "serving", "clients", "protos")

pytestmark = pytest.mark.skipif(not (ROOT / ".git").exists(), reason="needs a git checkout")


def run(*command, cwd) -> str:
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, cwd=cwd)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def pip_install(venv, *arguments):
    command = list(map(str, [venv / "bin/pip", "install", "--no-compile", *arguments]))
    lines = []
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, cwd=venv
    ) as pip:
        for line in pip.stdout:
            lines.append(line)
            # pip says so once it has tried many releases of one package, whatever the time.
            if "taking longer than usual" in line:
                pip.kill()
    assert pip.returncode == 0, "".join(lines)


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    run(sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", ROOT, cwd=folder)
    (built,) = folder.glob("*.whl")
    return built


@pytest.fixture
def venv(tmp_path, monkeypatch):
    monkeypatch.delenv("PYTHONPATH", raising=False)
    run(sys.executable, "-m", "venv", "venv", cwd=tmp_path)
    return tmp_path / "venv"


def site_packages(venv) -> Path:
    return next(venv.glob("lib/*/site-packages"))


def is_gpl(package: metadata.Distribution) -> bool:
    """By what it declares. A long `License` is a text, which may only mention the GPL."""
    keys = ("Classifier", "License-Expression", "License")
    declared = (line for key in keys for line in package.metadata.get_all(key, ()))
    return any(len(line) < 200 and re.search(r"\bA?GPL", line) for line in declared)


def test_the_wheel_has_every_file_and_a_model_of_the_stated_size(wheel):
    tracked = run("git", "ls-files", *(f"{x}/gatecap*" for x in PACKAGES), cwd=ROOT).splitlines()
    with zipfile.ZipFile(wheel) as archive:
        sizes = {file.filename: file.file_size for file in archive.infolist()}
    assert {path.partition("/")[2] for path in tracked} - sizes.keys() == set()
    assert 10e6 < sum(size for name, size in sizes.items() if "/default_model/" in name) <= 45e6


def test_a_wheel_and_a_git_url_caption_a_photo_without_torch(wheel, venv):
    command = venv / "bin/gatecap"
    for source in (wheel, f"git+{ROOT.as_uri()}"):
        pip_install(venv, source)
        record = json.loads(run(command, "caption", CAT, "--format", "jsonl", cwd=venv))
        assert "cat" in record["text"].split()
        run(venv / "bin/pip", "uninstall", "--yes", "gatecap", cwd=venv)
        assert not command.exists()

    installed = list(metadata.distributions(path=[str(site_packages(venv))]))
    assert "torch" not in [package.name for package in installed]
    # Code that a wheel only bundles, as pillow-heif does x265, is not declared and so not seen.
    assert [package.name for package in installed if is_gpl(package)] == []


def test_the_train_and_ray_extras_resolve(wheel, venv):
    # Even a dry run would download torch and its CUDA libraries, 3 GB, so they pass as installed.
    for name in ("torch", "torchvision"):
        version = metadata.version(name)
        (record := site_packages(venv) / f"{name}-{version}.dist-info").mkdir()
        (record / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}")
    pip_install(venv, "--dry-run", "--report", "report.json", f"{wheel}[train,ray]")
    report = json.loads((venv / "report.json").read_bytes())
    chosen = {package["metadata"]["name"] for package in report["install"]}
    assert {"pycocoevalcap", "ray", "spacy", "transformers"} <= chosen
