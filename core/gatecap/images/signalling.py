"""Wide gamuts and HDR that a HEIC or AVIF names by the codes of ITU-T H.273, with no profile."""

import re
from typing import NamedTuple

import numpy as np
from PIL import Image

_COLOUR_BOX = re.compile(rb"colr(?:nclx\0(.)\0(.)|prof|rICC)", re.DOTALL)
_PQ, _HLG = 16, 18
# From linear light in these primaries to linear sRGB.
_TO_SRGB = {
    9: [[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]],  # 2020
    12: [[1.2249, -0.2249, 0], [-0.0421, 1.0421, 0], [-0.0196, -0.0786, 1.0983]],  # Display P3
}
_KNEE = 0.75  # HDR's highlights are squeezed in above this share of paper white


class Signalling(NamedTuple):
    primaries: int
    transfer: int

    def apply(self, image: Image.Image) -> Image.Image:
        light = self._linear().astype(np.float32)[np.asarray(image.convert("RGB"))]
        light = light @ np.array(_TO_SRGB.get(self.primaries, np.eye(3)), np.float32).T
        if self.transfer in (_PQ, _HLG):
            above = np.maximum(light - _KNEE, 0)
            light += (1 - _KNEE) * np.tanh(above / (1 - _KNEE)) - above
        light = light.clip(0, 1)
        coded = np.where(light > 0.0031308, 1.055 * light ** (1 / 2.4) - 0.055, 12.92 * light)
        return Image.fromarray(np.rint(255 * coded).astype(np.uint8))

    def _linear(self) -> np.ndarray:
        """The light of each 8-bit value, with paper white at 1, as in ITU-R BT.2408."""
        x = np.linspace(0, 1, 256)
        if self.transfer == _PQ:
            x **= 1 / 78.84375
            light = (np.maximum(x - 0.8359375, 0) / (18.8515625 - 18.6875 * x)) ** (1 / 0.1593018)
            return np.asarray(light * 10_000 / 203)
        if self.transfer == _HLG:
            scene = np.where(
                x > 0.5, (np.exp((x - 0.5599107) / 0.1788328) + 0.2846689) / 12, x * x / 3
            )
            return np.asarray((scene / 0.265) ** 1.2)
        return np.where(x > 0.04045, ((x + 0.055) / 1.055) ** 2.4, x / 12.92)


def read_signalling(header: bytes) -> Signalling | None:
    """The first colour box's codes, or None if sRGB is near enough. Later boxes are gain maps'."""
    if not (box := _COLOUR_BOX.search(header)) or not box[1]:
        return None
    found = Signalling(ord(box[1]), ord(box[2]))
    return found if found.primaries in _TO_SRGB or found.transfer in (_PQ, _HLG) else None
