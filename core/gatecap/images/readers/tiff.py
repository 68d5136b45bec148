"""TIFF. tifffile reads plain samples in any layout, and libtiff, through Pillow, picture codecs."""

import logging
import math
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags
from PIL.TiffImagePlugin import TiffImageFile
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, TiffFile, TiffPage

from gatecap.images.depth import Scale
from gatecap.images.geometry import Picture
from gatecap.images.rasters import ArrayRaster
from gatecap.images.readers import MORE_FRAMES_WARNING, EncodedImage, LazyImage, pillow_memory, raw

# Its remarks name no file, and what matters becomes an error.
logging.getLogger("tifffile").addHandler(logging.NullHandler())

_LOSSLESS = {
    *(COMPRESSION.NONE, COMPRESSION.LZW, COMPRESSION.ADOBE_DEFLATE, COMPRESSION.DEFLATE),
    *(COMPRESSION.PACKBITS, COMPRESSION.LZMA, COMPRESSION.ZSTD),
}
# tifffile would decode a strip at whatever size the strip itself claims. libtiff checks.
_PICTURE_CODECS = {
    *(COMPRESSION.CCITTRLE, COMPRESSION.CCITTFAX3, COMPRESSION.CCITTFAX4, COMPRESSION.CCIRLEW),
    *(COMPRESSION.OJPEG, COMPRESSION.JPEG, COMPRESSION.THUNDERSCAN),
}
# Pillow's mode, and how many of a pixel's samples make its colour.
_MODES: dict[int, tuple[str, int]] = {
    PHOTOMETRIC.MINISWHITE: ("L", 1),
    PHOTOMETRIC.MINISBLACK: ("L", 1),
    PHOTOMETRIC.RGB: ("RGB", 3),
    PHOTOMETRIC.PALETTE: ("RGB", 1),
    PHOTOMETRIC.SEPARATED: ("CMYK", 4),
    PHOTOMETRIC.YCBCR: ("YCbCr", 3),
    PHOTOMETRIC.CIELAB: ("LAB", 3),
    PHOTOMETRIC.ICCLAB: ("LAB", 3),
}
# Samples that count light. Only here do low values hint that fewer bits are in use.
_LIGHT = (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.RGB)
_RAW_PHOTOMETRICS = (PHOTOMETRIC.CFA, PHOTOMETRIC.LINEAR_RAW)
_PAGES_LOOKED_AT = 16
_READ_AHEAD = 4 * 2**20


def read(file: EncodedImage) -> LazyImage:
    # These microscope formats would have every page read at once.
    with TiffFile(file.rewound(), is_lsm=False, is_ndpi=False, is_scanimage=False) as tiff:
        pages = [page.aspage() for page in islice(tiff.pages, _PAGES_LOOKED_AT)]
    if not pages:
        raise EOFError
    if _is_camera_raw(pages[0]):
        return raw.read(file, pages[0].tags.valueof(ExifTags.Base.Orientation))
    page, *others = [page for page in pages if not (page.is_reduced or page.is_mask)] or pages[:1]
    _check_whole(page, file.length)
    compressed_ycbcr = page.photometric == PHOTOMETRIC.YCBCR and page.compression != 1
    if page.compression in _LOSSLESS and not compressed_ycbcr:
        lazy = _by_tifffile(page)
    elif page.compression in _LOSSLESS | _PICTURE_CODECS:
        lazy = _by_libtiff(file, page)
    else:
        raise NotImplementedError(f"compression {_named(page.compression)}")
    return lazy._replace(warnings=(MORE_FRAMES_WARNING,) if others else ())


def _is_camera_raw(first: TiffPage) -> bool:
    """Many raw formats are TIFFs, whose first picture is a thumbnail, or missing."""
    tags = first.tags
    if "DNGVersion" in tags or first.photometric in _RAW_PHOTOMETRICS:
        return True
    no_picture = first.is_reduced or "ImageWidth" not in tags
    return no_picture and "Make" in tags and "SubIFDs" in tags


