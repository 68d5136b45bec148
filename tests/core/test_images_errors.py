"""Bad and oversized files get a clear error, never a crash or a hang."""

import os
import struct
import subprocess
import sys
from functools import cache

import numpy as np
import pillow_heif
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from gatecap import Captioner, ImageError, Limits
from gatecap.bundle.manifest import Preprocessing
from gatecap.errors import ImageTooLargeError
from gatecap.images import read_pixels
from support.pictures import encoded, picture

pillow_heif.register_heif_opener()
pytestmark = pytest.mark.filterwarnings(r"ignore:::PIL\..*")

SMALL = Preprocessing(32)
FORMS = {
    "jpeg": ("JPEG", "RGB", {}),
    "progressive": ("JPEG", "CMYK", {"progressive": True}),
    "png": ("PNG", "RGBA", {}),
    "webp": ("WEBP", "RGB", {}),
    "heic": ("HEIF", "RGB", {}),
    "avif": ("AVIF", "RGB", {"speed": 10}),
    "tiff": ("TIFF", "RGB", {}),
    "lzw": ("TIFF", "L", {"compression": "tiff_lzw"}),
    "gif": ("GIF", "P", {}),
    "bmp": ("BMP", "RGB", {}),
    "jp2": ("JPEG2000", "RGB", {}),
}


@cache
def sample(form):
    format, mode, options = FORMS[form]
    return encoded(picture(2).convert(mode), format, **options)


@pytest.fixture(scope="module")
def captioner(toy_bundle):
    return Captioner.load(toy_bundle, precision="fp32", limits=Limits(max_pixels=2_000_000))


@pytest.mark.parametrize("form", FORMS)
@settings(max_examples=40)
@given(st.data())
def test_a_cut_file_is_never_captioned_from_half_a_picture(form, data):
    whole = sample(form)
    try:
        pixels = read_pixels(whole[: data.draw(st.integers(32, len(whole) - 1))], SMALL)
    except ImageError as error:
        assert "cut short" in str(error)
    else:
        assert np.array_equal(pixels, read_pixels(whole, SMALL))


@pytest.mark.parametrize("form", FORMS)
@settings(max_examples=80)
@given(st.data())
def test_a_corrupt_file_gives_a_caption_or_a_clear_error(captioner, form, data):
    damaged = bytearray(sample(form))
    # Most of the structure is near one end or the other.
    places = st.integers(-200, 200) | st.integers(0, len(damaged) - 1)
    for place, value in data.draw(st.lists(st.tuples(places, st.integers(0, 255)), min_size=1)):
        damaged[place] = value
    try:
        assert captioner.caption(bytes(damaged)).model
    except ImageError as error:
        assert str(error).startswith(("the file is not", "the image")) or " data is " in str(error)
        assert "\n" not in str(error)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "the file is empty"),
        (b"\n<!DOCTYPE html><html>404</html>", "not an image .* a web page"),
        (b"version https://git-lfs.github.com/spec/v1", "not an image .* Git LFS"),
        (b"\0\0\0\x18ftypmp42\0\0\0\0", "not an image .* a video"),
        (b"a.jpg".ljust(257, b"\0") + b"ustar", "an archive, which must be unpacked"),
        (b"%!PS-Adobe-3.0 EPSF-3.0", "not an image in JPEG, PNG"),
        (b"MMORPG screenshots, by date", "not an image"),
        (b"BMW parked on a quiet street", "not an image"),
        (encoded(picture(), "JPEG")[:900], "the JPEG data is cut short"),
    ],
    ids=range(9),
)
def test_an_error_names_the_file_and_the_cause(tmp_path, content, cause):
    (tmp_path / "a.jpg").write_bytes(content)
    with pytest.raises(ImageError, match=rf"a\.jpg: .*{cause}"):
        read_pixels(tmp_path / "a.jpg", SMALL)


def test_without_pillow_heif_only_heic_fails(monkeypatch):
    heic, jpeg = sample("heic"), sample("jpeg")
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    with pytest.raises(ImageError, match="HEIC needs pillow_heif, which is not installed"):
        read_pixels(heic, SMALL)
    assert read_pixels(jpeg, SMALL).shape == (32, 32, 3)


def test_paths_that_are_not_files(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "link").symlink_to("nowhere")
    causes = {"": "a folder", "pipe": "a pipe", "link": "broken link", "x": "no such file"}
    for name, cause in (causes | {"a\0": "null", "n" * 300: "too long"}).items():
        with pytest.raises(ImageError, match=cause):
            read_pixels(tmp_path / name, SMALL)


def test_too_many_bytes_are_refused_unread(tmp_path):
    with (tmp_path / "a.jpg").open("wb") as sparse:
        sparse.truncate(2**30)
    with pytest.raises(ImageTooLargeError, match=r"limit of 67,108,864.*--max-bytes"):
        read_pixels(tmp_path / "a.jpg", SMALL)
    with pytest.raises(ImageTooLargeError, match="--max-bytes"):
        read_pixels(sample("png"), SMALL, Limits(max_bytes=len(sample("png")) - 1))


@pytest.mark.parametrize("form", FORMS)
def test_the_pixel_limit_holds_for_every_format(form):
    read_pixels(sample(form), SMALL, Limits(max_pixels=96 * 64))
    with pytest.raises(ImageTooLargeError, match=r"96 by 64 .* limit of 6,143 .*--max-pixels"):
        read_pixels(sample(form), SMALL, Limits(max_pixels=96 * 64 - 1))


def test_a_header_alone_is_enough_to_refuse():
    header = sample("jpeg").replace(struct.pack(">HH", 64, 96), struct.pack(">HH", 60_000, 60_000))
    with pytest.raises(ImageTooLargeError, match=r"60,000 by 60,000 .* 256,000,000"):
        read_pixels(header[:700], SMALL)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.filterwarnings("error::PIL.Image.DecompressionBombWarning")
def test_pillows_own_limit_neither_applies_nor_changes(form, monkeypatch):
    data = sample(form)
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 1000)
    read_pixels(data, SMALL)
    assert Image.MAX_IMAGE_PIXELS == 1000


def test_a_jpeg_with_endless_scans_is_refused():
    body = sample("progressive")[:-2]
    with pytest.raises(ImageError, match="scans"):
        read_pixels(body + body[body.rindex(b"\xff\xda") :] * 600 + b"\xff\xd9", SMALL)


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak from /proc")
def test_a_200_megapixel_jpeg_needs_little_memory(tmp_path, toy_bundle):
    image = Image.new("RGB", (16_320, 12_240))
    image.paste("orange", (0, 0, 8000, 6000))
    image.save(tmp_path / "huge.jpg", quality=30)
    del image
    script = (
        "import sys, gatecap\n"
        "model = gatecap.Captioner.load(sys.argv[1], precision='fp32')\n"
        "assert model.caption(sys.argv[2]).words\n"
        "status = open('/proc/self/status').read()\n"
        "print(status.split('VmHWM:')[1].split()[0])"
    )
    command = [sys.executable, "-W", "error", "-c", script, toy_bundle, tmp_path / "huge.jpg"]
    # Decoding it whole would take 800 MB.
    assert int(subprocess.check_output(command)) < 600_000
