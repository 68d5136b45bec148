"""Frozen image encoders, all with one interface: 8-bit pixels in, features out."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from gatecap.bundle.manifest import Preprocessing, WeightSource
from gatecap.errors import SetupError
from gatecap.files import sha256
from gatecap_trainer.recipes.schema import Pretrained

WEIGHTS_FILE = "model.safetensors"


class ImageEncoder(nn.Module):
    """Takes (batch, height, width, 3) and normalises it, so that the exported graph does too."""

    mean: Tensor
    deviation: Tensor

    def __init__(self, tower: nn.Module, preprocessing: Preprocessing, mean: Any, std: Any) -> None:
        super().__init__()
        self.tower, self.preprocessing = tower, preprocessing
        self.register_buffer("mean", 255 * torch.tensor(mean).view(1, 3, 1, 1))
        self.register_buffer("deviation", 255 * torch.tensor(std).view(1, 3, 1, 1))
        self.eval().requires_grad_(False)

    def with_tower(self, tower: nn.Module) -> "ImageEncoder":
        """Another tower on the same pixels."""
        mean, std = ((x.flatten() / 255).tolist() for x in (self.mean, self.deviation))
        return ImageEncoder(tower, self.preprocessing, mean, std)

    def forward(self, pixels: Tensor) -> Tensor:
        images, size = pixels.permute(0, 3, 1, 2).float(), self.preprocessing.size
        if images.shape[-1] != size:  # a detector gets pixels that were sized for another encoder
            images = F.interpolate(images, (size, size), mode="bilinear")
        features: Tensor = self.tower((images - self.mean) / self.deviation)
        return features


class _Pooled(nn.Module):
    def __init__(self, vision_model: nn.Module) -> None:
        super().__init__()
        self.vision_model = vision_model

    def forward(self, images: Tensor) -> Tensor:
        pooled: Tensor = self.vision_model(pixel_values=images).pooler_output
        return pooled


def load_image_encoder(model: Pretrained) -> ImageEncoder:
    with loading(model):
        return _from_timm(model) if model.is_timm else _from_siglip(model)


def _from_siglip(model: Pretrained) -> ImageEncoder:
    from transformers import SiglipVisionModel

    tower: Any = SiglipVisionModel.from_pretrained(model.name, revision=model.revision)
    preprocessing = Preprocessing(tower.config.image_size)
    return ImageEncoder(_Pooled(tower), preprocessing, [0.5] * 3, [0.5] * 3)


def _from_timm(model: Pretrained) -> ImageEncoder:
    import timm

    name = model.name.removeprefix("timm/")
    tower = timm.create_model(name, pretrained=not model.random_weights, num_classes=0)
    config: Any = tower.pretrained_cfg
    is_bilinear = config["interpolation"] == "bilinear"
    preprocessing = Preprocessing(
        config["input_size"][-1], "bilinear" if is_bilinear else "bicubic"
    )
    return ImageEncoder(tower, preprocessing, config["mean"], config["std"])


@contextmanager
def loading(model: Pretrained) -> Iterator[None]:
    """Load quietly, with the same random weights each time, and say plainly what went wrong."""
    from transformers.utils import logging as transformers_logging

    transformers_logging.set_verbosity_error()
    transformers_logging.disable_progress_bar()
    try:
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(0)
            yield
    except (ImportError, SetupError):
        raise
    except Exception as error:  # each library and its HTTP client has errors of its own
        cause = str(error).strip().partition("\n")[0]
        raise SetupError(
            f"cannot load the pretrained model {model.name} ({cause}). Check its name, and connect "
            "to the network for its first use."
        ) from error


def published_weights(model: Pretrained) -> tuple[WeightSource, Path] | None:
    """The publisher's file, where a bundle can fetch exactly that file again."""
    if model.revision == "main" or Path(model.name).is_dir():
        return None
    from huggingface_hub import hf_hub_download

    with loading(model):
        path = Path(hf_hub_download(model.name, WEIGHTS_FILE, revision=model.revision))
    return WeightSource(model.name, model.revision, WEIGHTS_FILE, sha256(path)), path


def identity(model: Pretrained) -> str:
    """A name for the caches, which differs whenever the model's output could."""
    folder = Path(model.name)
    if folder.is_dir():
        return " ".join(sha256(path) for path in sorted(folder.glob("*.safetensors")))
    return f"{model.name} {model.revision} {model.random_weights}"
