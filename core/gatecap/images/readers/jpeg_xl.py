"""JPEG XL. The decoder tells nothing before it decodes, so the size is read here."""

from imagecodecs import jpegxl_decode

from gatecap.images.geometry import Picture
from gatecap.images.rasters import array_raster
from gatecap.images.readers import EncodedImage, LazyImage

_PIXEL_BYTES = 24
_SIGNATURE = b"\xff\x0a"
_CODESTREAM_BOXES = {b"jxlc": 0, b"jxlp": 4}  # and the bytes before the codestream in each
_RATIOS = ((1, 1), (12, 10), (4, 3), (3, 2), (16, 9), (5, 4), (2, 1))


def read(file: EncodedImage) -> LazyImage:
    width, height = _size(_codestream_start(file))

    def decode() -> Picture:
        samples = jpegxl_decode(file.rewound().read(), index=0, numthreads=1)
        return Picture(array_raster(samples))  # It comes upright.

    return LazyImage((width, height), width * height * _PIXEL_BYTES + file.length, decode)


def _codestream_start(file: EncodedImage) -> bytes:
    stream, at = file.rewound(), 0
    while len(box := stream.read(32)) >= 12 and not box.startswith(_SIGNATURE):
        length, kind, content = int.from_bytes(box[:4]), box[4:8], box[8:]
        if length == 1:
            length, content = int.from_bytes(content[:8]), content[8:]
        if kind in _CODESTREAM_BOXES:
            box = content[_CODESTREAM_BOXES[kind] :]
            break
        at = stream.seek(min(at + max(length, 8), file.length))
    if not box.startswith(_SIGNATURE):
        raise EOFError
    return box[len(_SIGNATURE) :]


def _size(header: bytes) -> tuple[int, int]:
    """The SizeHeader of ISO/IEC 18181-1, whose bits come lowest first."""
    bits = int.from_bytes(header, "little")

    def take(count: int) -> int:
        nonlocal bits
        bits, value = divmod(bits, 1 << count)
        return value

    def length() -> int:
        return 8 * (take(5) + 1) if small else take((9, 13, 18, 30)[take(2)]) + 1

    small = take(1)
    height, ratio = length(), take(3)
    if not ratio:
        return length(), height
    across, down = _RATIOS[ratio - 1]
    return height * across // down, height