def _check_whole(page: TiffPage, length: int) -> None:
    """tifffile would leave a missing strip black."""
    if min(len(page.dataoffsets), len(page.databytecounts)) < max(1, math.prod(page.chunked)):
        raise ValueError("some strips are missing")
    ends = map(sum, zip(page.dataoffsets, page.databytecounts, strict=False))
    # Some writers overstate the length of a plain strip.
    if (page.dataoffsets[0] + page.nbytes if page.is_contiguous else max(ends)) > length:
        raise EOFError


def _by_libtiff(file: EncodedImage, page: TiffPage) -> LazyImage:
    def opened() -> TiffImageFile:
        try:
            image = TiffImageFile(file.rewound())
            image.seek(page.index)
        except (SyntaxError, OSError) as error:  # tifffile has found the header sound.
            raise NotImplementedError(_layout(page)) from error
        return image

    image = opened()
    # Pillow makes a second copy to turn the picture upright.
    copies = 1 if page.tags.valueof(ExifTags.Base.Orientation, 1) == 1 else 2
    strip = math.prod(page.chunks) * (4 if page.bitspersample != 1 else 1 / 8)
    memory = copies * pillow_memory(image) + int(strip) + file.length
    return LazyImage(image.size, memory, lambda: Picture.of(opened()))


def _by_tifffile(page: TiffPage) -> LazyImage:
    mode, channels = _MODES.get(page.photometric, ("", 0))
    dtype, bits = page.dtype, page.bitspersample
    if (
        not 0 < channels <= page.samplesperpixel
        or (dtype is None or dtype.kind not in "buif" or not isinstance(bits, int))
        or page.is_subsampled
        or page.tags.valueof("InkSet", 1) != 1
    ):
        raise NotImplementedError(_layout(page))

    def decode() -> Picture:
        planes = page.asarray(squeeze=False, maxworkers=1, buffersize=_READ_AHEAD)[:, 0]
        samples = planes[0] if len(planes) == 1 else np.moveaxis(planes[..., 0], 0, -1)
        orientation = page.tags.valueof(ExifTags.Base.Orientation)
        return Picture(_raster(page, samples, mode, channels), orientation)

    strip = math.prod(page.chunks) * dtype.itemsize
    in_passing = 0 if page.is_contiguous else 2 * strip + max(page.databytecounts) + _READ_AHEAD
    return LazyImage((page.imagewidth, page.imagelength), page.nbytes + in_passing, decode)


def _raster(page: TiffPage, samples: NDArray[Any], mode: str, channels: int) -> ArrayRaster:
    if samples.dtype.kind == "b" or mode == "LAB":
        samples = samples.view(samples.dtype.str.replace("b", "u").replace("i", "u"))
    most = 2**page.bitspersample - 1 if samples.dtype.kind == "u" else 1
    scale = palette = alpha = None
    if page.photometric == PHOTOMETRIC.PALETTE:
        palette = np.asarray(page.colormap).T
    elif samples.dtype.kind == "u" and (page.bitspersample < 16 or page.photometric not in _LIGHT):
        scale = Scale(0, most)
    if page.photometric == PHOTOMETRIC.ICCLAB:  # Its a and b have no sign.
        samples[..., 1:3] ^= (most + 1) // 2
    # Any other extra sample, such as a film scanner's infrared, is left out.
    extras = page.extrasamples
    if not extras and (mode, page.samplesperpixel) == ("RGB", 4):
        extras = (EXTRASAMPLE.UNASSALPHA,)
    kinds = [(at, kind) for at, kind in enumerate(extras, channels) if kind]
    if kinds:
        alpha = samples[..., kinds[0][0]]
    return ArrayRaster(
        samples[..., :channels],
        mode,
        alpha=alpha,
        premultiplied=bool(kinds) and kinds[0][1] == EXTRASAMPLE.ASSOCALPHA,
        scale=scale,
        inverted=page.photometric == PHOTOMETRIC.MINISWHITE,
        palette=palette,
        profile=page.iccprofile,
    )


def _layout(page: TiffPage) -> str:
    return (
        f"{page.samplesperpixel} samples of {page.bitspersample} bits, "
        f"colours {_named(page.photometric)}, compression {_named(page.compression)}"
    )


def _named(code: int) -> str:
    return getattr(code, "name", str(code))
