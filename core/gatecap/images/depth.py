"""Bringing samples of any depth to eight bits."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from gatecap.arrays import Pixels
from gatecap.errors import ImageError


class Scale(NamedTuple):
    """The sample values at the two ends of the range."""

    black: float
    white: float

    def to_eight_bits(self, samples: NDArray[Any]) -> Pixels:
        share = (samples.astype(np.float64) - self.black) / (self.white - self.black)
        # 256 equal bins, so 16 bits give their high byte, as Pillow's own decoders do for colour.
        return np.nan_to_num(share * 256).clip(0, 255).astype(np.uint8)


def infer_scale(samples: NDArray[Any]) -> Scale:
    """For types with no fixed range: the usual range that fits, or else the picture's own."""
    if samples.dtype.kind == "u" and samples.dtype.itemsize <= 2:
        return Scale(0, np.iinfo(samples.dtype).max)
    finite = samples[np.isfinite(samples)] if samples.dtype.kind == "f" else samples
    low, high = (float(finite.min()), float(finite.max())) if finite.size else (0.0, 0.0)
    # Filters leave floats a little outside 0 to 1.
    if samples.dtype.kind in "fb" and low > -0.5 and high < 1.5:
        return Scale(0, 1)
    if low >= 0 and (samples.dtype.kind != "f" or np.array_equal(finite, np.rint(finite))):
        for white in (255, 65535):
            if high <= white:
                return Scale(0, white)
    return Scale(min(low, 0), max(high, low + 1))


def array_to_image(array: NDArray[Any]) -> Image.Image:
    """Grey, grey and alpha, RGB or RGBA, with the channels last."""
    if array.ndim == 3 and array.shape[2] == 1:
        array = array[..., 0]
    shaped = array.ndim == 2 or (array.ndim == 3 and array.shape[2] <= 4)
    if not shaped or array.size == 0 or array.dtype.kind not in "buif":
        raise ImageError(
            "an image array holds numbers in the shape (height, width) or (height, width, 1 to 4 "
            f"channels); this one is {array.dtype} in the shape {array.shape}"
        )
    if array.dtype != np.uint8:
        array = infer_scale(array).to_eight_bits(array)
    return Image.fromarray(array)
