"""JPEG: decoded at reduced size, and judged whole by its pixels, not by its end marker."""

import re
import zlib
from collections.abc import Iterator
from io import BytesIO
from itertools import product
from typing import NamedTuple

from PIL import Image, ImageStat
from PIL.JpegImagePlugin import JpegImageFile

from gatecap.errors import ImageError
from gatecap.images.geometry import Picture
from gatecap.images.readers import EncodedImage, LazyImage, pillow_memory

_START_OF_SCAN, _END_OF_IMAGE = 0xDA, b"\xff\xd9"
_FRAMES = {*range(0xC0, 0xD0), 0xF7} - {0xC4, 0xC8, 0xCC}
_SEQUENTIAL, _PROGRESSIVE, _LOSSLESS, _ARITHMETIC = (0xC0, 0xC1), (0xC2, 0xCA), 0xC3, (0xC9, 0xCA)
# Any marker but those that have no length, which may stand inside a scan.
_MARKER = re.compile(rb"\xff([^\0\x01\xd0-\xd8\xff])")
_SCAN_HEADER = re.compile(rb"\xff\xda\0[\x08\x0a\x0c\x0e][\x01-\x04]")
# Cameras and editors write about ten. Each costs a pass over the whole picture.
_MAX_SCANS = 500
_PADDING = bytes(64)  # what an unfinished download may end in
_FILLERS = (bytes(32), b"\xaa" * 32)
# A photo of more pixels is soft at their scale, so half the usual oversampling serves it.
_CAMERA_PIXELS = 6_000_000


class _Frame(NamedTuple):
    kind: int  # its marker
    components: bytes  # their ids
    samples_per_pixel: float
    one_scan: bool


def read(file: EncodedImage) -> LazyImage:
    with file.in_memory():
        frame = _frame(file.rewound().read())
        image = JpegImageFile(file.rewound())
    size = image.size
    side = file.least_side // (2 if size[0] * size[1] > _CAMERA_PIXELS else 1)
    _draft(image, frame, side)
    # With several scans, libjpeg keeps every coefficient until the last.
    coefficients = 0 if frame.one_scan else 2 * size[0] * size[1] * frame.samples_per_pixel
    memory = 2 * pillow_memory(image) + int(coefficients) + 3 * file.length
    return LazyImage(size, memory, lambda: _decode(file.rewound().read(), frame, side))


def _decode(data: bytes, frame: _Frame, side: int) -> Picture:
    if not frame.one_scan and len(_SCAN_HEADER.findall(data)) > _MAX_SCANS:
        raise ImageError(f"the JPEG data is damaged: it has over {_MAX_SCANS} scans")
    try:
        image, extent = _load(data, frame, side)
        # libjpeg paints grey what it never got, and reads padding as data.
        doubtful = _ends_grey(image) or data.endswith(_PADDING)
        if not (doubtful and frame.one_scan and frame.kind in _SEQUENTIAL):
            return Picture.of(image, extent)
        del image
    except OSError:  # Phones leave the end marker out, or put a video in its place.
        pass
    # If every pixel is there, what follows the last scan makes no difference.
    scans, end = _through_last_scan(data, frame), b"" if frame.one_scan else _END_OF_IMAGE
    first = zlib.crc32(_load(scans + _FILLERS[0] + end, frame, side)[0].tobytes())
    image, extent = _load(scans + _FILLERS[1] + end, frame, side)
    if zlib.crc32(image.tobytes()) != first:
        raise EOFError
    return Picture.of(image, extent)


def _load(data: bytes, frame: _Frame, side: int) -> tuple[Image.Image, tuple[float, float] | None]:
    image = JpegImageFile(BytesIO(data))
    extent = _draft(image, frame, side)
    if frame.kind in _ARITHMETIC:
        image.decodermaxblock = len(data)  # That decoder cannot wait for more.
    image.load()
    return image, extent


def _draft(image: Image.Image, frame: _Frame, side: int) -> tuple[float, float] | None:
    """Have a large JPEG decoded at a half, a quarter or an eighth. Gives its exact new size."""
    drafted = None if frame.kind == _LOSSLESS else image.draft(None, (side, side))
    return drafted[1][2:] if drafted else None


def _ends_grey(image: Image.Image) -> bool:
    corner = image.crop((image.width - 1, image.height - 1, *image.size))
    return all(127 <= value <= 128 for value in ImageStat.Stat(corner).mean)


def _segments(data: bytes) -> Iterator[tuple[int, bytes, int]]:
    """Each marker, with its content and where that ends."""
    end = 2
    while (found := _MARKER.search(data, end)) and found[0] != _END_OF_IMAGE:
        start = found.end() + 2
        end = max(start, found.end() + int.from_bytes(data[found.end() : start]))
        if end > len(data):
            return
        yield found[1][0], data[start:end], end


def _frame(data: bytes) -> _Frame:
    kind, header = 0, b""
    for marker, content, _ in _segments(data):
        if marker in _FRAMES:
            kind, header = marker, content
        elif marker == _START_OF_SCAN and header:
            if kind not in (*_SEQUENTIAL, *_PROGRESSIVE, _LOSSLESS, *_ARITHMETIC):
                raise NotImplementedError("hierarchical coding or JPEG-LS")
            if header[0] != 8:
                raise NotImplementedError(f"{header[0]} bits a sample")
            blocks = [(factors >> 4) * (factors & 15) for factors in header[7::3]]
            one_scan = kind not in _PROGRESSIVE and content[0] == len(blocks)
            return _Frame(kind, header[6::3], sum(blocks) / max(blocks), one_scan)
    raise ValueError("it has no picture data")


def _through_last_scan(data: bytes, frame: _Frame) -> bytes:
    """The file as far as the end of the scan that completes the picture."""
    missing = set(product(frame.components, range(64)))
    for marker, content, start in _segments(data):
        if marker != _START_OF_SCAN:
            continue
        first, last, bits = content[-3:] if frame.kind in _PROGRESSIVE else (0, 63, 0)
        if bits & 15 == 0:  # This scan gives its coefficients' lowest bit.
            missing -= set(product(content[1:-3:2], range(first, last + 1)))
        if frame.one_scan or not missing:
            if after := _MARKER.search(data, start):
                return data[: after.start()].rstrip(b"\xff")
            return data.rstrip(b"\0") + b"\0" if data.endswith(_PADDING) else data.rstrip(b"\xff")
    raise EOFError
