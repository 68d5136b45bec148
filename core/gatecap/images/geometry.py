"""Turning a decoded picture upright and scaling it."""

import math
from typing import NamedTuple, Self

from PIL import ExifTags, Image

from gatecap.images.colour import is_faint, legible, to_srgb
from gatecap.images.rasters import BAND_PIXELS, PillowRaster, Raster

# Cheap shrinking stops at this multiple of the wanted size. From there, the proper filter gives
# all but the same pixels as it would from the whole picture.
OVERSAMPLING = 3


class _Orientation(NamedTuple):
    """How to turn the stored picture, and what that does to the upright picture's axes."""

    turn: Image.Transpose | None
    swaps: bool
    reverses_x: bool
    reverses_y: bool


_UPRIGHT = _Orientation(None, False, False, False)
_ORIENTATIONS: dict[object, _Orientation] = {
    2: _Orientation(Image.Transpose.FLIP_LEFT_RIGHT, False, True, False),
    3: _Orientation(Image.Transpose.ROTATE_180, False, True, True),
    4: _Orientation(Image.Transpose.FLIP_TOP_BOTTOM, False, False, True),
    5: _Orientation(Image.Transpose.TRANSPOSE, True, False, False),
    6: _Orientation(Image.Transpose.ROTATE_270, True, True, False),
    7: _Orientation(Image.Transpose.TRANSVERSE, True, True, True),
    8: _Orientation(Image.Transpose.ROTATE_90, True, False, True),
}


class Picture:
    """A decoded image. `extent` is its exact stored size, if the last pixels are part filled."""

    def __init__(
        self, raster: Raster, orientation: object = 1, extent: tuple[float, float] | None = None
    ) -> None:
        self._raster = raster
        self._orientation = _ORIENTATIONS.get(orientation, _UPRIGHT)
        order = -1 if self._orientation.swaps else 1
        self.size = raster.size[::order]
        self._extent = (extent or raster.size)[::order]
        self.warnings: tuple[str, ...] = ()

    @classmethod
    def of(cls, image: Image.Image, extent: tuple[float, float] | None = None) -> Self:
        return cls(PillowRaster(image), orientation_of(image), extent)

    def render(
        self, size: tuple[int, int], resample: Image.Resampling, crop: float | None = None
    ) -> Image.Image:
        """The upright sRGB picture. `crop` is the share of the shorter side to keep, centred."""
        width, height = self._extent
        left = self.size[0] - width if self._orientation.reverses_x else 0
        top = self.size[1] - height if self._orientation.reverses_y else 0
        if crop is not None:
            side = min(width, height) * crop
            left, top = left + (width - side) / 2, top + (height - side) / 2
            width = height = side
        across = max(1, int(width) // (size[0] * OVERSAMPLING))
        down = max(1, int(height) // (size[1] * OVERSAMPLING))
        box = (left / across, top / down, (left + width) / across, (top + height) / down)
        shrunk = self._shrunk(across, down, "white")
        if self._raster.has_alpha and is_faint(shrunk):
            shrunk = legible(shrunk, self._shrunk(across, down, "black"))
        return shrunk.resize(size, resample, box)

    def _shrunk(self, across: int, down: int, backdrop: str) -> Image.Image:
        """The picture averaged over blocks, a band at a time."""
        width, height = self.size
        rows = down * max(1, BAND_PIXELS // (width * down))
        if rows >= height and across == down == 1:  # copies would cost as much as decoding it
            whole = self._band(0, height, backdrop)
            whole.info = {}  # or a saved thumbnail would have the photo's profile and metadata
            return whole
        shrunk = Image.new("RGB", (math.ceil(width / across), math.ceil(height / down)), None)
        for top in range(0, height, rows):
            band = self._band(top, min(top + rows, height), backdrop)
            shrunk.paste(band.reduce((across, down)), (0, top // down))
        return shrunk

    def _band(self, top: int, bottom: int, backdrop: str) -> Image.Image:
        """These rows of the upright picture."""
        width, height = self.size
        turn, swaps, _, reverses_y = self._orientation
        if reverses_y:
            top, bottom = height - bottom, height - top
        stored = self._raster.crop((top, 0, bottom, width) if swaps else (0, top, width, bottom))
        band = to_srgb(stored, self._raster.profile, backdrop)
        return band if turn is None else band.transpose(turn)


def orientation_of(image: Image.Image) -> object:
    try:
        return image.getexif().get(ExifTags.Base.Orientation)
    except Exception:  # Damaged metadata is no reason to refuse a sound picture.
        return None
