"""Telling a file's format from its first bytes. Its name plays no part."""

import re
from pkgutil import resolve_name
from typing import BinaryIO, NamedTuple

from PIL import Image

from gatecap.errors import ImageError

HEADER_SIZE = 512
_SIGNATURE_SIZE = 64


class Format(NamedTuple):
    name: str
    suffixes: str
    signature: bytes  # a regular expression
    reader: str  # `module:function` in `readers`, imported on first use
    pillow_class: str = ""  # likewise, if Pillow can open it

    def open(self, file: BinaryIO) -> Image.Image:
        """Read the header only.

        `Image.open` would try every decoder that is installed, Ghostscript included, and would
        refuse a phone's 200 megapixels before our own limit is asked.
        """
        try:
            image_class = resolve_name(self.pillow_class)
        except ModuleNotFoundError as error:  # pillow-heif may be removed, for its licence
            raise ImageError(f"{self.name} needs {error.name}, which is not installed") from error
        file.seek(0)
        image: Image.Image = image_class(file)
        return image


# Those that are plain TIFFs to look at, such as NEF, ARW and DNG, come through the TIFF reader.
_RAW = Format(
    "camera raw",
    ".3fr .arw .cr2 .cr3 .crw .dcr .dng .erf .fff .iiq .kdc .mef .mos .mrw .nef .nrw .orf .pef "
    ".raf .rw2 .rwl .sr2 .srf .srw .x3f",
    rb"II\*\0....(CR\x02|IIII)|....ftypcrx |FUJIFILMCCD|IIR[OS]\x08\0|MMOR\0\0|IIU\0"
    rb"|II.{4}HEAPCCDR|\0MRM|FOVb.\0",
    "raw:read",
    "PIL.TiffImagePlugin:TiffImageFile",
)
_FORMATS = (
    Format(
        "JPEG",
        ".jpg .jpeg .jpe .jfif .mpo",
        rb"\xff\xd8\xff",
        "jpeg:read",
        "PIL.JpegImagePlugin:JpegImageFile",
    ),
    Format("PNG", ".png .apng", rb"\x89PNG", "png:read", "gatecap.images.readers.png:PngFile"),
    Format(
        "WebP", ".webp", rb"RIFF....WEBP", "plain:read_webp", "PIL.WebPImagePlugin:WebPImageFile"
    ),
    Format(
        "AVIF",
        ".avif",
        rb"....ftyp(avi[fs]|m[is]f1(....)+?avi[fs])",
        "plain:read_avif",
        "PIL.AvifImagePlugin:AvifImageFile",
    ),
    Format(
        "HEIC",
        ".heic .heif .hif",
        rb"....ftyp(he[iv][cxms]|m[is]f1)",
        "plain:read_heic",
        "pillow_heif:HeifImageFile",
    ),
    _RAW,
    Format(
        "TIFF",
        ".tif .tiff",
        rb"II[*+]\0|MM\0[*+]",
        "tiff:read",
        "PIL.TiffImagePlugin:TiffImageFile",
    ),
    Format(
        "JPEG 2000",
        ".jp2 .j2k .j2c .jpc .jpf .jpx .jph",
        rb"\0\0\0\x0cjP  |\xff\x4f\xff\x51",
        "jpeg_2000:read",
        "PIL.Jpeg2KImagePlugin:Jpeg2KImageFile",
    ),
    Format("JPEG XL", ".jxl", rb"\xff\x0a|\0\0\0\x0cJXL ", "jpeg_xl:read"),
    Format("GIF", ".gif", rb"GIF8[79]a", "plain:read_gif", "PIL.GifImagePlugin:GifImageFile"),
    Format("BMP", ".bmp", rb"BM.{13}\0\0\0", "plain:read_bmp", "PIL.BmpImagePlugin:BmpImageFile"),
)
SUFFIXES = frozenset(suffix for known in _FORMATS for suffix in known.suffixes.split())
RAW_SUFFIXES = frozenset(_RAW.suffixes.split())
# What a camera writes beside a raw file.
TWIN_SUFFIXES = frozenset({".jpg", ".jpeg", ".heic", ".heif", ".hif"})

# What turns up under a photo's name, after a failed download or a bad copy.
_IMPOSTORS = {
    rb"(?i)(\xef\xbb\xbf)?\s*<(!doctype html|html|head|body)": "a web page",
    rb"(?i)(\xef\xbb\xbf)?\s*<(\?xml|svg)": "XML or SVG",
    rb"%PDF": "a PDF",
    rb"8BPS": "a Photoshop file",
    rb"version https://git-lfs": "a Git LFS pointer",
    rb"\0\x05\x16\x07": "a macOS companion file",
    rb"PK\x03\x04|\x1f\x8b|7z\xbc\xaf|Rar!|PAR1|.{257}ustar": "an archive, which must be unpacked",
    rb"....ftyp": "a video",
    rb"\0{16}": "a run of zeros",
}


def detect(header: bytes) -> Format | None:
    header = header[:_SIGNATURE_SIZE]
    return next((known for known in _FORMATS if re.match(known.signature, header, re.S)), None)


def identify(header: bytes) -> Format:
    """The format of a file that starts so, or an error that says what it is instead."""
    if found := detect(header):
        return found
    if not header:
        raise ImageError("the file is empty")
    kinds = (kind for pattern, kind in _IMPOSTORS.items() if re.match(pattern, header, re.S))
    *names, last = (known.name for known in _FORMATS)
    hint = f"; it looks like {kind}" if (kind := next(kinds, None)) else ""
    raise ImageError(f"the file is not an image in {', '.join(names)} or {last} format{hint}")
