"""The same picture, stored in every way, gives the model the same pixels."""

import io
import struct
import zlib

import numpy as np
import pillow_heif
import pytest
from PIL import ExifTags, Image

from gatecap import ImageError, Limits
from gatecap.bundle.manifest import Preprocessing
from gatecap.images import geometry, is_blank, read_pixels, read_thumbnail
from gatecap.images.opening import inspect
from support.pictures import encoded, picture, red_and_green_swapped, srgb

pillow_heif.register_heif_opener()

SQUASH = Preprocessing(224)
COLOUR = picture(1, (192, 128))
GREY = COLOUR.convert("L")
# How a picture is stored, for each orientation tag to bring it upright.
STORED = {
    1: lambda a: a,
    2: np.fliplr,
    3: lambda a: np.rot90(a, 2),
    4: np.flipud,
    5: lambda a: a.swapaxes(0, 1),
    6: np.rot90,
    7: lambda a: np.rot90(a, 2).swapaxes(0, 1),
    8: lambda a: np.rot90(a, 3),
}


def plain(image):
    return np.asarray(image.convert("RGB").resize((224, 224), Image.Resampling.BICUBIC))


def distance(source, reference):
    return np.abs(read_pixels(source, SQUASH).astype(int) - plain(reference)).mean()


def colour_of(source):
    return tuple(read_pixels(source, SQUASH)[112, 112].tolist())


def turned(image, orientation, format, **options):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    stored = Image.fromarray(STORED[orientation](np.asarray(image)))
    return encoded(stored, format, exif=exif.tobytes(), **options)


@pytest.mark.parametrize("size", [(640, 480), (333, 500), (1343, 1343), (3, 900)])
@pytest.mark.parametrize("srgb_profile", [False, True])
def test_a_small_jpeg_is_just_resized(size, srgb_profile):
    noise = np.random.default_rng(0).integers(0, 256, (*size[::-1], 3), np.uint8)
    data = encoded(Image.fromarray(noise), "JPEG", icc_profile=srgb() if srgb_profile else None)
    assert distance(data, Image.open(io.BytesIO(data))) == 0


@pytest.mark.parametrize(
    ("format", "options", "within"),
    [
        ("PNG", {}, 0),
        ("BMP", {}, 0),
        ("TIFF", {"compression": "tiff_lzw"}, 0),
        ("TIFF", {"big_tiff": True}, 0),
        ("WEBP", {"lossless": True}, 0),
        ("WEBP", {"quality": 95}, 3),
        ("JPEG", {"quality": 95, "progressive": True}, 3),
        ("AVIF", {"quality": 95, "speed": 10}, 3),
        ("HEIF", {"quality": 95}, 3),
    ],
)
def test_content_decides_the_format(tmp_path, format, options, within):
    path = tmp_path / "misnamed.jpg"
    path.write_bytes(encoded(COLOUR, format, **options))
    assert distance(path, COLOUR) <= within


@pytest.mark.parametrize("orientation", STORED)
@pytest.mark.parametrize(
    ("format", "options", "within"),
    [
        ("PNG", {}, 0),
        ("TIFF", {}, 0),
        ("TIFF", {"compression": "tiff_lzw"}, 0),
        ("WEBP", {"lossless": True}, 0),
        ("JPEG", {"quality": 95}, 3),
        ("AVIF", {"quality": 95, "speed": 10}, 3),
        ("HEIF", {"quality": 95, "enc_params": {"preset": "ultrafast"}}, 3),
    ],
)
def test_orientation_is_applied_once(orientation, format, options, within):
    data = turned(COLOUR, orientation, format, **options)
    assert distance(data, COLOUR) <= within
    assert distance(Image.open(io.BytesIO(data)), COLOUR) <= within


