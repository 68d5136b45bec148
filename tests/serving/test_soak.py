"""Mixed requests through a real Triton. GATECAP_SOAK_REQUESTS=2000 runs it in full."""

import os
import random
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np
import psutil
import pytest

from gatecap import ImageError, Options
from gatecap.errors import ImageTooLargeError
from gatecap_client import Client, UnavailableError
from support.gateway import assert_same, large_photo, photo, running_gateway, wait_until
from support.triton import triton_processes

REQUESTS = int(os.environ.get("GATECAP_SOAK_REQUESTS", 300))
MIB = 2**20
MAX_BYTES = 32 * MIB
KINDS = {"good": 57, "bad": 15, "large": 2, "large and bad": 2, "too large": 4, "abandoned": 20}


class Visitor:
    """Each kind of request, checked against what the library does."""

    def __init__(self, gateway, client, library):
        self.gateway, self.client, self.library = gateway, client, library
        self.large_caption = library.caption(large_photo())
        self.large_junk, self.too_large = bytes(20 * MIB), bytes(40 * MIB)

    def visit(self, number, kind):
        by_grpc, image = random.Random(-number).random() < 0.5, photo(number)
        if kind == "good":
            width = 1 + number % 3
            expected = self.library.caption(image, Options(beam_width=width))
            assert_same(self._caption(by_grpc, image, width), expected)
        elif kind == "large":
            assert_same(self._caption(by_grpc, large_photo()), self.large_caption)
        elif kind == "bad":
            self._expect_refusal(by_grpc, image[: number % 300], ImageError, 400)
        elif kind == "large and bad":
            self._expect_refusal(by_grpc, self.large_junk, ImageError, 400)
        elif kind == "too large":
            self._expect_refusal(by_grpc, self.too_large, ImageTooLargeError, 413)
        else:
            self._abandon(by_grpc, image.ljust(MIB, b"\0"), random.Random(number))

    def _caption(self, by_grpc, image, width=1):
        if by_grpc:
            return self.client.caption(image, Options(beam_width=width))
        return self.gateway.post(image, params={"beam_width": width}).raise_for_status().json()

    def _expect_refusal(self, by_grpc, image, error, status):
        if by_grpc:
            with pytest.raises(error):
                self.client.caption(image)
        else:
            assert self.gateway.post(image).status_code == status

    def _abandon(self, by_grpc, image, chance):
        patience = chance.uniform(0.001, 0.15)
        if by_grpc:
            with Client(self.gateway.grpc, timeout=patience) as hasty, suppress(UnavailableError):
                hasty.caption(image)
        else:
            with self.gateway.begin_post(len(image), image[: chance.choice([MIB // 2, MIB])]):
                time.sleep(patience)


@pytest.mark.usefixtures("triton_installed")
def test_no_wrong_reply_no_crash_and_no_growth(toy_bundle, library):
    with (
        running_gateway(toy_bundle, "--start-triton", "--max-bytes", MAX_BYTES) as gateway,
        Client(gateway.grpc, retries=0) as client,
        ThreadPoolExecutor(16) as threads,
    ):
        triton = triton_processes(gateway.process.pid)
        visitor = Visitor(gateway, client, library)
        kinds = random.Random(0).choices(list(KINDS), list(KINDS.values()), k=REQUESTS)

        def mebibytes():
            groups = ([psutil.Process(gateway.process.pid)], triton)
            return np.array([sum(x.memory_info().rss for x in group) // MIB for group in groups])

        list(threads.map(visitor.visit, range(32), ["good"] * 32))
        before = mebibytes()
        list(threads.map(visitor.visit, range(REQUESTS), kinds))
        gateway.wait_for_queue(0)
        # One large request left behind would be more than this.
        wait_until(lambda: max(mebibytes() - before) < 20, "memory to return to its level", 30)
        print(dict(Counter(kinds)), f"MiB of the gateway and Triton: {before} to {mebibytes()}")

        assert all(x.is_running() for x in triton)
        assert gateway.events("request failed") == gateway.events("not ready") == []
        assert gateway.metric("gatecap_queue_bytes") == 0
