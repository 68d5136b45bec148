"""JPEG 2000, decoded at the smallest of its resolutions that has enough detail."""

import math
import re

from PIL.Jpeg2KImagePlugin import Jpeg2KImageFile

from gatecap.images.geometry import Picture
from gatecap.images.readers import EncodedImage, LazyImage

_HEADER_BYTES = 4 * 2**20
# The codestream's start, and then its COD segment: levels, and a code block's width and height.
_CODING = re.compile(rb"\xff\x4f\xff\x51.{38,4096}?\xff\x52\0.{6}(.{3})", re.DOTALL)
_PROFILE_BOX = re.compile(rb"(....)colr[\x02\x03]..", re.DOTALL)
_BLOCK_BYTES = 400  # OpenJPEG's record of each code block, decoded or not


def read(file: EncodedImage) -> LazyImage:
    image = Jpeg2KImageFile(file.rewound())
    (width, height), channels = image.size, len(image.getbands())
    header = file.rewound().read(_HEADER_BYTES)
    coding = _CODING.search(header)
    levels, block_width, block_height = coding[1] if coding else (0, 4, 4)
    box = _PROFILE_BOX.search(header, 0, coding.start() if coding else len(header))
    profile = box and header[box.end() : box.start() + int.from_bytes(box[1])]
    halvings = min(levels, max(1, min(width, height) // file.least_side).bit_length() - 1)
    step = 2**halvings

    def decode() -> Picture:
        image = Jpeg2KImageFile(file.rewound())
        # Pillow rounds the reduced size to the nearest, but the decoder rounds it up.
        image._size = math.ceil(width / step) * step, math.ceil(height / step) * step
        image.reduce = halvings
        image.info["icc_profile"] = profile
        return Picture.of(image, (width / step, height / step))

    blocks = width * height * channels >> (block_width + block_height + 4)
    memory = width * height // step**2 * (4 + 6 * channels) + blocks * _BLOCK_BYTES + file.length
    return LazyImage((width, height), memory, decode)
