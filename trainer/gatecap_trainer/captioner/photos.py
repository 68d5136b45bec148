"""Photos as the planner takes them, through the encoder that will caption them."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from gatecap.arrays import Floats, Pixels
from gatecap.bundle.folder import ENCODER, ENCODER_SKELETON, Bundle, graph_file
from gatecap.encoder.cache import prepare_encoder
from gatecap.runtime.sessions import Session
from gatecap_trainer.captioner.pixels import PixelReader
from gatecap_trainer.captioner.regions import region_encoder
from gatecap_trainer.models.image_encoder import identity
from gatecap_trainer.recipes.schema import Pretrained
from gatecap_trainer.vector_cache import VectorCache, key_of

_AT_ONCE = 32


class Encoder(NamedTuple):
    name: str  # in the cache
    width: int
    run: Callable[[Pixels], Sequence[Floats]]


def encode(pictures: Sequence[Pixels], model: Pretrained) -> tuple[Tensor, Tensor, Tensor]:
    """The arguments of `Evidence.look_at`."""
    keys = [key_of(pixels.tobytes()) for pixels in pictures]
    encoded = views_of(keys, pictures.__getitem__, _encoder(model))
    cells, reader = round((encoded.shape[1] - 1) ** 0.5), PixelReader()
    read = [reader(x, cells) for x in torch.from_numpy(np.stack(pictures)).split(_AT_ONCE)]
    colours, tones = map(torch.cat, zip(*read, strict=True))
    return encoded, colours, tones


def views_of(keys: Sequence[bytes], read: Callable[[int], Pixels], encoder: Encoder) -> Tensor:
    """(photos, 1 + cells, features). `keys` are the hashes of the photos' pixels."""

    def views(places: list[int]) -> Floats:
        features, regions = encoder.run(np.stack(list(map(read, places))))
        return np.concatenate([features[:, None], regions], axis=1).reshape(len(places), -1)

    flat = VectorCache(f"views {encoder.name}").vectors(
        keys, range(len(keys)), views, batch_size=1, description="Embedding photos"
    )
    return torch.from_numpy(flat).view(len(flat), -1, encoder.width)


def bundle_encoder(bundle: Bundle) -> Encoder:
    path, precision = prepare_encoder(bundle)
    session, sums = Session(path, torch.get_num_threads()), bundle.manifest.checksums
    name = f"{precision} {sums.get(ENCODER_SKELETON) or sums[graph_file(ENCODER)]}"
    width = int(session.shapes["features"][-1])
    return Encoder(name, width, lambda pixels: list(session.run({"pixels": pixels}).values()))


def _encoder(model: Pretrained) -> Encoder:
    """The default model's own, if it is that."""
    bundle = Bundle.open()
    if (source := bundle.manifest.encoder_source) and source.repository == model.name:
        return bundle_encoder(bundle)
    network = region_encoder(model)
    width: int = network.tower.vision_model.config.hidden_size  # type: ignore[union-attr, assignment]
    return Encoder(
        identity(model), width, lambda x: [y.numpy() for y in network(torch.from_numpy(x))]
    )
