"""Latency and throughput of the gateway, embedded and through Triton, beside the library.

Each client sends its next photo as soon as it has a reply. The clients run on the same machine as
the gateway, so their cost is counted against it.
"""

import argparse
import asyncio
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.resources import files
from io import BytesIO
from itertools import cycle, islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from gatecap import Captioner, GatecapError, SetupError
from gatecap_client import AsyncClient

SAMPLES = ("astronaut.png", "chelsea.png", "coffee.png", "motorcycle_left.png", "rocket.jpg")
CLIENTS = (1, 8, 64)
MODES = {"embedded": (), "Triton": ("--start-triton",)}


class Gateway(NamedTuple):
    grpc: str
    http: str
    pid: int


def sample_photos() -> list[bytes]:
    """scikit-image's samples, as JPEG files."""
    photos = []
    for name in SAMPLES:
        with (files("skimage.data") / name).open("rb") as source, BytesIO() as file:
            Image.open(source).convert("RGB").save(file, "JPEG", quality=90)
            photos.append(file.getvalue())
    return photos


def library_rate(captioner: Captioner, photos: list[bytes], count: int) -> float:
    began = time.perf_counter()
    captioner.caption_many(islice(cycle(photos), count))
    return count / (time.perf_counter() - began)


@contextmanager
def gateway(model: Path | None, flags: tuple[str, ...]) -> Iterator[Gateway]:
    command = [str(Path(sys.executable).with_name("gatecap")), "serve", *flags]
    command += ["--grpc-port=0", "--http-port=0", *([f"--model={model}"] if model else [])]
    with tempfile.NamedTemporaryFile() as log, subprocess.Popen(command, stderr=log) as process:
        try:
            while process.poll() is None:
                time.sleep(0.2)
                for line in Path(log.name).read_text().split("\n")[:-1]:
                    if '"message": "listening"' in line:
                        event = json.loads(line)
                        yield Gateway(event["grpc"], event["http"], process.pid)
                        return
            raise SetupError(f"the gateway did not start:\n{Path(log.name).read_text()}")
        finally:
            process.terminate()


async def load(
    address: str, expected: dict[bytes, str], clients: int, count: int
) -> tuple[list[float], float]:
    """Each request's seconds, and captions a second."""
    work = islice(cycle(expected), count)
    seconds: list[float] = []

    async def send_until_done(client: AsyncClient) -> None:
        for photo in work:
            sent = time.perf_counter()
            caption = await client.caption(photo)
            seconds.append(time.perf_counter() - sent)
            if caption.text != expected[photo]:
                raise AssertionError(f"{caption.text!r} is not the library's {expected[photo]!r}")

    async with AsyncClient(address, timeout=600, retries=0) as client:
        await client.caption_many(expected)  # warm up
        began = time.perf_counter()
        await asyncio.gather(*(send_until_done(client) for _ in range(clients)))
        return seconds, count / (time.perf_counter() - began)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", type=Path, help="a bundle (default: the default model)")
    parser.add_argument("--requests", type=int, default=128, help="for each row (default: 128)")
    parser.add_argument("--no-triton", action="store_true", help="time the embedded gateway only")
    arguments = parser.parse_args()

    photos, captioner = sample_photos(), Captioner.load(arguments.model)
    expected = {photo: captioner.caption(photo).text for photo in photos}
    print(f"{captioner.model} on {os.cpu_count()} cores, over gRPC\n")
    print("| Path | Clients | Requests | Median ms | p99 ms | Captions/s | Library's | Share |")
    print("|---|--:|--:|--:|--:|--:|--:|--:|", flush=True)
    for mode, flags in MODES.items():
        if flags and arguments.no_triton:
            continue
        with gateway(arguments.model, flags) as running:
            # The library is timed before and after each row, in case the machine's speed drifts.
            before = library_rate(captioner, photos, 32)
            for clients in CLIENTS:
                count = max(arguments.requests, 2 * clients)
                seconds, rate = asyncio.run(load(running.grpc, expected, clients, count))
                after = library_rate(captioner, photos, 32)
                library, before = (before + after) / 2, after
                median, p99 = np.percentile(seconds, [50, 99]) * 1000
                print(
                    f"| {mode} | {clients} | {count} | {median:.0f} | {p99:.0f} | {rate:.1f} "
                    f"| {library:.1f} | {rate / library:.0%} |",
                    flush=True,
                )


if __name__ == "__main__":
    try:
        main()
    except GatecapError as error:
        sys.exit(f"gatecap: {error}")
