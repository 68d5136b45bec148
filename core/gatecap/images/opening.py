"""Decoding within the limits, with every decoder's failure turned into an ImageError."""

import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

from PIL import Image

from gatecap.errors import ImageError
from gatecap.images.colour import Colours
from gatecap.images.formats import Format, identify
from gatecap.images.geometry import OVERSAMPLING, Picture
from gatecap.images.limits import Limits, check_bytes, check_pixels, too_many_pixels

_HUGE_PIXELS = 64_000_000
_huge_turn = threading.Lock()

# Cameras and editors write about ten. Each costs a pass over the whole picture.
_MAX_SCANS = 500
_SCAN_HEADER = re.compile(rb"\xff\xda\0[\x08\x0a\x0c\x0e][\x01-\x04]")
_CUT_SHORT = re.compile(r"truncat|end of file|not enough", re.IGNORECASE)


@contextmanager
def opened(data: bytes, side: int, limits: Limits) -> Iterator[Picture]:
    """Decode the first frame of a file, with enough detail to be rendered at `side` pixels."""
    check_bytes(len(data), limits)
    format = identify(data)
    with _clear_errors(format.name, limits):
        image = _read_header(format, data, limits)
        try:
            with _room_for(image, limits):
                extent = _draft(image, data, side) if format.name == "JPEG" else None
                yield Picture(image, Colours.load(image), extent)
        finally:
            image.close()


@contextmanager
def loaded(image: Image.Image, limits: Limits) -> Iterator[Picture]:
    """The caller's own image, which keeps its size and stays open."""
    with _clear_errors(image.format or "image", limits), _room_for(image, limits):
        yield Picture(image, Colours.load(image))


def _read_header(format: Format, data: bytes, limits: Limits) -> Image.Image:
    try:
        return format.open(data)
    except Image.DecompressionBombError:
        with _one_huge_image(limits):
            return format.open(data)


def _draft(image: Image.Image, data: bytes, side: int) -> tuple[float, float] | None:
    """Have a large JPEG decoded at a half, a quarter or an eighth. Gives its exact new size."""
    if image.info.get("progressive") and len(_SCAN_HEADER.findall(data)) > _MAX_SCANS:
        raise ImageError(f"the JPEG data is damaged: it has over {_MAX_SCANS} scans")
    drafted = image.draft(None, (side * OVERSAMPLING, side * OVERSAMPLING))
    return drafted[1][2:] if drafted else None


@contextmanager
def _room_for(image: Image.Image, limits: Limits) -> Iterator[None]:
    check_pixels(image.size, limits)
    huge = image.width * image.height > min(_HUGE_PIXELS, Image.MAX_IMAGE_PIXELS or _HUGE_PIXELS)
    with _one_huge_image(limits) if huge else nullcontext():
        yield


@contextmanager
def _one_huge_image(limits: Limits) -> Iterator[None]:
    """Threads take turns, since each may need a gigabyte.

    Pillow's own limit is a global of the host program, so it is raised for the turn only.
    """
    with _huge_turn:
        usual = Image.MAX_IMAGE_PIXELS
        Image.MAX_IMAGE_PIXELS = usual and max(usual, limits.max_pixels)
        try:
            yield
        finally:
            Image.MAX_IMAGE_PIXELS = usual


@contextmanager
def _clear_errors(name: str, limits: Limits) -> Iterator[None]:
    try:
        yield
    except (ImageError, ImportError):
        raise
    except Image.DecompressionBombError as error:
        raise too_many_pixels("too many pixels", limits) from error
    except MemoryError as error:
        raise ImageError(f"there is not enough memory to decode the {name} data") from error
    except Exception as error:  # On damaged data, decoders raise nearly any type.
        detail = " ".join(str(error).split())[:200] or type(error).__name__
        if _CUT_SHORT.search(detail):
            raise ImageError(f"the {name} data is cut short") from error
        raise ImageError(f"the {name} data is damaged or cut short ({detail})") from error
