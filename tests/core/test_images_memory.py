"""One budget bounds the memory of all decoding, and small photos pass large ones."""

import re
import struct
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
import tifffile
from PIL import Image

from gatecap import Limits
from gatecap.bundle.manifest import Preprocessing
from gatecap.errors import ImageTooLargeError
from gatecap.images import read_pixels
from gatecap.images.budget import Budget
from support.gateway import wait_until
from support.pictures import encoded, picture

LIMITS = Limits(max_memory=800)  # of which 100 are kept for small images


def test_large_images_take_turns_and_small_ones_pass():
    budget, order, leave = Budget(), [], threading.Event()

    def decode(need):
        with budget.hold(need, LIMITS):
            order.append(need)
            leave.wait(60)

    with ThreadPoolExecutor(4) as pool:
        with budget.hold(400, LIMITS):
            pool.submit(decode, 700)
            wait_until(lambda: len(budget._queue) == 1, "the first to wait")
            pool.submit(decode, 200)  # which would fit, but would put the first off for ever
            wait_until(lambda: len(budget._queue) == 2, "the second to wait")
            pool.submit(decode, 100)
            wait_until(lambda: order, "the small one")
        wait_until(lambda: len(order) == 2, "the first")
        assert order == [100, 700]
        leave.set()
    assert order == [100, 700, 200]


def test_small_images_may_fill_the_budget_but_not_pass_it():
    budget, entered = Budget(), threading.Event()

    def ninth():
        with budget.hold(100, LIMITS):
            entered.set()

    with ThreadPoolExecutor(1) as pool, ExitStack() as held:
        for _ in range(8):
            held.enter_context(budget.hold(100, LIMITS))
        pool.submit(ninth)
        assert not entered.wait(0.1)
    assert entered.is_set()


def test_a_refusal_names_a_limit_that_is_enough():
    data = encoded(picture(), "WEBP")
    with pytest.raises(ImageTooLargeError, match=r"limit of 9,000 bytes.*--max-memory") as refusal:
        read_pixels(data, Preprocessing(32), Limits(max_memory=9000))
    enough = int(re.search(r"Raise it to ([\d,]+)", str(refusal.value))[1].replace(",", ""))
    read_pixels(data, Preprocessing(32), Limits(max_memory=enough))


def test_what_would_need_gigabytes_is_refused_from_its_header(tmp_path):
    side = 15_800
    lossless = struct.pack("<BI", 0x2F, (side - 1) * (1 + 2**14))
    progressive = encoded(picture(), "JPEG", progressive=True, subsampling=0)
    tifffile.imwrite(tmp_path / "a.tif", shape=(side, side, 3), dtype="f4", photometric="rgb")
    for source in (
        b"RIFF\0\0\0\0WEBPVP8L\0\0\0\0" + lossless,
        progressive.replace(struct.pack(">HH", 64, 96), struct.pack(">HH", side, side)),
        tmp_path / "a.tif",
    ):
        with pytest.raises(ImageTooLargeError, match=r"limit of 1,200,000,000 .*--max-memory"):
            read_pixels(source, Preprocessing(224), Limits(max_bytes=2**32))


CAPPED = """
import resource, sys
from concurrent.futures import ThreadPoolExecutor
from gatecap.bundle.manifest import Preprocessing
from gatecap.images import Limits, read_pixels
import imagecodecs, PIL.WebPImagePlugin, tifffile

def status(name):
    return 1024 * int(open("/proc/self/status").read().split(name + ":")[1].split()[0])

limits, before = Limits(max_bytes=2**30, max_memory=200_000_000), status("VmRSS")
resource.setrlimit(resource.RLIMIT_DATA, (status("VmData") + 2 * limits.max_memory, -1))
with ThreadPoolExecutor(6) as pool:
    list(pool.map(lambda path: read_pixels(path, Preprocessing(224), limits), sys.argv[1:]))
print(status("VmHWM") - before)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak from /proc")
def test_many_large_images_at_once_stay_under_a_cap(tmp_path):
    """Each needs about 140 MB."""
    Image.new("RGB", (3000, 3000)).save(tmp_path / "a.webp", lossless=True, method=0, quality=0)
    tifffile.imwrite(tmp_path / "a.tif", shape=(3400, 3400, 3), dtype="f4", photometric="rgb")
    paths = [tmp_path / "a.webp"] * 4 + [tmp_path / "a.tif"] * 2
    assert int(subprocess.check_output([sys.executable, "-c", CAPPED, *paths])) < 250_000_000
