"""Made the files in format-2/, which stand for what users stored with commit f841cd1.

They are a record, as those of make.py are, and use its photos, text and encoder. To make them
again, install that commit's `dev` extra and name a new folder:

    python tests/frozen/make_format_2.py FOLDER
"""

import logging
import os
import shutil
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import typer

from gatecap.bundle.manifest import WeightSource
from gatecap.files import sha256
from gatecap_client import cli
from gatecap_trainer.export.graphs import write_graph

NAMING = """\
format_version = 2
extends = "default"
name = "frozen-naming"

[text]
min_count = 1

[encoder]
name = "siglip"

[regions]
cells = 2

[slot]
queries_a_name = 8
renamed_queries = 200
familiar_salience = 0.1

[decoder]
width = 16
embedding_width = 8

[fitting]
epochs = 6
patience = 6
batch_size = 32
learning_rate = 0.03
"""
HONDA = """\
format_version = 2
extends = "honda-small"
name = "frozen-honda"

[text]
min_count = 1

[encoder]
name = "siglip"

[decoder]
width = 16

[fitting]
epochs = 3
least_steps = 5
checkpoint_seconds = 0
"""
TITLES = [
    f"This Is the {colour} {thing}, and It Goes {relation} {pet}"
    for thing in ("Cup", "Bed")
    for colour in ("Black", "Red", "Blue", "Green")
    for relation in ("Well with the", "Next to the")
    for pet in ("Dog", "Cat")
]
# A text that is not English writes every caption, where the first leaves these photos to the names.
GERMAN = [
    f"Der {colour} {thing} liegt {relation} dem {other}."
    for thing, other in (("Hund", "Bett"), ("Kater", "Tisch"))
    for colour in ("schwarze", "kleine", "große", "müde")
    for relation in ("auf", "neben", "unter", "hinter")
]
KEPT = ["naming.toml", "naming-run", "naming-bundle", "adapted-bundle", "unfinished-naming-run"]
KEPT += ["honda.toml", "unfinished-honda-run", "honda-run", "german-bundle", "results"]


def gatecap(command):
    status = typer.main.get_command(cli.app).main(command.split(), standalone_mode=False)
    assert not status, command


def keep_unfinished_runs(record):
    """A logging filter, which copies a run as a kill would leave it."""
    for stage, run in (("imitation", "naming-run"), ("pairs", "honda-run")):
        if record.getMessage().startswith(f"{stage}, epoch 2"):
            shutil.copytree(run, f"unfinished-{run}")
    return True


def write_with_names(network, path):
    """The optimiser folds weights as small as these away, and `adapt` read them by name."""
    write_graph(network, path, optimise=network.name == "decoder_step")


def make():
    Path("naming.toml").write_text(NAMING)
    Path("honda.toml").write_text(HONDA)
    Path("titles.txt").write_text("\n".join(TITLES) + "\n")
    Path("german.txt").write_text("\n".join(GERMAN) + "\n", "utf-8")
    Path("names.txt").write_text("Rex\nteacup\n")
    Path("examples/Rex").mkdir(parents=True)
    for name in ("dog-bed.png", "dog-cat.png"):
        shutil.copy(f"photos/{name}", "examples/Rex")

    logging.basicConfig(level=logging.INFO)
    logging.getLogger("gatecap_trainer.loop.fit").addFilter(keep_unfinished_runs)
    train = "train --text text.txt --images photos --device cpu"
    gatecap(f"{train} naming.toml --output naming-run")
    gatecap(f"{train} honda.toml --labels tags.json --output honda-run")
    # Taken for a published encoder, it gives a bundle without weights, as SigLIP 2 does.
    weights = Path("siglip/model.safetensors")
    source = WeightSource("example/siglip", "0" * 40, weights.name, sha256(weights))
    with (
        patch("gatecap_trainer.export.bundles.published_weights", lambda _: (source, weights)),
        patch("gatecap_trainer.export.bundles.write_graph", write_with_names),
    ):
        gatecap("export naming-run --slim --output naming-bundle")
    own = "--text titles.txt --names names.txt --images examples"
    gatecap(f"adapt --model naming-bundle {own} --device cpu --output adapted-bundle")
    gatecap("adapt --model adapted-bundle --text german.txt --device cpu --output german-bundle")

    shutil.rmtree("results")
    Path("results").mkdir()
    for model in ("naming-bundle", "adapted-bundle", "german-bundle"):
        gatecap(f"caption photos --precision fp32 --model {model} --output results/{model}.jsonl")
    shutil.rmtree("results/.gatecap")
    for curves in Path().glob("*/curves"):  # their names hold the machine's
        shutil.rmtree(curves)
    for tensors in Path("unfinished-naming-run").glob("*.safetensors"):  # large, and never read
        tensors.unlink()


if __name__ == "__main__":
    folder, inputs = Path(sys.argv[1]).resolve(), Path(__file__).resolve().with_name("format-1")
    folder.mkdir()
    with TemporaryDirectory() as scratch:
        os.chdir(shutil.copytree(inputs, Path(scratch, "work")))
        os.environ |= {"GATECAP_ENCODER_DIR": "siglip", "GATECAP_CACHE": f"{scratch}/cache"}
        make()
        for name in KEPT:
            shutil.move(name, folder)
