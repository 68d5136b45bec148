"""Dynamic int8 quantisation of an encoder, and the measure that checks it."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx
from PIL import Image, ImageDraw

from gatecap.arrays import Floats, Pixels
from gatecap.encoder.fusion import fold_weights, fuse_attention
from gatecap.encoder.int8 import use_int8_products
from gatecap.encoder.smoothquant import even_out
from gatecap.runtime.sessions import Session


def quantise(source: Path, output: Path) -> None:
    model = onnx.load(source)
    size = model.graph.input[0].type.tensor_type.shape.dim[1].dim_value
    fold_weights(model)
    fuse_attention(model)
    even_out(model, probe_pictures(size, seed=1))  # not the pictures that will check the result
    use_int8_products(model)
    output.write_bytes(model.SerializeToString())


def probe_pictures(size: int, count: int = 4, seed: int = 0) -> Iterator[Pixels]:
    """Seeded pictures with a photo's mix of gradients, edges and grain. No photo needs shipping."""
    random = np.random.default_rng(seed)
    for _ in range(count):
        colours = random.integers(0, 256, (4, 4, 3), np.uint8)
        picture = Image.fromarray(colours).resize((size, size), Image.Resampling.BICUBIC)
        draw = ImageDraw.Draw(picture)
        for shape in (draw.ellipse, draw.rectangle) * 4:
            corners = np.sort(random.integers(0, size, (2, 2)), axis=0).ravel().tolist()
            shape(corners, fill=tuple(random.integers(0, 256, 3).tolist()))
        grain = random.normal(0, 4, (size, size, 3))
        yield (np.asarray(picture) + grain).clip(0, 255).astype(np.uint8)


def probe_features(encoder: Path, size: int) -> Floats:
    session = Session(encoder)
    return np.concatenate(
        [session.run({"pixels": pixels[None]})["features"] for pixels in probe_pictures(size)]
    )


def agreement(expected: Floats, actual: Floats) -> float:
    """The mean cosine between matching rows; 0 where it is undefined."""
    norms = np.linalg.norm(expected, axis=1) * np.linalg.norm(actual, axis=1)
    with np.errstate(invalid="ignore"):
        return float(np.nan_to_num((expected * actual).sum(axis=1) / norms).mean())
