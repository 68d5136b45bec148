"""Formats that Pillow reads with no help. The bytes for each pixel are measured peaks."""

import struct
from collections.abc import Callable
from contextlib import suppress

from PIL import Image

from gatecap.images.geometry import Picture
from gatecap.images.readers import MORE_FRAMES_WARNING, EncodedImage, LazyImage
from gatecap.images.signalling import read_signalling

# A GIF's frame may overhang the size that its header gives.
_GIF_OVERHANG = 2**22
_HEIF_HEADER_BYTES = 2**16


def read_bmp(file: EncodedImage) -> LazyImage:
    size = file.open().size
    return LazyImage(size, size[0] * size[1] * 4, lambda: Picture.of(file.open()))


def read_heic(file: EncodedImage) -> LazyImage:
    """A HEIC says which of its images is the photo, so the others count as no frames."""
    with file.in_memory():
        size = file.open().size
    return LazyImage(size, _memory(file, size, 9), lambda: Picture.of(_open_heif(file)))


def read_avif(file: EncodedImage) -> LazyImage:
    with file.in_memory():
        size = file.open().size
    return LazyImage(size, _memory(file, size, 14), lambda: _first_frame(lambda: _open_heif(file)))


def read_gif(file: EncodedImage) -> LazyImage:
    """Pillow takes memory for the picture as it opens a GIF or a WebP, so that has to wait."""
    width, height = struct.unpack("<6xHH", file.rewound().read(10))

    def opened() -> Image.Image:
        image = file.open()
        if image.width * image.height > width * height + _GIF_OVERHANG:
            raise ValueError("a frame is far larger than the picture")
        return image

    size = width or 1, height or 1
    return LazyImage(size, width * height * 3, lambda: _first_frame(opened))


def read_webp(file: EncodedImage) -> LazyImage:
    kind, header = struct.unpack("12x4s4x10s", file.rewound().read(30).ljust(30, b"\0"))
    if kind == b"VP8X":
        size = int.from_bytes(header[4:7], "little") + 1, int.from_bytes(header[7:], "little") + 1
    elif kind == b"VP8L":
        bits = int.from_bytes(header[1:5], "little")
        size = (bits & 0x3FFF) + 1, (bits >> 14 & 0x3FFF) + 1
    else:
        width, height = struct.unpack("<6xHH", header)
        size = width & 0x3FFF or 1, height & 0x3FFF or 1
    return LazyImage(size, _memory(file, size, 16), lambda: _first_frame(file.open))


def _open_heif(file: EncodedImage) -> Image.Image:
    signalling = read_signalling(file.rewound().read(_HEIF_HEADER_BYTES))
    image = file.open()
    image.info["icc_profile"] = image.info.get("icc_profile") or signalling
    return image


def _memory(file: EncodedImage, size: tuple[int, int], pixel_bytes: int) -> int:
    """The peak of a decoder that holds the file twice."""
    return size[0] * size[1] * pixel_bytes + 2 * file.length


def _first_frame(opened: Callable[[], Image.Image]) -> Picture:
    moves = False
    with suppress(Exception):  # Damage in a later frame does not spoil the first.
        moves = getattr(opened(), "is_animated", False)
    picture = Picture.of(opened())
    picture.warnings = (MORE_FRAMES_WARNING,) if moves else ()
    return picture
