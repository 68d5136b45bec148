"""Photos as the planner takes them, through the encoder that will caption them."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from gatecap.arrays import Floats, Pixels
from gatecap.bundle.folder import ENCODER_SKELETON, Bundle
from gatecap.encoder.cache import prepare_encoder
from gatecap.runtime.sessions import Session
from gatecap_trainer.captioner.pixels import PixelReader
from gatecap_trainer.captioner.regions import region_encoder
from gatecap_trainer.models.image_encoder import identity
from gatecap_trainer.recipes.schema import Pretrained
from gatecap_trainer.vector_cache import VectorCache, key_of

_AT_ONCE = 32


def encode(pictures: Sequence[Pixels], model: Pretrained) -> tuple[Tensor, Tensor, Tensor]:
    """The arguments of `Evidence.look_at`."""
    name, width, run = _encoder(model)

    def views(batch: list[Pixels]) -> Floats:
        features, regions = run(np.stack(batch))
        return np.concatenate([features[:, None], regions], axis=1).reshape(len(batch), -1)

    keys = [key_of(pixels.tobytes()) for pixels in pictures]
    flat = VectorCache(f"views {name}").vectors(
        keys, pictures, views, batch_size=1, description="Embedding photos"
    )
    encoded = torch.from_numpy(flat).unflatten(1, (-1, width))
    cells, reader = round((encoded.shape[1] - 1) ** 0.5), PixelReader()
    read = [reader(x, cells) for x in torch.from_numpy(np.stack(pictures)).split(_AT_ONCE)]
    colours, tones = map(torch.cat, zip(*read, strict=True))
    return encoded, colours, tones


def _encoder(model: Pretrained) -> tuple[str, int, Callable[[Pixels], Sequence[Floats]]]:
    """Its name in the cache, its width, and the encoder: the default model's own if it is that."""
    bundle = Bundle.open()
    if (source := bundle.manifest.encoder_source) and source.repository == model.name:
        path, precision = prepare_encoder(bundle)
        session = Session(path, torch.get_num_threads())
        name = f"{precision} {bundle.manifest.checksums[ENCODER_SKELETON]}"
        width = int(session.shapes["features"][-1])
        return name, width, lambda pixels: list(session.run({"pixels": pixels}).values())
    network = region_encoder(model)
    width = network.tower.vision_model.config.hidden_size  # type: ignore[union-attr]
    return identity(model), width, lambda x: [y.numpy() for y in network(torch.from_numpy(x))]
