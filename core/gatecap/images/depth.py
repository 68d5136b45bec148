"""Bringing samples of any depth to eight bits."""

import math
from collections.abc import Iterable
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gatecap.arrays import Pixels

# Scanners and cameras often store 10, 12 or 14 bits in 16, and do not say so.
_WHITES = tuple(2**bits - 1 for bits in (8, 10, 12, 14, 16))


class Scale(NamedTuple):
    """The sample values at the two ends of the range."""

    black: float
    white: float

    def to_eight_bits(self, samples: NDArray[Any]) -> Pixels:
        if samples.dtype == np.uint8 and self == (0, 255):
            return samples
        if samples.dtype.kind == "u" and samples.dtype.itemsize <= 2:
            return _table(self).take(samples)
        with np.errstate(all="ignore"):
            share = (samples.astype(np.float64) - self.black) / (self.white - self.black)
            # 256 equal bins, so 16 bits give their high byte, as Pillow's decoders do for colour.
            return np.nan_to_num(share * 256, copy=False).clip(0, 255).astype(np.uint8)


@lru_cache(maxsize=8)
def _table(scale: Scale) -> Pixels:
    return scale.to_eight_bits(np.arange(2**16))


def infer_scale(bands: Iterable[NDArray[Any]]) -> Scale:
    """The usual range that fits all of a picture's samples, or else their own range."""
    low, high = math.inf, -math.inf
    fractional, whole, widened = False, True, True
    for band in bands:
        if band.dtype == np.uint8:
            return Scale(0, 255)
        fractional = band.dtype.kind in "fb"
        if band.dtype.kind == "f":
            band = band[np.isfinite(band)]
            whole = whole and np.array_equal(band, np.rint(band))
        if band.size:
            low, high = min(low, float(band.min())), max(high, float(band.max()))
        if band.dtype.kind == "u" and band.dtype.itemsize == 2:
            if high > _WHITES[-2]:
                return Scale(0, _WHITES[-1])
            widened = widened and _is_widened(band)
        else:
            widened = False
    if widened:
        return Scale(0, _WHITES[-1])
    # Filters leave floats a little outside 0 to 1.
    if fractional and low > -0.5 and high < 1.5:
        return Scale(0, 1)
    if low >= 0 and whole and high <= _WHITES[-1]:
        return Scale(0, next(white for white in _WHITES if high <= white))
    return Scale(min(low, 0), max(high, low + 1))


def _is_widened(samples: NDArray[Any]) -> bool:
    """Whether these 16 bits were made from 8, so that a dark picture really is dark."""
    return not (samples % 257).any() or not (samples % 256).any()
