"""One budget bounds the memory of all decoding, and small photos pass large ones."""

import re
import struct
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from types import SimpleNamespace

import pytest
import tifffile
from PIL import Image

from gatecap import Limits
from gatecap.bundle.manifest import Preprocessing
from gatecap.errors import ImageTooLargeError
from gatecap.images import read_pixels
from gatecap.images.budget import Budget
from gatecap.runtime.counter import SharedCounter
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
            wait_until(lambda: budget.turn.locked(), "the first to wait")
            pool.submit(decode, 200)  # which would fit, but would put the first off for ever
            assert not leave.wait(0.1) and not order
            pool.submit(decode, 100)
            wait_until(lambda: order, "the small one")
        wait_until(lambda: len(order) == 2, "the first")
        assert order == [100, 700]
        leave.set()
    assert order == [100, 700, 200]


@pytest.mark.parametrize(
    ("held", "need", "waits"),
    [
        ([700], 100, False),
        ([700], 101, True),
        ([700, 1], 100, True),
        ([100] * 4, 400, False),
        ([100] * 4, 401, True),
        ([100] * 7, 100, False),
        ([100] * 8, 1, True),
    ],
)
def test_an_image_waits_for_the_memory_that_any_process_has(held, need, waits, monkeypatch):
    budgets, small, large, waited = (Budget(), Budget()), [0, 0], [0, 0], threading.Event()
    for process, budget in enumerate(budgets):
        budget.small, budget.large = SharedCounter(small, process), SharedCounter(large, process)
    monkeypatch.setattr("gatecap.images.budget.time", SimpleNamespace(sleep=lambda _: waited.set()))

    def decode():
        with budgets[0].hold(need, LIMITS):
            return need

    with ThreadPoolExecutor(1) as thread, ExitStack() as others:
        for amount in held:
            others.enter_context(budgets[1].hold(amount, LIMITS))
        decoding = thread.submit(decode)
        wait_until(lambda: decoding.done() or waited.is_set(), "the image")
        assert decoding.done() != waits
    assert (decoding.result(), small, large) == (need, [0, 0], [0, 0])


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
