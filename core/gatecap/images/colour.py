"""From any mode, depth, profile and transparency to opaque 8-bit sRGB."""

from dataclasses import dataclass
from functools import lru_cache
from io import BytesIO
from typing import Self

import numpy as np
from PIL import ExifTags, Image, ImageCms

from gatecap.images.depth import Scale, infer_scale

_GREY_MODES = ("1", "L", "LA", "La")
_WHITE_IS_ZERO = 0


@dataclass(frozen=True)
class Colours:
    """How to read one image's samples. It is settled once, so that all its bands agree."""

    scale: Scale | None  # for more than eight bits
    profile: bytes | None
    transparent: object  # the colour or palette entries that are see-through, as Pillow has them

    @classmethod
    def load(cls, image: Image.Image) -> Self:
        """Decode the image, and note what its samples mean."""
        tiles = getattr(image, "tile", None)  # gone once decoded
        layout = tiles[0].args if tiles and image.format == "PNG" else None
        image.load()
        profile = image.info.get("icc_profile")
        return cls(
            _scale(image),
            profile if isinstance(profile, bytes) else None,
            _as_decoded(image.info.get("transparency"), layout),
        )

    def to_srgb(self, band: Image.Image) -> Image.Image:
        """Convert a copied part of the image, laying it over white."""
        band, alpha = self._split(band)
        transform = _to_srgb(self.profile, band.mode) if self.profile else None
        band = transform.apply(band) if transform else band.convert("RGB")
        if alpha is None:
            return band
        band.putalpha(alpha)
        return Image.alpha_composite(Image.new("RGBA", band.size, "white"), band).convert("RGB")

    def _split(self, band: Image.Image) -> tuple[Image.Image, Image.Image | None]:
        """Eight-bit grey, RGB or CMYK, and the alpha channel if there is one."""
        if self.scale is not None:
            samples = np.asarray(band)
            grey = Image.fromarray(self.scale.to_eight_bits(samples))
            if self.transparent is None:
                return grey, None
            return grey, Image.fromarray(samples != self.transparent).convert("L")
        if band.mode == "CMYK":
            return band, None
        mode = "L" if band.mode in _GREY_MODES else "RGB"
        if self.transparent is not None:
            band.info["transparency"] = self.transparent
        if not band.has_transparency_data:
            return band.convert(mode), None
        band = band.convert(f"{mode}A")
        return band.convert(mode), band.getchannel("A")


def _scale(image: Image.Image) -> Scale | None:
    if image.mode in ("I", "F"):
        return infer_scale(np.asarray(image))
    if not image.mode.startswith("I;16"):
        return None
    tiff_tags = getattr(image, "tag_v2", {})
    most = 2 ** tiff_tags.get(ExifTags.Base.BitsPerSample, (16,))[0] - 1
    inverted = tiff_tags.get(ExifTags.Base.PhotometricInterpretation) == _WHITE_IS_ZERO
    return Scale(most, 0) if inverted else Scale(0, most)


def _as_decoded(transparent: object, layout: object) -> object:
    """Pillow scales a PNG's samples to eight bits, but not the one that is named see-through."""
    if layout == "RGB;16B" and isinstance(transparent, tuple):
        return tuple(sample >> 8 for sample in transparent)
    if layout in ("L;2", "L;4") and isinstance(transparent, int):
        most = 3 if layout == "L;2" else 15
        return transparent * 255 // most if transparent <= most else transparent
    return transparent


@lru_cache(maxsize=16)
def _to_srgb(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    """None for a profile that is sRGB already, or damaged, or made for another mode."""
    try:
        source = ImageCms.ImageCmsProfile(BytesIO(profile))
        transform = ImageCms.buildTransform(source, ImageCms.createProfile("sRGB"), mode, "RGB")
    except (ImageCms.PyCMSError, OSError, ValueError):
        return None
    # sRGB goes by many names, so it is known by its effect. Converting would only add rounding.
    samples = np.random.default_rng(0).bytes(1024 * len(mode))
    probe = Image.frombytes(mode, (1024, 1), samples)
    change = np.asarray(transform.apply(probe), np.int16) - np.asarray(probe.convert("RGB"))
    return transform if np.abs(change).max() > 2 else None