@pytest.mark.parametrize("orientation", STORED)
def test_large_pictures_are_shrunk_to_all_but_the_same_pixels(orientation, monkeypatch):
    monkeypatch.setattr(geometry, "BAND_PIXELS", 20_000)
    small = Preprocessing(32)
    colours = np.random.default_rng(0).integers(0, 256, (24, 32, 3), np.uint8)
    image = Image.fromarray(colours).resize((1001, 777))
    exact = np.asarray(image.resize((32, 32)), int)
    lossless = read_pixels(turned(image, orientation, "TIFF"), small)
    assert np.array_equal(lossless, read_pixels(image, small))
    assert np.array_equal(
        lossless,
        read_pixels(turned(image, orientation, "WEBP", lossless=True, method=0, quality=0), small),
    )
    assert np.abs(lossless - exact).mean() < 1.5
    drafted = read_pixels(turned(image, orientation, "JPEG", quality=95, subsampling=0), small)
    assert np.abs(drafted - exact).mean() < 1.5


def test_a_cameras_jpeg_is_decoded_at_an_eighth_with_detail_to_spare():
    colours = np.random.default_rng(0).integers(0, 256, (60, 60, 3), np.uint8)
    photo = Image.fromarray(colours).resize((3000, 3000))
    data = encoded(photo, "JPEG", quality=95, subsampling=0)
    assert inspect(io.BytesIO(data), 224, Limits())[1].decode().size == (375, 375)
    assert (
        np.abs(read_pixels(data, SQUASH) - np.asarray(photo.resize((224, 224)), int)).mean() < 1.5
    )
    assert read_thumbnail(data, 400).size == (400, 400)


def test_damaged_exif_does_not_spoil_a_sound_picture():
    assert distance(encoded(COLOUR, "PNG", exif=b"Exif\0\0nonsense"), COLOUR) == 0


@pytest.mark.parametrize("format", ["GIF", "TIFF", "PNG", "WEBP", "MPO"])
def test_the_first_frame_is_used(format):
    red, blue = (Image.new("RGB", (16, 16), colour) for colour in ("red", "blue"))
    data = encoded(red, format, save_all=True, append_images=[blue])
    assert colour_of(data) == pytest.approx((255, 0, 0), abs=3)


@pytest.mark.parametrize(
    ("mode", "format", "within"),
    [("CMYK", "TIFF", 0), ("CMYK", "JPEG", 3), ("YCbCr", "TIFF", 3), ("LAB", "TIFF", 3)],
)
def test_other_colour_spaces(mode, format, within):
    options = {"quality": 95} if format == "JPEG" else {"compression": "tiff_lzw"}
    assert distance(encoded(COLOUR.convert(mode), format, **options), COLOUR) <= within


@pytest.mark.parametrize("mode", ["1", "L", "P"])
@pytest.mark.parametrize("format", ["PNG", "GIF", "BMP", "TIFF"])
def test_few_colours(mode, format):
    image = COLOUR.convert(mode)
    assert distance(encoded(image, format), image) == 0


@pytest.mark.parametrize(
    ("format", "dtype", "factor"),
    [
        ("PNG", "<u2", 257),
        ("PNG", "<u2", 256),
        ("TIFF", ">u2", 257),
        ("TIFF", "<i4", 257),
        ("TIFF", "<i4", 1),
        ("TIFF", "<f4", 1 / 255),
        ("TIFF", "<f4", 1),
    ],
)
def test_deep_samples_are_scaled(format, dtype, factor):
    deep = Image.fromarray((np.asarray(GREY, float) * factor).astype(dtype))
    assert distance(encoded(deep, format), GREY) == 0


def test_a_deep_tiff_may_count_from_white():
    deep = Image.fromarray((255 - np.asarray(GREY)).astype(np.uint16) * 257)
    black_is_zero = struct.pack("<HHIH", ExifTags.Base.PhotometricInterpretation, 3, 1, 1)
    data = encoded(deep, "TIFF").replace(black_is_zero, black_is_zero[:-2] + b"\0\0")
    assert distance(data, GREY) == 0


