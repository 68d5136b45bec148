"""A tiny world to train on: coloured squares that stand for objects, and models to match."""

import json
from itertools import permutations, product
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

COLOURS = {
    "cat": (230, 30, 30),
    "dog": (30, 230, 30),
    "couch": (30, 30, 230),
    "bed": (230, 230, 30),
}
SENTENCES = [
    f"a {adjective} {first} {relation} the {second}"
    for (first, second), adjective, relation in product(
        permutations(COLOURS, 2), ("small", "large", "black"), ("sitting on", "next to", "near")
    )
]


class TinyWorld(NamedTuple):
    text: Path
    photos: Path
    tags: Path
    references: Path
    siglip: Path
    detr: Path

    def arguments(self, recipe, *settings):
        """For `gatecap train` with a recipe of Honda et al., less its --output."""
        tiny = ["decoder.width=32", "fitting.epochs=2", "text.min_count=1"]
        tiny += ["encoder.random_weights=true", "mining.parser=en_core_web_sm"]
        tiny += ["encoder.name=timm/test_resnet", "fitting.least_steps=1"]
        changes = [part for setting in (*tiny, *settings) for part in ("--set", setting)]
        return [recipe, "--text", self.text, "--images", self.photos, *changes]


def make_tiny_world(folder: Path) -> TinyWorld:
    world = TinyWorld(
        *(
            folder / name
            for name in ("text.txt", "photos", "tags.json", "references.json", "siglip", "detr")
        )
    )
    world.text.write_text("\n".join(SENTENCES))
    world.photos.mkdir()
    random, tags = np.random.default_rng(0), {}
    for number, objects in enumerate(list(permutations(COLOURS, 2)) * 3):
        halves = [np.full((64, 32, 3), COLOURS[name]) for name in objects]
        pixels = np.hstack(halves) + random.integers(-20, 20, (64, 64, 3))
        Image.fromarray(pixels.astype(np.uint8)).save(world.photos / f"{number}.png")
        tags[f"{number}.png"] = objects
    world.tags.write_text(json.dumps(tags))
    references = {name: [f"a small {one} near the {other}"] for name, (one, other) in tags.items()}
    world.references.write_text(json.dumps(references))
    _save_siglip(world.siglip)
    _save_detr(world.detr)
    return world


def _save_siglip(folder):
    import torch
    from tokenizers import Tokenizer, models, pre_tokenizers
    from transformers import PreTrainedTokenizerFast, SiglipConfig, SiglipModel

    words = ["<pad>", "<unk>", *sorted(set(" ".join(SENTENCES).split()))]
    tokenizer = Tokenizer(models.WordLevel({word: at for at, word in enumerate(words)}, "<unk>"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    PreTrainedTokenizerFast(tokenizer_object=tokenizer, pad_token="<pad>").save_pretrained(folder)
    size = {
        "hidden_size": 32,
        "intermediate_size": 64,
        "num_hidden_layers": 1,
        "num_attention_heads": 2,
    }
    config = SiglipConfig(
        text_config=size | {"vocab_size": len(words), "max_position_embeddings": 12},
        vision_config=size | {"image_size": 32, "patch_size": 16},
    )
    torch.manual_seed(0)
    SiglipModel(config).save_pretrained(folder)


def _save_detr(folder):
    import torch
    from transformers import DetrConfig, DetrForObjectDetection, ResNetConfig

    backbone = ResNetConfig(
        embedding_size=8, hidden_sizes=[8, 16], depths=[1, 1], out_features=["stage2"]
    )
    config = DetrConfig(
        backbone_config=backbone,
        d_model=16,
        num_queries=4,
        id2label=dict(enumerate(["N/A", *COLOURS])),
        **{
            f"{side}_{key}": value
            for side in ("encoder", "decoder")
            for key, value in (("layers", 1), ("attention_heads", 2), ("ffn_dim", 16))
        },
    )
    torch.manual_seed(0)
    DetrForObjectDetection(config).save_pretrained(folder)
