"""The examples in the manual work as typed, and so do those of the last release's.

Each page's examples run in order, in a folder that has the files that they name, with a toy
model. Those that train, or need another machine, are only parsed: other tests run their like.
"""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from functools import cache
from importlib.metadata import entry_points
from pathlib import Path
from typing import NamedTuple

import httpx
import pytest
import typer

from gatecap import Captioner
from gatecap_trainer.recipes.loading import load_recipe
from support.commands import GATECAP, gatecap, reviewing
from support.gateway import needs, running_gateway
from support.pictures import picture

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
RELEASED = ROOT / "tests/frozen/manual-0.1.md"
ALL = pytest.mark.parametrize("page", [*PAGES, RELEASED], ids=lambda page: page.stem)

ONLY_PARSED = re.compile(
    r"gatecap (adapt|train|ablate|study)\b|--(server|ray|host|tls-cert|target) |data/|runs/"
)
# These install, deploy or belong to a clone. `make` and the benchmarks must exist.
NOT_RUN = re.compile(r"(pip|docker|kubectl|export|cp|make|python -m spacy|python benchmarks/\S+)\b")
FOREIGN_FLAGS = {"--env", "--build-context", "--task"}  # Docker's, and a benchmark's


class Example(NamedTuple):
    language: str
    code: str


def examples(page):
    """A shell's block is taken line by line."""
    for language, code in re.findall(r"^```(\w+)\n(.*?)^```", page.read_text("utf-8"), re.S | re.M):
        if language == "sh":
            lines = re.split(r"\n| && ", re.sub(r"\s+# .*", "", code.replace("\\\n", " ")))
            yield from (Example(language, line) for line in lines if line)
        elif language in ("python", "toml") and not code.startswith(("name=", "[", "#")):
            yield Example(language, code)


@cache
def command_named(name):
    return typer.main.get_command(entry_points(group="gatecap.commands")[name].load())


def arguments_of(line):
    """What follows `gatecap` in a line, up to a redirection."""
    words = shlex.split(line.partition(" > ")[0])
    return words[words.index("gatecap") + 1 :]


def parse(line):
    name, *rest = arguments_of(line)
    command = command_named(name)
    if name == "study":
        command = command.commands[rest.pop(0)]
    given = command.make_context(name, rest).params
    if "recipe_name" in given:
        load_recipe(given["recipe_name"], given["changes"] or ())


@pytest.fixture(scope="module")
def files(tmp_path_factory, toy_bundle):
    folder = tmp_path_factory.mktemp("manual")
    (photos := folder / "photos").mkdir()
    names = ["1.jpg", "2.jpg", "3.png"]
    for seed, name in enumerate(names):
        picture(seed).save(photos / name)
    shutil.copytree(photos, folder / "Pictures")
    shutil.copy(photos / names[0], folder / "photo.jpg")
    shutil.copytree(toy_bundle, folder / "bundles/mine")
    captioner = Captioner.load(toy_bundle)
    records = [{"file_name": x} | captioner.caption(photos / x).to_dict() for x in names]
    contents = {
        "results.jsonl full.jsonl no-gate.jsonl": "\n".join(map(json.dumps, records)),
        "captions.json": json.dumps(dict.fromkeys(names, ("a cat on a couch", "a small dog"))),
        "instances.json tags.json": json.dumps(dict.fromkeys(names, ("cat", "dog"))),
        "subjects.tsv": "file\tname\n1.jpg\tcat\n2.jpg\tdog\n",
        "sentences.txt": "a cat on a couch\n",
        "objects.csv products.csv": "Object no,Image,Alt text\n1,1.jpg,\n2,2.jpg,Mine\n",
    }
    for listed, content in contents.items():
        for name in listed.split():
            (folder / name).write_text(content, "utf-8")
    return folder


@pytest.fixture(scope="module")
def gateway(toy_bundle):
    with running_gateway(toy_bundle) as running:
        yield running


