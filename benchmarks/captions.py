"""Whole captions a second, beside what they are measured against, all in one run.

Run it on an idle machine: `make bench`. The rivals take turns, and each gives its median round.
"""

import argparse
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import psutil
import torch
from PIL import Image
from skimage import data
from transformers import BlipConfig, BlipForConditionalGeneration

from gatecap import Captioner
from gatecap.bundle.folder import Bundle
from gatecap.encoder.cache import prepare_encoder
from gatecap.images import read_pixels
from gatecap.runtime.cpu_pool import SharedCores, photos_at_once
from gatecap.runtime.parallel import in_order
from gatecap_trainer.models.image_encoder import load_image_encoder
from gatecap_trainer.recipes.schema import Pretrained

SAMPLES = ("astronaut.png", "chelsea.png", "coffee.png", "motorcycle_left.png", "rocket.jpg")
SMALL, LARGE = (640, 480), (4000, 3000)
OURS = "gatecap, whole captions"

Round = Callable[[], int]  # does some work, and says on how many photos


def save_photos(folder: Path, size: tuple[int, int]) -> list[Path]:
    """With grain, so that a large photo is as slow to decode as a camera's."""
    paths = []
    for name in SAMPLES:
        sample = Image.open(Path(data.__file__).with_name(name)).convert("RGB").resize(size)
        grain = np.random.default_rng(0).integers(-6, 7, (*size[::-1], 1), np.int16)
        paths.append(folder / f"{size[0]}-{Path(name).stem}.jpg")
        pixels = (np.asarray(sample) + grain).clip(0, 255).astype(np.uint8)
        Image.fromarray(pixels).save(paths[-1], quality=90)
    return paths


def rivals(model: str | None, small: list[Path], large: list[Path]) -> dict[str, Round]:
    bundle, captioner = Bundle.open(model), Captioner.load(model)
    full_precision = Captioner.load(model, precision="fp32")
    pixels = [read_pixels(path, bundle.manifest.preprocessing)[None].copy() for path in small]
    prepared = prepare_encoder(bundle)
    print(f"The encoder runs in {prepared.precision}, on {torch.get_num_threads()} cores.")
    encoder = SharedCores(prepared.path)
    eager = load_image_encoder(Pretrained(**bundle.manifest.provenance["recipe"]["encoder"]))
    words = round(statistics.mean(len(x.words) for x in captioner.caption_many(small)))
    blip: torch.nn.Module = BlipForConditionalGeneration(BlipConfig())
    blip.eval()

    def encode_many() -> int:
        """One photo to a core, as `caption_many` does it."""
        feeds = [{"pixels": x} for x in pixels * 2]
        return len(list(in_order(encoder.run, feeds, photos_at_once())))

    def blip_caption() -> int:
        options = {"min_new_tokens": words, "max_new_tokens": words}
        return len(blip.generate(torch.zeros(1, 3, 384, 384), **options))  # type: ignore[operator]

    return {
        OURS: lambda: len(captioner.caption_many(small * 2)),
        "gatecap, one call a photo": lambda: len([captioner.caption(path) for path in small]),
        "gatecap, 12-megapixel JPEGs": lambda: len(captioner.caption_many(large)),
        "gatecap, --precision fp32": lambda: len(full_precision.caption_many(small)),
        "Our encoder alone": encode_many,
        "Eager PyTorch, encoder alone": lambda: len([eager(torch.from_numpy(x)) for x in pixels]),
        "Eager PyTorch, in a batch of 5": lambda: len(eager(torch.from_numpy(np.vstack(pixels)))),
        f"BLIP-base, random weights, {words} words": blip_caption,
    }


@torch.inference_mode()
def photos_a_second(contenders: dict[str, Round], rounds: int) -> dict[str, float]:
    rates: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(rounds + 1):
        for name, work in contenders.items():
            time.sleep(0.2)  # lets the last one's threads stop spinning
            started = time.perf_counter()
            rates[name].append(work() / (time.perf_counter() - started))
    return {name: statistics.median(found[1:]) for name, found in rates.items()}


def run_command(model: str | None, photos: list[Path]) -> tuple[float, float]:
    """The seconds that `gatecap caption` takes from start to end, and its peak memory in MB."""
    command = [str(Path(sys.executable).with_name("gatecap")), "caption", *map(str, photos)]
    started, peak = time.perf_counter(), 0
    quiet = subprocess.DEVNULL
    with psutil.Popen(
        command + (["--model", model] if model else []), stdout=quiet, stderr=quiet
    ) as process:
        while process.poll() is None:
            peak = max(peak, process.memory_info().rss)
            time.sleep(0.01)
    if process.returncode:
        raise SystemExit(f"gatecap caption exited with {process.returncode}")
    return time.perf_counter() - started, peak / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", help="a bundle; the default model if left out")
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    with TemporaryDirectory() as scratch:
        small, large = (save_photos(Path(scratch), size) for size in (SMALL, LARGE))
        rates = photos_a_second(rivals(arguments.model, small, large), arguments.rounds)
        print(f"{'':38}{'photos/s':>9}{'gatecap is':>12}")
        for name, rate in rates.items():
            print(f"{name:38}{rate:9.2f}{rates[OURS] / rate:11.2f}x")
        first = statistics.median(run_command(arguments.model, small[:1])[0] for _ in range(3))
        print(f"First caption, from starting the command to its end: {first:.2f} s")
        print(
            f"Peak memory, 12-megapixel JPEGs: {run_command(arguments.model, large * 4)[1]:.0f} MB"
        )


if __name__ == "__main__":
    main()
