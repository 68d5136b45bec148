"""A reader for each format. It sees only the header, and gives a `LazyImage` for the rest.

A reader raises NotImplementedError for a sound file that it cannot read, and EOFError for one that
is cut short.
"""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import BinaryIO, NamedTuple

from PIL import Image, ImageMode

from gatecap.images.budget import BUDGET
from gatecap.images.formats import HEADER_SIZE, identify
from gatecap.images.geometry import OVERSAMPLING, Picture
from gatecap.images.limits import Limits, check_bytes

MORE_FRAMES_WARNING = "the file has more pages or frames, and only the first is described"


class EncodedImage:
    """A file that is wanted with enough detail to be rendered at `side` pixels."""

    def __init__(self, file: BinaryIO, side: int, limits: Limits) -> None:
        self._file, self.side, self.limits = file, side, limits
        self.length = file.seek(0, os.SEEK_END)
        check_bytes(self.length, limits)
        self.format = identify(self.rewound().read(HEADER_SIZE))

    @property
    def least_side(self) -> int:
        """The least that a decoder may shrink the shorter side to."""
        return self.side * OVERSAMPLING

    def rewound(self) -> BinaryIO:
        self._file.seek(0)
        return self._file

    def open(self) -> Image.Image:
        return self.format.open(self._file)

    @contextmanager
    def in_memory(self) -> Iterator[None]:
        """Hold memory for reading a header that needs the whole file."""
        with BUDGET.hold(self.length, self.limits):
            yield


class LazyImage(NamedTuple):
    """An image that holds next to no memory until `decode`, which peaks at about `memory` bytes."""

    size: tuple[int, int]
    memory: int
    decode: Callable[[], Picture]
    warnings: tuple[str, ...] = ()


def pillow_memory(image: Image.Image) -> int:
    """Pillow keeps a pixel of several channels in four bytes."""
    mode = ImageMode.getmode(image.mode)
    return image.width * image.height * (4 if len(mode.bands) > 1 else int(mode.typestr[-1]))