@pytest.mark.parametrize(
    ("mode", "format"),
    [("RGBA", "PNG"), ("LA", "PNG"), ("RGBA", "TIFF"), ("RGBA", "WEBP"), ("RGBA", "AVIF")],
)
@pytest.mark.parametrize("alpha", [0, 128, 255])
def test_transparency_goes_over_white(mode, format, alpha):
    black = Image.new("RGBA", (16, 16), (0, 0, 0, alpha)).convert(mode)
    assert colour_of(encoded(black, format)) == pytest.approx((255 - alpha,) * 3, abs=2)


@pytest.mark.parametrize("format", ["PNG", "GIF"])
def test_a_transparent_palette_entry_is_white(format):
    image = Image.new("P", (8, 8), 1)
    image.putpalette([255, 0, 0, 0, 0, 0])
    assert colour_of(encoded(image, format, transparency=1)) == (255, 255, 255)


@pytest.mark.parametrize(
    ("depth", "colour_type", "pixel", "key"),
    [
        (2, 0, b"\x40", (1,)),
        (4, 0, b"\x50", (5,)),
        (8, 0, b"\x50", (0x50,)),
        (16, 0, b"\x50\x21", (0x5021,)),
        (8, 2, b"\1\2\3", (1, 2, 3)),
        (16, 2, b"\x41\7\2\7\3\7", (0x4107, 0x207, 0x307)),
    ],
)
def test_a_transparent_colour_is_white_at_every_depth(depth, colour_type, pixel, key):
    def png(key):
        chunks = [
            b"IHDR" + struct.pack(">IIBBBBB", 1, 1, depth, colour_type, 0, 0, 0),
            b"tRNS" + struct.pack(f">{len(key)}H", *key),
            b"IDAT" + zlib.compress(b"\0" + pixel),
            b"IEND",
        ]
        framed = (struct.pack(f">I{len(c)}sI", len(c) - 4, c, zlib.crc32(c)) for c in chunks)
        return b"\x89PNG\r\n\x1a\n" + b"".join(framed)

    assert colour_of(png(key)) == (255, 255, 255)
    assert max(colour_of(png([0] * len(key)))) < 128


def profile_with(spaces, tag, data):
    header = struct.pack(">I4xI12s12x4s88x", 144 + len(data), 0x02100000, spaces, b"acsp")
    return header + struct.pack(">I4sII", 1, tag, 144, len(data)) + data


@pytest.mark.parametrize("format", ["PNG", "JPEG", "TIFF", "WEBP", "AVIF", "HEIF"])
def test_a_profile_is_converted_to_srgb(format):
    red = Image.new("RGB", (64, 64), (200, 40, 40))
    data = encoded(red, format, icc_profile=red_and_green_swapped())
    assert colour_of(data) == pytest.approx((40, 200, 40), abs=4)


def test_a_profile_applies_to_a_palette_and_under_transparency():
    red, profile = Image.new("RGBA", (8, 8), (255, 0, 0, 128)), red_and_green_swapped()
    assert colour_of(encoded(red, icc_profile=profile)) == pytest.approx((127, 255, 127), abs=2)
    palette = red.convert("RGB").convert("P")
    assert colour_of(encoded(palette, icc_profile=profile)) == pytest.approx((0, 255, 0), abs=2)


def test_a_grey_profile_is_converted():
    linear = profile_with(b"mntrGRAYXYZ ", b"kTRC", b"curv" + bytes(8))
    data = encoded(Image.new("L", (8, 8), 128), icc_profile=linear)
    assert colour_of(data) == pytest.approx((188, 188, 188), abs=1)


