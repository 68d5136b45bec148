"""How large an image may be, and opening a file within that."""

import os
import stat
from dataclasses import dataclass
from io import BufferedIOBase, BufferedReader
from pathlib import Path

from gatecap.errors import ImageError, ImageTooLargeError
from gatecap.files import cause_of

# As in libpng. Pillow spends memory on every row, however few pixels it has.
_LONGEST_SIDE = 1_000_000


@dataclass(frozen=True, kw_only=True)
class Limits:
    """The largest image to accept. Every limit is checked before decoding.

    `max_memory` is the bytes that all the images being decoded in this process may take together.
    """

    max_bytes: int = 64 * 2**20
    max_pixels: int = 256_000_000
    max_memory: int = 1_200_000_000


# For the user's own files, where memory is the limit that matters.
LOCAL_LIMITS = Limits(max_bytes=4 * 2**30, max_pixels=2_000_000_000)


def check_bytes(count: int, limits: Limits) -> None:
    if count > limits.max_bytes:
        raise ImageTooLargeError(
            f"the image has {count:,} bytes, over the limit of {limits.max_bytes:,}. "
            "Raise it with --max-bytes (Limits.max_bytes in Python)."
        )


def check_pixels(size: tuple[int, int], limits: Limits) -> None:
    width, height = size
    if width * height > limits.max_pixels:
        raise ImageTooLargeError(
            f"the image has {width:,} by {height:,} pixels, over the limit of "
            f"{limits.max_pixels:,} pixels. "
            "Raise it with --max-pixels (Limits.max_pixels in Python)."
        )
    if not 0 < min(size) <= max(size) <= _LONGEST_SIDE:
        raise ImageError(
            f"the image is {width:,} by {height:,} pixels; "
            f"each side must be from 1 to {_LONGEST_SIDE:,}"
        )


def open_file(path: str | os.PathLike[str], limits: Limits) -> BufferedReader:
    """An error names the cause, and the caller names the file."""
    file = Path(path)
    try:
        status = file.stat()
        if stat.S_ISREG(status.st_mode):
            check_bytes(status.st_size, limits)
            return file.open("rb")
    except ImageError:
        raise
    except (OSError, ValueError) as error:
        raise unreadable(error, file) from error
    # Opening a pipe or a device could wait for ever.
    kind = "a folder" if stat.S_ISDIR(status.st_mode) else "a pipe or a device"
    raise ImageError(f"this is {kind}, not an image file")


def read_whole(file: BufferedIOBase) -> bytes:
    try:
        file.seek(0)
        return file.read()
    except OSError as error:
        raise unreadable(error) from error


def unreadable(error: Exception, path: Path = Path()) -> ImageError:
    return ImageError(f"the file cannot be read: {cause_of(error, path)}")
