import json
import os
import shutil
from typing import NamedTuple

import pytest
from typer.testing import CliRunner

from gatecap import Captioner, GatecapError
from gatecap_client.commands.caption import app
from gatecap_client.job import engines
from gatecap_client.outputs import file
from support.outputs import FLAGS
from support.pictures import encoded, picture


class Run(NamedTuple):
    stdout: str
    stderr: str

    @property
    def records(self):
        return [json.loads(line) for line in self.stdout.splitlines()]


@pytest.fixture
def caption(toy_bundle, tmp_path, monkeypatch):
    """Runs `gatecap caption` from `tmp_path`, in this process, which is ten times as quick."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, expect=0, model=toy_bundle, input=None):
        local = ["--model", model, "--precision", "fp32"] if model else []
        result = CliRunner().invoke(app, list(map(str, [*local, *arguments])), input=input)
        status, stderr = result.exit_code, result.stderr
        if isinstance(result.exception, GatecapError):
            status, stderr = 2, stderr + str(result.exception)
        elif result.exception and not isinstance(result.exception, SystemExit):
            raise result.exception
        assert status == expect, stderr
        return Run(result.stdout, stderr)

    return run


@pytest.fixture(scope="session")
def library(toy_bundle):
    return Captioner.load(toy_bundle, precision="fp32")


@pytest.fixture
def add_photos(tmp_path):
    """Puts a different picture under each name in `photos`, and gives that folder."""

    def add(*names, seed=0):
        for index, name in enumerate(names):
            path = tmp_path / "photos" / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(encoded(picture(seed + index), compress_level=1))
        return tmp_path / "photos"

    return add


@pytest.fixture
def odd_names():
    return [
        "with space.and.dots.jpg",
        "写真/قطة.png",
        "line\nbreak.jpg",
        "tab\t\x1b[31mred\u2028.jpg",
        '=HYPERLINK("x","y").jpg',
        "-flag.jpg",
        "<img src=x onerror=\"document.title='run'\">&amp;$x.jpg",
        "[bold]{a}:smile:.jpg",
        os.fsdecode(b"caf\xe9.jpg"),
    ]


@pytest.fixture(scope="session")
def program():
    def find(name):
        if (path := shutil.which(name)) is None:
            (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"needs {name}")
        return path

    return find


@pytest.fixture(autouse=True)
def no_waiting(monkeypatch):
    """No editor is still saving when a test runs its next job."""
    monkeypatch.setattr(file, "_QUIET_SECONDS", 0)


@pytest.fixture
def one_by_one(monkeypatch):
    """Each photo is written before the next is read."""
    monkeypatch.setattr(engines, "in_order", lambda work, items, _: (work(x) for x in items))
    monkeypatch.setattr(engines, "_MAX_BATCH", 1)


@pytest.fixture
def job(caption, add_photos):
    """Runs a job over three photos, and gives a function that runs it again."""
    add_photos("a.jpg", "trip/b.jpg", "trip/c.jpg")

    def start(kind, *flags, **options):
        def again(*more, folder="photos", **options):
            return caption(folder, *FLAGS[kind], *flags, *more, **options).stderr

        again(**options)
        return again

    return start