def test_a_cmyk_profile_is_converted():
    # A press on which only the black ink shows.
    ramp, corners = bytes(range(256)), bytes([255, 128, 128, 0, 128, 128]) * 8
    matrix = struct.pack(">9I", *(np.eye(3, dtype=int).ravel() << 16))
    table = b"mft1" + bytes([0, 0, 0, 0, 4, 3, 2, 0]) + matrix + ramp * 4 + corners + ramp * 3
    cyan = Image.new("CMYK", (8, 8), (255, 0, 0, 0))
    data = encoded(cyan, "JPEG", icc_profile=profile_with(b"prtrCMYKLab ", b"A2B0", table))
    assert colour_of(data) == pytest.approx((255, 255, 255), abs=3)


def test_a_damaged_or_unsuited_profile_is_passed_over():
    assert distance(encoded(COLOUR, icc_profile=srgb()[:100]), COLOUR) == 0
    assert distance(encoded(GREY, icc_profile=red_and_green_swapped()), GREY) == 0


@pytest.mark.parametrize("size", [(1, 1), (2, 1), (1, 60_000), (60_000, 1)])
@pytest.mark.parametrize("crop", [None, 0.875])
def test_thin_and_tiny_pictures(size, crop):
    pixels = read_pixels(encoded(Image.new("RGB", size, "teal")), Preprocessing(224, crop=crop))
    assert pixels.shape == (224, 224, 3)
    assert is_blank(pixels)
    assert pixels[0, 0] == pytest.approx((0, 128, 128), abs=1)


def test_a_centre_crop_keeps_the_middle():
    image = Image.new("RGB", (3000, 1000), "red")
    image.paste("blue", (1200, 200, 1800, 800))
    assert (read_pixels(image, Preprocessing(32, crop=0.5)) == (0, 0, 255)).all()


def test_a_thumbnail_is_upright_and_keeps_its_proportions():
    assert read_thumbnail(turned(COLOUR, 6, "JPEG"), 96).size == (96, 64)
    assert read_thumbnail(COLOUR, 500).size == COLOUR.size


def test_the_callers_image_is_left_as_it_was():
    image = Image.open(io.BytesIO(turned(picture(0, (2000, 1500)), 6, "JPEG")))
    read_pixels(image, SQUASH)
    assert (image.size, image.getexif()[ExifTags.Base.Orientation]) == ((1500, 2000), 6)
    assert image.getpixel((0, 0))


@pytest.mark.parametrize(
    "convert",
    [
        lambda a: a,
        lambda a: a / 255,
        lambda a: a.astype(np.float32),
        lambda a: a.astype(np.int64),
        lambda a: a.astype(np.uint16) * 257,
        lambda a: np.dstack([a, np.full(a.shape[:2], 255, np.uint8)]),
        np.asfortranarray,
    ],
)
def test_arrays(convert):
    assert distance(convert(np.asarray(COLOUR)), COLOUR) == 0


@pytest.mark.parametrize("shape", [(3, 64, 64), (1, 64, 64, 3), (64,), (0, 64, 3)])
def test_an_array_of_the_wrong_shape_is_named(shape):
    with pytest.raises(ImageError, match=r"\(height, width.*this one is uint8"):
        read_pixels(np.zeros(shape, np.uint8), SQUASH)


@pytest.mark.parametrize("format", ["AVIF", "HEIF"])
@pytest.mark.parametrize(
    ("primaries", "transfer", "stored"),
    # sRGB's (200, 100, 50) in Display P3, and in BT.2100's PQ and HLG.
    [(12, 13, (187, 105, 62)), (9, 16, (125, 102, 76)), (9, 18, (152, 105, 65))],
)
def test_hdr_and_a_wide_gamut_that_have_no_profile(format, primaries, transfer, stored):
    data = encoded(Image.new("RGB", (64, 64), stored), format, quality=100)
    at = data.index(b"colrnclx") + 8
    data = data[:at] + bytes([0, primaries, 0, transfer]) + data[at + 4 :]
    assert colour_of(data) == pytest.approx((200, 100, 50), abs=6)
