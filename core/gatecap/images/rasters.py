"""Decoded samples as they are stored, handed out in eight bits and a band at a time."""

from collections.abc import Iterator
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image

from gatecap.errors import ImageError
from gatecap.images.depth import Scale, infer_scale

# Work on a band at a time makes no second full-size copy.
BAND_PIXELS = 500_000
_GREY_MODES = ("1", "L", "LA", "La")
_WHITE_IS_ZERO = 0

Box = tuple[int, int, int, int]


class Band(NamedTuple):
    colour: Image.Image  # grey, RGB or CMYK
    alpha: Image.Image | None = None


class Raster(Protocol):
    size: tuple[int, int]
    profile: object  # an ICC profile, if it is bytes, or a `Signalling`
    has_alpha: bool

    def crop(self, box: Box) -> Band: ...


def _bands(size: tuple[int, int]) -> Iterator[Box]:
    width, height = size
    rows = max(1, BAND_PIXELS // width)
    return ((0, top, width, min(top + rows, height)) for top in range(0, height, rows))


class PillowRaster:
    """Decodes `image`, if it is not decoded yet."""

    def __init__(self, image: Image.Image) -> None:
        tiles = getattr(image, "tile", None)  # gone once decoded
        layout = tiles[0].args if tiles and image.format == "PNG" else None
        image.load()
        self._image = image
        self._scale = _scale_of(image)
        self._transparent = _as_decoded(image.info.get("transparency"), layout)
        self.size = image.size
        self.profile: object = image.info.get("icc_profile")
        self.has_alpha = image.has_transparency_data

    def crop(self, box: Box) -> Band:
        band = self._image.crop(box)
        if self._scale is not None:
            samples = np.asarray(band)
            grey = Image.fromarray(self._scale.to_eight_bits(samples))
            if self._transparent is None:
                return Band(grey)
            return Band(grey, Image.fromarray(samples != self._transparent).convert("L"))
        if band.mode == "CMYK":
            return Band(band)
        mode = "L" if band.mode in _GREY_MODES else "RGB"
        if self._transparent is not None:
            band.info["transparency"] = self._transparent
        if not band.has_transparency_data:
            return Band(band if band.mode == mode else band.convert(mode))
        band = band.convert(f"{mode}A")
        return Band(band.convert(mode), band.getchannel("A"))


def _scale_of(image: Image.Image) -> Scale | None:
    """The range of an image's samples, if they have more than eight bits."""
    if image.mode != "F" and not image.mode.startswith("I"):
        return None
    tiff_tags = getattr(image, "tag_v2", {})
    if image.mode.startswith("I;16") and (
        tiff_tags.get(ExifTags.Base.PhotometricInterpretation) == _WHITE_IS_ZERO
    ):
        return Scale(2**16 - 1, 0)
    return infer_scale(np.asarray(image.crop(box)) for box in _bands(image.size))


def _as_decoded(transparent: object, layout: object) -> object:
    """Pillow scales a PNG's samples to eight bits, but not the one that is named see-through."""
    if layout == "RGB;16B" and isinstance(transparent, tuple):
        return tuple(sample >> 8 for sample in transparent)
    if layout in ("L;2", "L;4") and isinstance(transparent, int):
        most = 3 if layout == "L;2" else 15
        return transparent * 255 // most if transparent <= most else transparent
    return transparent


class ArrayRaster:
    """`colour` is (height, width, channels) in Pillow's `mode`, or indices into `palette`.

    Without a `scale`, the samples decide it.
    """

    def __init__(
        self,
        colour: NDArray[Any],
        mode: str,
        *,
        alpha: NDArray[Any] | None = None,
        premultiplied: bool = False,
        scale: Scale | None = None,
        inverted: bool = False,
        palette: NDArray[Any] | None = None,
        profile: object = None,
    ) -> None:
        self.size = colour.shape[1], colour.shape[0]
        self.profile = profile
        self.has_alpha = alpha is not None
        self._colour, self._mode, self._palette = colour, mode, palette
        self._alpha, self._premultiplied = alpha, premultiplied
        scale = scale or (self._infer(colour) if palette is None else infer_scale([palette]))
        self._scale = Scale(scale.white, scale.black) if inverted else scale
        self._alpha_scale = self._scale if alpha is None else self._infer(alpha)

    def crop(self, box: Box) -> Band:
        left, top, right, bottom = box
        size, samples = (right - left, bottom - top), self._colour[top:bottom, left:right]
        if self._palette is not None:
            samples = self._palette.take(samples[..., 0], axis=0)
        colour, alpha = self._scale.to_eight_bits(samples), None
        if self._alpha is not None:
            alpha = self._alpha_scale.to_eight_bits(self._alpha[top:bottom, left:right])
            if self._premultiplied:
                straight = colour.astype(np.uint16) * 255 // np.maximum(alpha, 1)[..., None]
                colour = straight.clip(0, 255).astype(np.uint8)
        image = Image.frombytes(self._mode, size, np.ascontiguousarray(colour).data)
        return Band(
            image.convert("RGB") if self._mode in ("LAB", "YCbCr") else image,
            None if alpha is None else Image.fromarray(alpha),
        )

    def _infer(self, samples: NDArray[Any]) -> Scale:
        return infer_scale(samples[top:bottom] for _, top, _, bottom in _bands(self.size))


def array_raster(array: NDArray[Any], profile: object = None) -> ArrayRaster:
    """The raster of an array of grey, grey and alpha, RGB or RGBA, with the channels last."""
    samples = array[..., None] if array.ndim == 2 else array
    if (
        samples.ndim != 3
        or samples.shape[2] > 4
        or not array.size
        or array.dtype.kind not in "buif"
    ):
        raise ImageError(
            "an image array holds numbers in the shape (height, width) or (height, width, 1 to 4 "
            f"channels); this one is {array.dtype} in the shape {array.shape}"
        )
    mode = "L" if samples.shape[2] < 3 else "RGB"
    alpha = samples[..., -1] if samples.shape[2] > len(mode) else None
    return ArrayRaster(samples[..., : len(mode)], mode, alpha=alpha, profile=profile)
