"""Telling a file's format from its first bytes. Its name plays no part."""

import re
from importlib import import_module
from io import BytesIO
from typing import NamedTuple

from PIL import Image

from gatecap.errors import ImageError

HEADER_SIZE = 64


class Format(NamedTuple):
    name: str
    suffixes: str
    signature: bytes  # a regular expression
    reader: str  # `module:callable`, imported on first use

    def open(self, data: bytes) -> Image.Image:
        """Read the header only.

        `Image.open` would try every decoder that is installed, Ghostscript included, and would
        refuse a phone's 200 megapixels before our own limit is asked.
        """
        module, name = self.reader.split(":")
        image: Image.Image = getattr(import_module(module), name)(BytesIO(data))
        return image


_FORMATS = (
    Format(
        "JPEG",
        ".jpg .jpeg .jpe .jfif .mpo",
        rb"\xff\xd8\xff",
        "PIL.JpegImagePlugin:JpegImageFile",
    ),
    Format("PNG", ".png .apng", rb"\x89PNG", "PIL.PngImagePlugin:PngImageFile"),
    Format("WebP", ".webp", rb"RIFF....WEBP", "PIL.WebPImagePlugin:WebPImageFile"),
    Format(
        "AVIF",
        ".avif",
        rb"....ftyp(avi[fs]|m[is]f1(....)+?avi[fs])",
        "PIL.AvifImagePlugin:AvifImageFile",
    ),
    Format(
        "HEIC",
        ".heic .heif .hif",
        rb"....ftyp(he[iv][cxms]|m[is]f1)",
        "pillow_heif:HeifImageFile",
    ),
    Format("TIFF", ".tif .tiff", rb"II[*+]\0|MM\0[*+]", "PIL.TiffImagePlugin:TiffImageFile"),
    Format("GIF", ".gif", rb"GIF8[79]a", "PIL.GifImagePlugin:GifImageFile"),
    Format("BMP", ".bmp", rb"BM.{13}\0\0\0", "PIL.BmpImagePlugin:BmpImageFile"),
)
SUFFIXES = frozenset(suffix for known in _FORMATS for suffix in known.suffixes.split())
RAW_SUFFIXES = frozenset(
    {".3fr", ".arw", ".cr2", ".cr3", ".dng", ".erf", ".iiq", ".nef", ".nrw", ".orf", ".pef"}
    | {".raf", ".rw2", ".sr2", ".srw"}
)
# What a camera writes beside a raw file.
TWIN_SUFFIXES = frozenset({".jpg", ".jpeg", ".heic", ".heif", ".hif"})

# What turns up under a photo's name, after a failed download or a bad copy.
_IMPOSTORS = {
    rb"(?i)(\xef\xbb\xbf)?\s*<(!doctype html|html|head|body)": "a web page",
    rb"(?i)(\xef\xbb\xbf)?\s*<(\?xml|svg)": "XML or SVG",
    rb"%PDF": "a PDF",
    rb"version https://git-lfs": "a Git LFS pointer",
    rb"\0\x05\x16\x07": "a macOS companion file",
    rb"\xff\x0a|....JXL ": "JPEG XL",
    rb"....ftypcrx ": "a camera's raw file",
    rb"....ftyp": "a video",
    rb"\0{16}": "a run of zeros",
}


def detect(header: bytes) -> Format | None:
    header = header[:HEADER_SIZE]
    return next((known for known in _FORMATS if re.match(known.signature, header, re.S)), None)


def identify(data: bytes) -> Format:
    """The format of `data`, or an error that says what it is instead."""
    if found := detect(data):
        return found
    if not data:
        raise ImageError("the file is empty")
    header = data[:HEADER_SIZE]
    kinds = (kind for pattern, kind in _IMPOSTORS.items() if re.match(pattern, header, re.S))
    *names, last = (known.name for known in _FORMATS)
    hint = f"; it looks like {kind}" if (kind := next(kinds, None)) else ""
    raise ImageError(f"the file is not an image in {', '.join(names)} or {last} format{hint}")
