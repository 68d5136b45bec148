"""The one preprocessing function: from whatever the caller has to the model's pixels."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from gatecap.arrays import Pixels
from gatecap.bundle.manifest import Preprocessing
from gatecap.errors import ImageError
from gatecap.images.depth import array_to_image
from gatecap.images.geometry import Picture
from gatecap.images.limits import Limits, read_file
from gatecap.images.opening import loaded, opened

__all__ = ["ImageSource", "Limits", "is_blank", "read_file", "read_pixels", "read_thumbnail"]

ImageSource = str | os.PathLike[str] | bytes | Image.Image | NDArray[Any]


def read_pixels(
    source: ImageSource, preprocessing: Preprocessing, limits: Limits | None = None
) -> Pixels:
    """An upright sRGB picture of the model's size, (height, width, 3)."""
    size, crop = preprocessing.size, preprocessing.crop
    resample = Image.Resampling[preprocessing.interpolation.upper()]
    with _picture(source, round(size / (crop or 1)), limits or Limits()) as picture:
        return np.asarray(picture.render((size, size), resample, crop))


def read_thumbnail(source: ImageSource, side: int, limits: Limits | None = None) -> Image.Image:
    """An upright sRGB picture in its own proportions, at most `side` pixels either way."""
    with _picture(source, side // 2, limits or Limits()) as picture:
        scale = min(1, side / max(picture.size))
        width, height = (max(1, round(length * scale)) for length in picture.size)
        return picture.render((width, height), Image.Resampling.BICUBIC)


def is_blank(pixels: Pixels) -> bool:
    """Whether the picture is one flat colour, give or take the noise of lossy coding."""
    return all(np.ptp(pixels[..., channel]) <= 2 for channel in range(3))


@contextmanager
def _picture(source: ImageSource, side: int, limits: Limits) -> Iterator[Picture]:
    """Decode `source` with enough detail to be rendered at `side` pixels."""
    if isinstance(source, str | os.PathLike):
        try:
            with opened(read_file(source, limits), side, limits) as picture:
                yield picture
        except ImageError as error:
            raise type(error)(f"{os.fsdecode(source)}: {error}") from error.__cause__
    elif isinstance(source, bytes | bytearray | memoryview):
        with opened(bytes(source), side, limits) as picture:
            yield picture
    elif isinstance(source, Image.Image | np.ndarray):
        image = source if isinstance(source, Image.Image) else array_to_image(source)
        with loaded(image, limits) as picture:
            yield picture
    else:
        raise TypeError(
            f"an image is a path, bytes, a PIL image or a NumPy array, not {type(source).__name__}"
        )