class Reader:
    """Types a page's examples, in the current folder."""

    def __init__(self, request):
        self.request, self.model = request, request.getfixturevalue("toy_bundle")

    def follow(self, example):
        language, code = example
        if "127.0.0.1:" in code:
            gateway = self.request.getfixturevalue("gateway")
            code = code.replace("http://127.0.0.1:8080", gateway.http)
            code = code.replace("127.0.0.1:50051", gateway.grpc)
        if language == "python":
            self.run(sys.executable, "-c", code)
        elif language == "toml":
            Path("recipe.toml").write_text(code, "utf-8")
            load_recipe("recipe.toml")
        elif NOT_RUN.match(code):
            return
        elif ONLY_PARSED.search(code):
            parse(code)
        elif code.startswith("gatecap serve"):
            with running_gateway(self.model, *arguments_of(code)[1:]) as started:
                started.post(Path("photo.jpg").read_bytes()).raise_for_status()
        elif code.startswith("gatecap review") and "--sentences" not in code:
            self.review(*arguments_of(code)[1:])
        else:
            self.run("bash", "-o", "pipefail", "-c", self.made_quick(code))

    def made_quick(self, line):
        if line.startswith("curl "):
            return f"{line} --fail"
        if line.startswith("exiftool "):
            # Its status is 2 when a search finds nothing, and a toy's captions may lack the word.
            needs("exiftool")
            return f"{line} || [ $? = 2 ]"
        if line.startswith("gatecap evaluate") and "--references" in line:
            return f"{line} --metrics cider"
        # The toy has no confidence, and a conversion takes no model.
        keeps_model = re.search("--model|--min-confidence|--from.*--format", line)
        if re.search("gatecap (caption|explain)", line) and not keeps_model:
            return f"{line} --model {shlex.quote(str(self.model))}"
        return line

    def review(self, output, *flags):
        if "--images" in flags:  # a download from the gateway's page
            shutil.copy("results.jsonl", output)
        elif not Path(output).exists():
            gatecap("caption", "photos", "--model", self.model, "--output", output)
        with reviewing(output, *flags) as address:
            httpx.get(address, trust_env=False, timeout=60).raise_for_status()

    def run(self, *command):
        home, path = str(Path.cwd()), f"{Path(GATECAP).parent}{os.pathsep}{os.environ['PATH']}"
        offline = {"HF_HOME": home, "HF_DATASETS_OFFLINE": "1"} if "datasets" in command[-1] else {}
        env = os.environ | {"HOME": home, "PATH": path} | offline
        done = subprocess.run(command, capture_output=True, text=True, env=env)
        assert done.returncode == 0, f"{command[-1]}\n{done.stdout}\n{done.stderr}"


@ALL
def test_the_examples_work(page, files, request, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(files, tmp_path / "home"))
    reader = Reader(request)
    for example in examples(page):
        reader.follow(example)


@ALL
def test_each_flag_target_and_script_that_is_named_exists(page):
    commands = [command_named(x.name) for x in entry_points(group="gatecap.commands")]
    commands += command_named("study").commands.values()
    options = (x for command in commands for x in command.params)
    flags = {"--help", *(flag for x in options for flag in (*x.opts, *x.secondary_opts))}
    text = page.read_text("utf-8")
    spans = re.findall(r"`([^`\n]+)`", re.sub(r"(?s)```.*?```", "", text))
    ours = " ".join(x for x in spans if x.startswith(("--", "gatecap ", "serve ", "caption ")))
    assert set(re.findall(r"--[a-z-]+", ours)) - flags - FOREIGN_FLAGS == set()
    targets = re.findall(r"(?m)^([a-z-]+):", (ROOT / "Makefile").read_text("utf-8"))
    assert set(re.findall(r"(?m)(?:^|`|&& )make ([a-z-]+)", text)) <= set(targets)
    assert [x for x in re.findall(r"benchmarks/\w+\.py", text) if not (ROOT / x).exists()] == []


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.stem)
def test_each_link_leads_somewhere(page):
    for link in re.findall(r"\]\((?!http)([^)]+)\)", page.read_text("utf-8")):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        assert target.exists(), link
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text("utf-8").lower())
            assert anchor in [re.sub(r"[^\w -]", "", x).replace(" ", "-") for x in headings], link
