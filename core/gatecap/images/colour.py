"""From any profile and transparency to opaque sRGB."""

from functools import lru_cache
from io import BytesIO

import numpy as np
from PIL import Image, ImageCms, ImageStat

from gatecap.images.rasters import Band
from gatecap.images.signalling import Signalling

MAX_PROFILE_BYTES = 8 * 2**20  # twice the largest that printers use
# How far from white, as a share of black, still shows as next to nothing on white.
_FAINT = 0.1


def to_srgb(band: Band, profile: object, backdrop: str) -> Image.Image:
    colour = band.colour
    transform: Signalling | ImageCms.ImageCmsTransform | None = None
    if isinstance(profile, Signalling):
        transform = profile
    elif isinstance(profile, bytes) and len(profile) <= MAX_PROFILE_BYTES:
        transform = _transform(profile, colour.mode)
    colour = transform.apply(colour) if transform else colour
    if band.alpha is None:
        return colour if colour.mode == "RGB" else colour.convert("RGB")
    colour = colour.convert("RGB")
    colour.putalpha(band.alpha)
    return Image.alpha_composite(Image.new("RGBA", colour.size, backdrop), colour).convert("RGB")


def is_faint(on_white: Image.Image) -> bool:
    return _darkness(on_white) < _FAINT


def legible(on_white: Image.Image, on_black: Image.Image) -> Image.Image:
    """A picture over white, unless it is drawn in white on a transparent ground.

    That goes over dark grey, on which any black outline shows too.
    """
    cover = 1 - (_darkness(on_black) - _darkness(on_white))
    white_ink = 1e-6 < cover < 0.9 and _darkness(on_white) < _FAINT * cover
    return Image.blend(on_black, on_white, 0.25) if white_ink else on_white


def _darkness(image: Image.Image) -> float:
    return 1 - sum(ImageStat.Stat(image).mean) / (3 * 255)


@lru_cache(maxsize=8)
def _transform(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    """The way to sRGB, or None if the profile is sRGB, damaged, or made for another mode."""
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
