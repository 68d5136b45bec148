"""Decoding within the limits, with every decoder's failure turned into an ImageError."""

import errno
import re
import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pkgutil import resolve_name
from typing import BinaryIO, TypeVar

from PIL import Image

from gatecap.errors import ImageError
from gatecap.images import readers
from gatecap.images.budget import BUDGET, check_memory
from gatecap.images.geometry import Picture
from gatecap.images.limits import Limits, check_pixels, unreadable
from gatecap.images.readers import EncodedImage, LazyImage

_T = TypeVar("_T")

# Rendering holds a few bands and the shrunk picture: so many bytes for each of so many pixels.
_RENDERING_BYTES, _RENDERING_PIXELS = 24, 1_000_000
_CUT_SHORT = re.compile(r"truncat|end of file|not enough", re.IGNORECASE)
_UNSUPPORTED = re.compile(r"unsupported|not supported|cannot handle|no decoding plug", re.I)

# glibc keeps freed blocks of up to 32 MiB, in a heap for each thread. With Pillow's usual 16 MiB,
# a huge picture's memory would stay in use after the budget had given it to the next.
Image.core.set_block_size(max(Image.core.get_block_size(), 64 * 2**20))  # type: ignore[attr-defined]


def inspect(stream: BinaryIO, side: int, limits: Limits) -> tuple[str, LazyImage]:
    """The format's name, and the undecoded image for a picture of `side` pixels, within limits."""
    with _clear_errors("image"):
        file = EncodedImage(stream, side, limits)
    read: Callable[[EncodedImage], LazyImage] = resolve_name(
        f"{readers.__name__}.{file.format.reader}"
    )
    with _clear_errors(file.format.name):
        return file.format.name, checked(read(file), limits)


def checked(lazy: LazyImage, limits: Limits) -> LazyImage:
    check_pixels(lazy.size, limits)
    rendering = _RENDERING_BYTES * min(lazy.size[0] * lazy.size[1], _RENDERING_PIXELS)
    check_memory(lazy.memory + rendering, limits)
    return lazy._replace(memory=lazy.memory + rendering)


def decode(
    name: str, lazy: LazyImage, limits: Limits, render: Callable[[Picture], _T]
) -> tuple[_T, tuple[str, ...]]:
    """What `render` makes of the picture, and the warnings. The picture goes with its memory."""

    def use(picture: Picture) -> tuple[_T, tuple[str, ...]]:
        return render(picture), lazy.warnings + picture.warnings

    with BUDGET.hold(lazy.memory, limits), _PILLOW_LIMIT.raised(lazy.size), _clear_errors(name):
        return use(lazy.decode())


class _PillowLimit:
    """Pillow's own limit is a global of the host program, so it is raised only while need be."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._needs: list[int] = []
        self._usual: int | None = None

    @contextmanager
    def raised(self, size: tuple[int, int]) -> Iterator[None]:
        pixels = size[0] * size[1]
        with self._lock:
            if not self._needs:
                self._usual = Image.MAX_IMAGE_PIXELS
            if over := self._usual is not None and pixels > self._usual:
                self._needs.append(pixels)
                Image.MAX_IMAGE_PIXELS = max(self._needs)
        try:
            yield
        finally:
            if over:
                with self._lock:
                    self._needs.remove(pixels)
                    Image.MAX_IMAGE_PIXELS = max(self._needs, default=self._usual)


_PILLOW_LIMIT = _PillowLimit()


@contextmanager
def _clear_errors(name: str) -> Iterator[None]:
    try:
        yield
    except ImportError:
        raise
    except Exception as error:  # On damaged data, decoders raise nearly any type.
        traceback.clear_frames(error.__traceback__)  # or the error would keep the pixels alive
        if isinstance(error, ImageError):
            raise
        raise _explained(error, name) from error


def _explained(error: Exception, name: str) -> ImageError:
    detail = " ".join(str(error).split())[:200] or type(error).__name__
    if isinstance(error, MemoryError):
        return ImageError(f"there is not enough memory to decode the {name} data")
    # A damaged file may have a decoder seek to before its start.
    if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL):
        return unreadable(error)
    if isinstance(error, EOFError) or _CUT_SHORT.search(detail):
        return ImageError(f"the {name} data is cut short")
    if isinstance(error, NotImplementedError) or _UNSUPPORTED.search(detail):
        return ImageError(f"the {name} data is in a form that is not supported ({detail})")
    return ImageError(f"the {name} data is damaged or cut short ({detail})")
