"""The one preprocessing function: from whatever the caller has to the model's pixels."""

import math
import os
from collections.abc import Callable
from functools import partial
from io import BufferedIOBase, BytesIO
from typing import Any, BinaryIO, NamedTuple, TypeVar, cast

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from gatecap.arrays import Pixels
from gatecap.bundle.manifest import Preprocessing
from gatecap.errors import ImageError
from gatecap.images.budget import small_share
from gatecap.images.geometry import Picture
from gatecap.images.limits import LOCAL_LIMITS, Limits, open_file
from gatecap.images.opening import checked, decode, inspect
from gatecap.images.rasters import array_raster
from gatecap.images.readers import LazyImage

__all__ = [
    "LOCAL_LIMITS",
    "Decoded",
    "ImageSource",
    "Limits",
    "encode_thumbnail",
    "is_blank",
    "open_file",
    "read_image",
    "read_pixels",
    "read_small_image",
    "read_thumbnail",
]

ImageSource = str | os.PathLike[str] | bytes | BinaryIO | Image.Image | NDArray[Any]
_T = TypeVar("_T")

# More than this takes long to decode, even where it takes little memory.
_LARGE_PIXELS = 32_000_000


class Decoded(NamedTuple):
    pixels: Pixels
    warnings: tuple[str, ...] = ()  # about the file, for its record


def read_image(
    source: ImageSource, preprocessing: Preprocessing, limits: Limits | None = None
) -> Decoded:
    """An upright sRGB picture of the model's size, (height, width, 3)."""
    render = partial(_as_pixels, preprocessing=preprocessing)
    return Decoded(*_rendered(source, _side(preprocessing), limits or Limits(), render))


def read_pixels(
    source: ImageSource, preprocessing: Preprocessing, limits: Limits | None = None
) -> Pixels:
    return read_image(source, preprocessing, limits).pixels


def read_thumbnail(source: ImageSource, side: int, limits: Limits | None = None) -> Image.Image:
    """An upright sRGB picture in its own proportions, at most `side` pixels either way."""

    def render(picture: Picture) -> Image.Image:
        scale = min(1, side / max(picture.size))
        width, height = (max(1, round(length * scale)) for length in picture.size)
        return picture.render((width, height), Image.Resampling.BICUBIC)

    # A decoder keeps at least one and a half times the side that is asked of it.
    return _rendered(source, math.ceil(side / 1.5), limits or Limits(), render)[0]


def encode_thumbnail(
    source: ImageSource, side: int, limits: Limits, format: str, **settings: int
) -> bytes:
    """A thumbnail as a file's content. `format` and `settings` are those of Pillow's `save`."""
    file = BytesIO()
    read_thumbnail(source, side, limits).save(file, format, **settings)
    return file.getvalue()


def read_small_image(data: bytes, preprocessing: Preprocessing, limits: Limits) -> Decoded | None:
    """As `read_image`, but None for a file that may take long, or wait long for memory."""
    if len(data) > small_share(limits):
        return None
    name, lazy = inspect(BytesIO(data), _side(preprocessing), limits)
    if lazy.memory > small_share(limits) or lazy.size[0] * lazy.size[1] > _LARGE_PIXELS:
        return None
    return Decoded(*decode(name, lazy, limits, partial(_as_pixels, preprocessing=preprocessing)))


def is_blank(pixels: Pixels) -> bool:
    """Whether the picture is one flat colour, give or take the noise of lossy coding."""
    parts = (pixels[::16, ::16], pixels)  # a few pixels settle it for nearly every photo
    return all(np.ptp(part[..., channel]) <= 2 for part in parts for channel in range(3))


def _as_pixels(picture: Picture, preprocessing: Preprocessing) -> Pixels:
    size, resample = preprocessing.size, Image.Resampling[preprocessing.interpolation.upper()]
    return np.asarray(picture.render((size, size), resample, preprocessing.crop))


def _side(preprocessing: Preprocessing) -> int:
    return round(preprocessing.size / (preprocessing.crop or 1))


def _rendered(
    source: ImageSource, side: int, limits: Limits, render: Callable[[Picture], _T]
) -> tuple[_T, tuple[str, ...]]:
    """Decode `source` with enough detail to be rendered at `side` pixels, and render it."""
    if isinstance(source, str | os.PathLike):
        try:
            with open_file(source, limits) as file:
                return _rendered(file, side, limits, render)
        except ImageError as error:
            raise type(error)(f"{os.fsdecode(source)}: {error}") from error.__cause__
    if isinstance(source, bytes | bytearray | memoryview):
        name, lazy = inspect(BytesIO(source), side, limits)
    elif isinstance(source, BufferedIOBase) and source.seekable():
        name, lazy = inspect(cast(BinaryIO, source), side, limits)
    # The caller's own pixels are the caller's memory.
    elif isinstance(image := source, Image.Image):
        name = image.format or "image"
        lazy = checked(LazyImage(image.size, 0, lambda: Picture.of(image)), limits)
    elif isinstance(source, np.ndarray):
        raster = array_raster(source)
        name, lazy = "image", checked(LazyImage(raster.size, 0, lambda: Picture(raster)), limits)
    else:
        raise TypeError(
            "an image is a path, bytes, a binary file, a PIL image or a NumPy array, "
            f"not {type(source).__name__}"
        )
    return decode(name, lazy, limits, render)
