"""What scanners, phones and cameras write is read rightly, or refused for its true cause."""

import io
import struct
import tracemalloc
import zlib

import imagecodecs
import numpy as np
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageDraw, PngImagePlugin

from gatecap import Captioner, ImageError, Limits
from gatecap.bundle.manifest import Preprocessing
from gatecap.errors import ImageTooLargeError
from gatecap.images import is_blank, read_image, read_pixels, read_thumbnail
from gatecap.images.readers import MORE_FRAMES_WARNING
from gatecap.images.readers.raw import PREVIEW_WARNING
from support.pictures import encoded, picture, red_and_green_swapped

SIZE = Preprocessing(48)
COLOUR = picture(1)
RGB, GREY = np.asarray(COLOUR), np.asarray(COLOUR.convert("L"))
CMYK = np.asarray(COLOUR.convert("CMYK"))
LAB = np.frombuffer(COLOUR.convert("LAB").tobytes(), np.uint8).reshape(RGB.shape)
OPAQUE = np.full_like(GREY, 255)


def distance(data, reference):
    return np.abs(read_pixels(data, SIZE).astype(int) - read_pixels(reference, SIZE)).mean()


def deep(samples, bits=16):
    return (samples.astype(np.uint32) * (2**bits - 1) // 255).astype(np.uint16)


def tiff(samples, photometric="rgb", *, planar=False, **options):
    if planar:
        samples, options["planarconfig"] = np.moveaxis(samples, -1, 0), "separate"
    tifffile.imwrite(file := io.BytesIO(), samples, photometric=photometric, **options)
    return file.getvalue()


@pytest.mark.parametrize(
    "storage",
    [
        {},
        {"planar": True},
        {"planar": True, "compression": "lzw", "predictor": True, "rowsperstrip": 7},
        {"compression": "zlib", "tile": (16, 48)},
        {"compression": "packbits", "bigtiff": True, "byteorder": ">"},
        {"compression": "zstd", "byteorder": ">"},
    ],
    ids=str,
)
@pytest.mark.parametrize(
    ("samples", "photometric", "extra", "reference"),
    [
        (RGB, "rgb", None, RGB),
        (deep(RGB), "rgb", None, RGB),
        (deep(RGB, 12), "rgb", None, RGB),
        (RGB.astype(np.float32) / 255, "rgb", None, RGB),
        (deep(np.dstack([RGB, GREY])), "rgb", "unspecified", RGB),
        (deep(np.dstack([RGB, GREY])), "rgb", "unassalpha", np.dstack([RGB, GREY])),
        (deep(np.dstack([GREY, OPAQUE])), "minisblack", "unassalpha", GREY),
        (np.dstack([255 - GREY, OPAQUE]), "miniswhite", "unassalpha", GREY),
        (deep(np.dstack([CMYK, OPAQUE])), "separated", "assocalpha", RGB),
    ],
    ids=range(9),
)
def test_any_samples_in_any_layout(samples, photometric, extra, reference, storage):
    data = tiff(samples, photometric, extrasamples=extra and [extra], **storage)
    assert distance(data, reference) == 0


@pytest.mark.parametrize(
    ("data", "reference"),
    [
        (tiff(deep(RGB, 12), bitspersample=12), RGB),
        (tiff(GREY >> 4, "minisblack", bitspersample=4), (GREY >> 4) * 17),
        (tiff(GREY < 128, "miniswhite"), GREY >= 128),
        (tiff(GREY.astype(np.int16) * 4, "minisblack"), GREY),
        (tiff(1 - GREY.astype(np.float32) / 255, "miniswhite"), GREY),
        (tiff(LAB.astype(np.uint16) << 8, "cielab"), RGB),
        (tiff(LAB ^ np.uint8([0, 128, 128]), "icclab"), RGB),
        (encoded(COLOUR.convert("YCbCr"), "TIFF"), RGB),
        (tiff(RGB, compression="jpeg", compressionargs={"level": 95}, tile=(32, 32)), RGB),
        (encoded(Image.fromarray(GREY > 128), "TIFF", compression="group4"), GREY > 128),
        (tiff(np.dstack([RGB // 2, OPAQUE // 2]), extrasamples=["assocalpha"]), RGB // 2 + 128),
    ],
    ids=range(11),
)
def test_rarer_tiffs(data, reference):
    assert distance(data, reference) < 2.5


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (tiff(RGB, compression="jpeg2000"), "compression JPEG2000"),
        (tiff(GREY.astype(np.complex64), "minisblack"), "1 samples of 64 bits"),
        (tiff(CMYK, "separated", extratags=[(332, "H", 1, 2)]), "colours SEPARATED"),
        (imagecodecs.jpeg8_encode(deep(GREY, 12), bitspersample=12), "12 bits"),
    ],
    ids=range(4),
)
def test_a_sound_file_is_never_called_damaged(data, cause):
    with pytest.raises(ImageError, match=f"in a form that is not supported .*{cause}"):
        read_pixels(data, SIZE)


def pages(*subfile_types):
    with tifffile.TiffWriter(file := io.BytesIO()) as writer:
        for index, kind in enumerate(subfile_types):
            writer.write(np.asarray(picture(index)), photometric="rgb", subfiletype=kind)
    return file.getvalue()


def test_a_tiffs_thumbnail_is_no_page():
    assert distance(pages(1, 0), picture(1)) == 0
    assert read_image(pages(0, 1), SIZE).warnings == read_image(pages(1, 0), SIZE).warnings == ()


@pytest.mark.parametrize("format", ["TIFF", "GIF", "PNG", "WEBP"])
@pytest.mark.parametrize("first", [COLOUR, Image.new("RGB", COLOUR.size, "white")], ids=range(2))
def test_the_record_says_that_there_are_more_pages(library, format, first):
    data = encoded(first, format, save_all=True, append_images=[picture(2)])
    assert MORE_FRAMES_WARNING in library.caption(data).warnings
    assert MORE_FRAMES_WARNING not in library.caption(encoded(first, format)).warnings


@pytest.fixture(scope="module")
def library(toy_bundle):
    return Captioner.load(toy_bundle, precision="fp32")


@pytest.mark.parametrize("bits", [8, 10, 12, 14])
@pytest.mark.parametrize("samples", [GREY, RGB], ids=["grey", "colour"])
def test_fewer_bits_stored_in_sixteen_keep_their_brightness(samples, bits):
    assert distance(imagecodecs.png_encode(deep(samples, bits)), samples) == 0


@pytest.mark.parametrize("samples", [GREY // 8, RGB // 8], ids=["grey", "colour"])
def test_a_dark_picture_widened_to_sixteen_bits_stays_dark(samples):
    assert distance(imagecodecs.png_encode(deep(samples)), samples) == 0


JPEGS = {
    "baseline": encoded(COLOUR, "JPEG"),
    "restarts": encoded(COLOUR, "JPEG", restart_marker_rows=1),
    "progressive": encoded(COLOUR, "JPEG", progressive=True),
    "reduced": encoded(picture(1, (600, 600)), "JPEG"),
    "grey corner": encoded(COLOUR.rotate(30, fillcolor="gray"), "JPEG"),
}
TRAILERS = {
    "nothing": b"",
    "half a marker": b"\xff",
    "padding": bytes(5000),
    "video": b"\0\0\0\x18ftypmp42\xff\x3f" + np.random.default_rng(0).bytes(999),
}


@pytest.mark.parametrize("form", JPEGS)
@pytest.mark.parametrize("trailer", TRAILERS)
def test_a_jpeg_needs_no_end_marker(form, trailer):
    assert distance(JPEGS[form][:-2] + TRAILERS[trailer], JPEGS[form]) == 0


@pytest.mark.parametrize("form", ["baseline", "restarts", "reduced"])
@pytest.mark.parametrize("trailer", [*TRAILERS.values(), b"\xff\xd9"], ids=[*TRAILERS, "marker"])
def test_a_jpeg_that_lacks_pixels_is_cut_short_however_it_ends(form, trailer):
    with pytest.raises(ImageError, match="cut short"):
        read_pixels(JPEGS[form][: len(JPEGS[form]) * 3 // 4] + trailer, SIZE)


def test_a_progressive_jpeg_that_lacks_a_scan_is_cut_short():
    with pytest.raises(ImageError, match="cut short"):
        read_pixels(JPEGS["progressive"].rpartition(b"\xff\xda")[0], SIZE)


def test_a_large_lossless_jpeg():
    grey = np.asarray(picture(1, (400, 400)).convert("L"))
    assert distance(imagecodecs.jpeg8_encode(grey, lossless=True), grey) == 0


def png_with(kind, content, copies=1, late=False):
    data, chunk = encoded(COLOUR), kind + content
    framed = struct.pack(">I", len(content)) + chunk + struct.pack(">I", zlib.crc32(chunk))
    at = len(data) - 12 if late else 33
    return data[:at] + framed * copies + data[at:]


@pytest.mark.parametrize("late", [False, True])
@pytest.mark.parametrize(
    ("kind", "start"),
    [(b"zTXt", b"workflow\0\0"), (b"iTXt", b"XML:com.adobe.xmp\0\1\0\0\0"), (b"iCCP", b"p\0\0")],
)
def test_a_gigabyte_of_png_metadata_costs_no_memory(kind, start, late, bomb):
    data = png_with(kind, start + bomb, copies=32, late=late)
    tracemalloc.start()
    try:
        assert distance(data, COLOUR) == 0
        assert tracemalloc.get_traced_memory()[1] < 2**25
    finally:
        tracemalloc.stop()


@pytest.fixture(scope="module")
def bomb():
    return zlib.compress(bytes(2**25), 1)


def test_a_thumbnail_has_none_of_its_photos_metadata():
    photo = encoded(COLOUR, "JPEG", comment="private", icc_profile=b"profile")
    assert read_thumbnail(photo, 1000).info == {}


def test_a_large_profile_and_an_orientation_in_text_are_applied():
    swapped = encoded(COLOUR, icc_profile=red_and_green_swapped() + bytes(2**21))
    assert distance(swapped, RGB[..., [1, 0, 2]]) < 1
    text = PngImagePlugin.PngInfo()
    text.add_itxt("XML:com.adobe.xmp", '<x tiff:Orientation="3"/>', zip=True)
    assert distance(encoded(COLOUR.rotate(180), pnginfo=text), COLOUR) == 0


@pytest.mark.parametrize("size", [(96, 64), (641, 593)])
@pytest.mark.parametrize("options", [{}, {"no_jp2": True}, {"num_resolutions": 2}], ids=str)
def test_jpeg_2000_at_any_reduction(size, options):
    image = picture(1, size)
    assert distance(encoded(image, "JPEG2000", **options), image) < 2


@pytest.mark.parametrize("size", [(96, 64), (64, 40), (1001, 9), (9, 600), (133, 100)])
@pytest.mark.parametrize("container", [False, True])
def test_jpeg_xl_is_measured_before_it_is_decoded(size, container):
    samples = np.asarray(picture(1, size))
    data = imagecodecs.jpegxl_encode(samples, lossless=True, effort=1, usecontainer=container)
    assert distance(data, samples) == 0
    with pytest.raises(ImageTooLargeError, match=f"{size[0]:,} by {size[1]:,}"):
        read_pixels(data, SIZE, Limits(max_pixels=1))


def drawing(ink, mode="RGBA"):
    image = Image.new("RGBA", (96, 96))
    ImageDraw.Draw(image).ellipse((10, 10, 86, 86), outline=ink, width=6)
    return encoded(image.convert(mode))


@pytest.mark.parametrize("mode", ["RGBA", "LA", "P"])
def test_white_ink_goes_over_dark_grey_and_other_ink_over_white(mode):
    white = read_pixels(drawing("white", mode), SIZE)
    assert not is_blank(white)
    assert white[0, 0, 0] == pytest.approx(64, abs=1)
    assert read_pixels(drawing("silver", mode), SIZE)[0, 0, 0] == 255


def dng(preview=None, orientation=1, **storage):
    """The preview is stored on its side, as the sensor saw it."""
    camera = [(271, "s", 0, "Maker"), (274, "H", 1, orientation), (50706, "B", 4, (1, 4, 0, 0))]
    mosaic = [(33421, "H", 2, (2, 2)), (33422, "B", 4, (0, 1, 1, 2))]
    with tifffile.TiffWriter(file := io.BytesIO()) as writer:
        if preview is not None:
            writer.write(
                preview, photometric="rgb", subfiletype=1, subifds=1, extratags=camera, **storage
            )
        tags = mosaic + camera * (preview is None)
        writer.write(np.zeros((128, 192), np.uint16), photometric="cfa", extratags=tags)
    return file.getvalue()


@pytest.mark.parametrize(
    "storage", [{}, {"compression": "jpeg", "compressionargs": {"level": 95}}], ids=str
)
def test_a_raw_file_is_captioned_from_its_upright_preview(library, storage):
    data = dng(np.rot90(RGB), 6, **storage)
    assert read_thumbnail(data, 200).size == COLOUR.size
    assert distance(data, RGB) < 3
    assert PREVIEW_WARNING in library.caption(data).warnings


def test_a_raw_file_with_no_preview_says_so():
    with pytest.raises(ImageError, match="no preview"):
        read_pixels(dng(), SIZE)


@pytest.mark.parametrize(
    "whole",
    [
        tiff(deep(RGB), planar=True, compression="lzw", tile=(32, 32)),
        imagecodecs.jpegxl_encode(RGB, effort=1, usecontainer=True),
        dng(RGB, compression="jpeg"),
    ],
    ids=["tiff", "jxl", "dng"],
)
@settings(max_examples=60)
@given(st.data())
def test_a_damaged_file_gives_pixels_or_an_image_error(whole, data):
    damaged = bytearray(whole[: data.draw(st.just(len(whole)) | st.integers(16, len(whole)))])
    for place, value in data.draw(st.lists(st.tuples(st.integers(0, 400), st.integers(0, 255)))):
        damaged[place % len(damaged)] = value
    try:
        assert read_pixels(damaged, SIZE, Limits(max_pixels=10**6)).shape == (48, 48, 3)
    except ImageError as error:
        assert "\n" not in str(error)
