"""PNG, with metadata of any size."""

import zlib
from contextlib import suppress
from typing import IO

from PIL import Image, ImageStat
from PIL.PngImagePlugin import PngImageFile, PngStream

from gatecap.images.budget import check_memory, large_share
from gatecap.images.colour import MAX_PROFILE_BYTES
from gatecap.images.geometry import Picture, orientation_of
from gatecap.images.rasters import array_raster
from gatecap.images.readers import MORE_FRAMES_WARNING, EncodedImage, LazyImage, pillow_memory

_TEXT, _PROFILE, _ANIMATION = (b"tEXt", b"zTXt", b"iTXt"), b"iCCP", (b"acTL", b"fcTL", b"fdAT")
_MAY_HOLD_ORIENTATION = (b"exif", b"Raw profile type exif", b"XML:com.adobe.xmp")
_DEEP_COLOUR = ("RGB;16B", "RGBA;16B", "LA;16B")
# The high byte of 14 bits.
_DIM = 64


class _Chunks(PngStream):
    """Reads only the metadata that a picture needs.

    Pillow's settings cannot serve. They are the whole process's, and either refuse a sound file
    with over 1 MB of metadata, inflate all of it, or accept files that are cut short. Even by
    default, 1 MB of repeated profiles costs it 2.8 s.
    """

    def __init__(self, file: IO[bytes]) -> None:
        super().__init__(file)
        self._file = file
        self._wanted = {_PROFILE, *_MAY_HOLD_ORIENTATION}

    def call(self, cid: bytes, pos: int, length: int) -> bytes:
        if cid not in (*_TEXT, _PROFILE, *_ANIMATION):
            return super().call(cid, pos, length)
        content = self._file.read(length)
        if len(content) < length:
            raise OSError("truncated")
        keyword = cid if cid == _PROFILE else content[:80].partition(b"\0")[0]
        if cid == b"acTL":
            # Pillow is not told, since it would make room for the next frame at once.
            self.im_info["moves"] = int.from_bytes(content[:4]) > 1
        elif cid not in _ANIMATION and keyword in self._wanted:
            self._wanted.remove(keyword)
            with suppress(ValueError, SyntaxError, zlib.error):
                self._keep(cid, pos, content)
        return content

    def _keep(self, cid: bytes, pos: int, content: bytes) -> None:
        if cid == _PROFILE:
            deflated = content.partition(b"\0")[2][1:]
            profile = zlib.decompressobj().decompress(deflated, MAX_PROFILE_BYTES + 1)
            self.im_info["icc_profile"] = profile
        else:
            self._file.seek(pos)
            super().call(cid, pos, len(content))


class PngFile(PngImageFile):
    @property
    def png(self) -> PngStream | None:
        return self._chunks

    @png.setter
    def png(self, chunks: PngStream | None) -> None:
        self._chunks = _Chunks(chunks.fp) if chunks and chunks.fp else None


def read(file: EncodedImage) -> LazyImage:
    image = PngFile(file.rewound())
    memory = pillow_memory(image)
    # Pillow keeps only the high byte of deep colour, which loses a picture of 10 to 14 bits.
    deep = any(tile.args in _DEEP_COLOUR for tile in image.tile)
    in_full = 2 * memory + file.length

    def decode() -> Picture:
        image = PngFile(file.rewound())
        picture = Picture.of(image)
        if not (deep and _is_dim(image)):
            return picture
        from imagecodecs import png_decode

        check_memory(in_full, file.limits)
        orientation, profile = orientation_of(image), image.info.get("icc_profile")
        del image, picture
        return Picture(array_raster(png_decode(file.rewound().read()), profile), orientation)

    if deep and in_full <= large_share(file.limits):
        memory = in_full
    warnings = (MORE_FRAMES_WARNING,) if image.info.get("moves") else ()
    return LazyImage(image.size, memory, decode, warnings)


def _is_dim(image: Image.Image) -> bool:
    return all(high < _DIM for _, high in ImageStat.Stat(image).extrema[:3])
