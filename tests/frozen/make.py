"""Made the files in format-1/, which stand for what users stored with commit df0b56e.

They are a record: when a test of them fails, mend the product and leave them as they are. To make
them again, install that commit's `dev` extra, and name its checkout and a new folder:

    python tests/frozen/make.py CHECKOUT FOLDER
"""

import json
import logging
import os
import shutil
import sys
from itertools import permutations
from pathlib import Path
from unittest.mock import patch

import numpy as np
import torch
import typer
from gatecap.manifest import WeightSource
from PIL import Image
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import PreTrainedTokenizerFast, SiglipConfig, SiglipModel

from gatecap.files import sha256
from gatecap_client import cli

COLOURS = {"cat": (230, 30, 30), "dog": (30, 230, 30), "bed": (30, 30, 230), "cup": (230, 230, 30)}
PAIRS = list(permutations(COLOURS, 2))
SENTENCES = [
    f"a {adjective} {first} {relation} the {second}"
    for first, second in PAIRS
    for adjective in ("small", "large", "black")
    for relation in ("sitting on", "next to", "near")
]
# Git keeps no times, and a job knows a photo by its size and time.
MODIFIED = 1_700_000_000

CONSENSUS = """\
format_version = 1
name = "frozen"

[text]
min_count = 1

[encoder]
name = "siglip"

[detector]
builtin_labels = "none"

[decoder]
width = 16
embedding_width = 8

[fitting]
epochs = 6
patience = 6
batch_size = 32
learning_rate = 0.03
checkpoint_seconds = 0
"""
OBJECTS = """\
format_version = 1
extends = "honda-small"
name = "frozen-objects"

[text]
min_count = 1

[encoder]
name = "siglip"

[decoder]
width = 16

[fitting]
epochs = 40
patience = 40
least_steps = 5
"""


def gatecap(command, *more):
    arguments = [*command.split(), *more]
    status = typer.main.get_command(cli.app).main(arguments, standalone_mode=False)
    assert not status, command


def make_inputs():
    Path("consensus.toml").write_text(CONSENSUS)
    Path("objects.toml").write_text(OBJECTS)
    Path("text.txt").write_text("\n".join(SENTENCES) + "\n")
    Path("labels.txt").write_text("\n".join(COLOURS) + "\n")
    Path("tags.json").write_text(json.dumps({f"{a}-{b}.png": [a, b] for a, b in PAIRS}) + "\n")
    Path("photos").mkdir()
    for pair in PAIRS:
        halves = [np.full((16, 8, 3), COLOURS[name], np.uint8) for name in pair]
        Image.fromarray(np.hstack(halves)).save(path := f"photos/{'-'.join(pair)}.png")
        os.utime(path, (MODIFIED, MODIFIED))

    words = ["<pad>", "<unk>", *sorted(set(" ".join(SENTENCES).split()))]
    tokenizer = Tokenizer(models.WordLevel({word: at for at, word in enumerate(words)}, "<unk>"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    PreTrainedTokenizerFast(tokenizer_object=tokenizer, pad_token="<pad>").save_pretrained("siglip")
    size = {"hidden_size": 16, "intermediate_size": 16}
    size |= {"num_hidden_layers": 1, "num_attention_heads": 2}
    config = SiglipConfig(
        text_config=size | {"vocab_size": len(words), "max_position_embeddings": 12},
        vision_config=size | {"image_size": 16, "patch_size": 8},
    )
    torch.manual_seed(0)
    SiglipModel(config).save_pretrained("siglip")


def keep_unfinished_run(record):
    """A logging filter, which copies the run as a kill would leave it."""
    if record.getMessage().startswith("imitation, epoch 5"):
        shutil.copytree("run", "unfinished-run")
    return True


def make_models():
    train = "train --text text.txt --images photos --device cpu"
    logging.basicConfig(level=logging.INFO)
    logging.getLogger("gatecap_trainer.fitting").addFilter(keep_unfinished_run)
    gatecap(f"{train} consensus.toml --labels labels.txt --output run")
    gatecap(f"{train} objects.toml --labels tags.json --output objects-run")

    # Taken for a published encoder, it gives a bundle without weights, as SigLIP 2 does.
    weights = Path("siglip/model.safetensors")
    source = WeightSource("example/siglip", "0" * 40, weights.name, sha256(weights))
    os.environ["GATECAP_ENCODER_DIR"] = "siglip"
    with patch("gatecap_trainer.export.bundles.published_weights", lambda _: (source, weights)):
        gatecap("export run --slim --output slim-bundle")
    gatecap("export slim-bundle --precision fp32 --output bundle")
    gatecap("export objects-run --precision fp32 --output objects-bundle")


def make_results():
    Path("results").mkdir()
    caption = "caption --precision fp32 --model"
    gatecap(f"{caption} bundle photos --output results/bundle.jsonl")
    gatecap(f"{caption} objects-bundle photos --output results/objects-bundle.jsonl")
    options = ["--beam-width", "3", "--max-words", "5", "--ban", "dog", "--prefix", "a black"]
    gatecap(f"{caption} bundle photos --output results/options.jsonl", *options)
    shutil.rmtree("results/.gatecap")

    Path("job/photos").mkdir(parents=True)
    for name in ("cat-dog.png", "bed-cup.png", "dog-bed.png"):
        shutil.copy2(f"photos/{name}", "job/photos")
    for output in ("captions.jsonl", "captions.csv"):
        gatecap(f"{caption} bundle job/photos --output job/{output}")
    for format in ("sidecar", "xmp"):
        gatecap(f"{caption} bundle job/photos --format {format}")


if __name__ == "__main__":
    checkout, folder = (Path(argument).resolve() for argument in sys.argv[1:])
    sys.path.insert(0, str(checkout / "tests"))
    folder.mkdir()
    os.chdir(folder)
    make_inputs()
    make_models()
    make_results()
    for curves in Path().glob("*/curves"):  # their names hold the machine's
        shutil.rmtree(curves)
