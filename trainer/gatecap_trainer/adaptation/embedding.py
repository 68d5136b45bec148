"""Prompts and photos as vectors, in the space of the model that is being adapted."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from gatecap.arrays import Floats
from gatecap.encoder.cache import prepare_encoder
from gatecap.images import LOCAL_LIMITS, read_pixels
from gatecap.runtime.sessions import Session
from gatecap_trainer.adaptation.base import Base
from gatecap_trainer.captioner.names import builtin_names
from gatecap_trainer.data.photos import Photos
from gatecap_trainer.models.text_encoder import TextEncoder
from gatecap_trainer.vector_cache import VectorCache

_NEUTRAL_NAMES = 32


class Embedder:
    def __init__(self, base: Base, device: torch.device) -> None:
        self._base, self._tower = base, TextEncoder(base.recipe.encoder, device)

    def texts(self, texts: Sequence[str], description: str) -> Tensor:
        """Of unit length."""
        return F.normalize(torch.from_numpy(self._tower.embed(texts, description)))

    def prompts(self, prompts: Sequence[str]) -> Tensor:
        """Centred as the detector's labels are."""
        return self.texts(prompts, "Embedding names") - self.prompt_mean

    @property
    def prompt_mean(self) -> Tensor:
        return self._neutral.mean(dim=0)

    @property
    def prompt_length(self) -> Tensor:
        """That of a typical name, once centred."""
        length: Tensor = (self._neutral - self.prompt_mean).norm(dim=1).mean()
        return length

    def photos(self, photos: Photos) -> Tensor:
        """Of unit length, by the encoder that will caption them."""
        bundle = self._base.bundle
        path, precision = prepare_encoder(bundle)
        encoder = Session(path)

        def encode(names: list[str]) -> Floats:
            pixels = read_pixels(photos.folder / names[0], photos.preprocessing, LOCAL_LIMITS)
            return np.asarray(encoder.run({"pixels": pixels[None]})["features"])

        features = VectorCache(f"image {precision} {path}").vectors(
            photos.keys, photos.names, encode, batch_size=1, description="Embedding photos"
        )
        return F.normalize(torch.from_numpy(features))

    @cached_property
    def _neutral(self) -> Tensor:
        names = builtin_names()
        spread = names[:: len(names) // _NEUTRAL_NAMES][:_NEUTRAL_NAMES]
        return self.texts([name.prompt for name in spread], "Embedding names")
