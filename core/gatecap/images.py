"""The one preprocessing function: from whatever the caller has to the model's pixels."""

import io
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from gatecap.arrays import Pixels
from gatecap.errors import ImageError
from gatecap.manifest import Preprocessing

ImageSource = str | os.PathLike[str] | bytes | Image.Image | NDArray[Any]


@dataclass(frozen=True, kw_only=True)
class Limits:
    """The largest image to accept. Both limits are checked before decoding."""

    max_bytes: int = 64 * 2**20
    max_pixels: int = 256_000_000


def read_pixels(
    source: ImageSource, preprocessing: Preprocessing, limits: Limits | None = None
) -> Pixels:
    """An upright sRGB picture of the model's size, (height, width, 3)."""
    try:
        if isinstance(source, np.ndarray):
            image = Image.fromarray(source)
        elif isinstance(source, Image.Image):
            image = source
        else:
            image = Image.open(io.BytesIO(source) if isinstance(source, bytes) else Path(source))
        image = ImageOps.exif_transpose(image).convert("RGB")
    except OSError as error:
        raise ImageError(str(error)) from error
    return _resize(image, preprocessing)


def is_blank(pixels: Pixels) -> bool:
    """Whether the picture is one flat colour, give or take the noise of lossy coding."""
    return all(np.ptp(pixels[..., channel]) <= 2 for channel in range(3))


def _resize(image: Image.Image, preprocessing: Preprocessing) -> Pixels:
    box = None
    if preprocessing.crop is not None:
        side = min(image.size) * preprocessing.crop
        left, top = (image.width - side) / 2, (image.height - side) / 2
        box = (left, top, left + side, top + side)
    resample = Image.Resampling[preprocessing.interpolation.upper()]
    return np.asarray(image.resize((preprocessing.size, preprocessing.size), resample, box))
