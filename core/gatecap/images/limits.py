"""How large an image may be, and reading a file within that."""

import os
import stat
from dataclasses import dataclass
from pathlib import Path

from gatecap.errors import ImageError, ImageTooLargeError

# As in libpng. Pillow spends memory on every row, however few pixels it has.
_LONGEST_SIDE = 1_000_000


@dataclass(frozen=True, kw_only=True)
class Limits:
    """The largest image to accept. Both limits are checked before decoding."""

    max_bytes: int = 64 * 2**20
    max_pixels: int = 256_000_000


def check_bytes(count: int, limits: Limits) -> None:
    if count > limits.max_bytes:
        raise ImageTooLargeError(
            f"the image has {count:,} bytes, over the limit of {limits.max_bytes:,}. "
            "Raise it with --max-bytes (Limits.max_bytes in Python)."
        )


def check_pixels(size: tuple[int, int], limits: Limits) -> None:
    width, height = size
    if width * height > limits.max_pixels:
        raise too_many_pixels(f"{width:,} by {height:,} pixels", limits)
    if not 0 < min(size) <= max(size) <= _LONGEST_SIDE:
        raise ImageError(
            f"the image is {width:,} by {height:,} pixels; "
            f"each side must be from 1 to {_LONGEST_SIDE:,}"
        )


def too_many_pixels(amount: str, limits: Limits) -> ImageTooLargeError:
    return ImageTooLargeError(
        f"the image has {amount}, over the limit of {limits.max_pixels:,} pixels. "
        "Raise it with --max-pixels (Limits.max_pixels in Python)."
    )


def read_file(path: str | os.PathLike[str], limits: Limits) -> bytes:
    """An image file's bytes. An error names the cause, and the caller names the file."""
    file = Path(path)
    try:
        status = file.stat()
        if stat.S_ISREG(status.st_mode):
            check_bytes(status.st_size, limits)
            return file.read_bytes()
    except ImageError:
        raise
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or str(error)
        if isinstance(error, FileNotFoundError):
            cause = "it is a broken link" if file.is_symlink() else "there is no such file"
        raise ImageError(f"the file cannot be read: {cause[:1].lower()}{cause[1:]}") from error
    # Opening a pipe or a device could wait for ever.
    kind = "a folder" if stat.S_ISDIR(status.st_mode) else "a pipe or a device"
    raise ImageError(f"this is {kind}, not an image file")
