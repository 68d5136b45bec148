"""The library's captions a second, beside what they are measured against, all in one run.

Run it on an idle machine: `make bench`. The rivals take turns, and each gives its median round,
which leaves out the warm-up.
"""

import argparse
import copy
import time
import timeit
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from folder_command import SMALL, save_photos
from smolvlm import PROMPTS, Peer
from transformers import BlipConfig, BlipForConditionalGeneration

from gatecap import Captioner
from gatecap.bundle.folder import Bundle
from gatecap.encoder.cache import prepare_encoder
from gatecap.images import read_pixels
from gatecap.runtime.cores import core_count
from gatecap.runtime.cpu_pool import SharedCores, photos_at_once
from gatecap.runtime.parallel import in_order
from gatecap_trainer.models.image_encoder import load_image_encoder
from gatecap_trainer.recipes.schema import Pretrained

OURS = "gatecap, `caption_many`"
FEW = 4  # photos a round, for the slower rivals

Round = Callable[[], int]  # does some work, and says on how many photos


def own_rivals(bundle: Bundle, photos: list[Path]) -> dict[str, Round]:
    captioner = Captioner.load(bundle.folder)
    full_precision = Captioner.load(bundle.folder, precision="fp32")
    feeds = [{"pixels": read_pixels(x, bundle.manifest.preprocessing)[None]} for x in photos]
    prepared, few = prepare_encoder(bundle), photos[:FEW]
    encoder = SharedCores(prepared.path)
    return {
        OURS: lambda: len(captioner.caption_many(photos)),
        # One photo to a core, as `caption_many` does it.
        f"Its own {prepared.precision} encoder alone": lambda: len(
            list(in_order(encoder.run, feeds, photos_at_once()))
        ),
        "gatecap, one call a photo": lambda: len([captioner.caption(path) for path in few]),
        'gatecap, `precision="fp32"`': lambda: len(full_precision.caption_many(few)),
    }


def torch_rivals(bundle: Bundle, photos: list[Path], words: int = 10) -> dict[str, Round]:
    pixels = np.stack([read_pixels(x, bundle.manifest.preprocessing) for x in photos[:FEW]])
    eager = load_image_encoder(Pretrained(**bundle.manifest.provenance["recipe"]["encoder"]))
    images = (torch.from_numpy(pixels).permute(0, 3, 1, 2) - eager.mean) / eager.deviation
    towers = {torch.float32: eager.tower, torch.bfloat16: copy.deepcopy(eager.tower).bfloat16()}

    def encode(dtype: torch.dtype, count: int) -> int:
        return len(towers[dtype](images[:count].to(dtype)))

    # On a CPU without bf16 instructions, fp32 is the faster, and so the fair one for a peer.
    best = min(towers, key=lambda x: min(timeit.repeat(partial(encode, x, 1), number=1, repeat=2)))
    short = {torch.float32: "fp32", torch.bfloat16: "bf16"}
    smolvlm = Peer(best)
    blip: torch.nn.Module = BlipForConditionalGeneration(BlipConfig())
    blip.eval().to(best)

    def blip_caption() -> int:
        image = torch.zeros(1, 3, 384, 384, dtype=best)
        options = {"min_new_tokens": words, "max_new_tokens": words}
        return len(blip.generate(image, **options))  # type: ignore[operator]

    return {
        **{f"PyTorch, the encoder alone, {short[x]}": partial(encode, x, 1) for x in towers},
        f"The same, {short[best]}, in batches of {len(images)}": partial(encode, best, FEW),
        f"SmolVLM-256M, {short[best]}": lambda: len([smolvlm.caption(photos[0], PROMPTS[0])]),
        f"BLIP-base, {short[best]}, random weights, {words} words": blip_caption,
    }


def seconds_a_photo(work: Round) -> tuple[float, float]:
    """By the clock, and of CPU time."""
    time.sleep(0.2)  # lets the last one's threads stop spinning
    started, cpu_started = time.perf_counter(), time.process_time()
    count = work()
    return (time.perf_counter() - started) / count, (time.process_time() - cpu_started) / count


@torch.inference_mode()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", help="a bundle; the default model if left out")
    parser.add_argument("--photos", type=int, default=40, help="a round, for the first two rows")
    parser.add_argument("--rounds", type=int, default=5)
    given = parser.parse_args()
    torch.set_num_threads(core_count())  # whatever OMP_NUM_THREADS says
    bundle, costs = Bundle.open(given.model), defaultdict(list)
    with TemporaryDirectory() as scratch:
        photos = save_photos(Path(scratch, "photos"), SMALL, given.photos)
        rivals = own_rivals(bundle, photos) | torch_rivals(bundle, photos)
        for _ in range(given.rounds):
            for name, work in rivals.items():
                costs[name].append(seconds_a_photo(work))
    print(
        f"| Cores: {core_count()} | Photos a second | gatecap is | CPU ms a photo | gatecap is |\n"
        "|---|---:|---:|---:|---:|"
    )
    for name, rounds in costs.items():
        seconds, cpu_seconds = np.median(rounds, axis=0)
        ratio, cpu_ratio = np.median(np.divide(rounds, costs[OURS]), axis=0)
        print(
            f"| {name} | {1 / seconds:.2f} | {ratio:.2f}× "
            f"| {1000 * cpu_seconds:,.0f} | {cpu_ratio:.2f}× |"
        )


if __name__ == "__main__":
    main()
