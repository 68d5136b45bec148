"""`gatecap caption FOLDER` with the default model, and with --baseline that of another checkout.

Run it on an idle machine: `make bench`. The commands take turns. A rate leaves out what the command
takes for a single photo, so that a short run stands for a long one.
"""

import argparse
import os
import shutil
import tomllib
from collections import defaultdict
from itertools import cycle
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np
from folder_job import GATECAP, Cost, measure
from PIL import Image
from skimage import data

CHECKOUT = Path(__file__).resolve().parents[1]
SAMPLES = ("astronaut.png", "chelsea.png", "coffee.png", "motorcycle_left.png", "rocket.jpg")
SMALL, LARGE = (640, 480), (4000, 3000)


def save_photos(folder: Path, size: tuple[int, int], count: int) -> list[Path]:
    """With grain, so that a large photo is as slow to decode as a camera's."""
    folder.mkdir()
    paths = [folder / f"{index:04}.jpg" for index in range(count)]
    for path, name in zip(paths, SAMPLES, strict=False):
        sample = Image.open(Path(data.__file__).with_name(name)).convert("RGB").resize(size)
        grain = np.random.default_rng(0).integers(-6, 7, (*size[::-1], 1), np.int16)
        pixels = (np.asarray(sample) + grain).clip(0, 255).astype(np.uint8)
        Image.fromarray(pixels).save(path, quality=90)
    for path, original in zip(paths[len(SAMPLES) :], cycle(paths[: len(SAMPLES)])):
        # Bytes after the picture's end make it another photo to a job.
        path.write_bytes(original.read_bytes() + path.name.encode())
    return paths


def environment_for(checkout: Path, scratch: Path) -> dict[str, str]:
    """One in which the installed `gatecap` command runs this checkout's code and subcommands."""
    project = tomllib.loads((checkout / "pyproject.toml").read_text())["project"]
    target = project["entry-points"]["gatecap.commands"]["caption"]
    (metadata := scratch / "gatecap-0.dist-info").mkdir(parents=True)
    (metadata / "METADATA").write_text("Name: gatecap\nVersion: 0\n")
    (metadata / "entry_points.txt").write_text(f"[gatecap.commands]\ncaption = {target}\n")
    folders = [scratch, *(checkout.resolve() / x for x in ("core", "clients", "protos"))]
    return os.environ | {"PYTHONPATH": os.pathsep.join(map(str, folders))}


def caption(photos: list[Path], environment: dict[str, str]) -> Cost:
    folder = photos[0].parent
    (output := folder.with_name("output")).mkdir()
    command: list[str | Path] = [GATECAP, "caption", folder, "--output", output / "captions.jsonl"]
    cost = measure(command, f"{len(photos):,} done, 0 skipped, 0 failed", environment)
    shutil.rmtree(output)
    return cost


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--baseline", type=Path, help="a checkout to compare with")
    parser.add_argument("--photos", type=int, default=100, help="in each folder")
    parser.add_argument("--rounds", type=int, default=5)
    given = parser.parse_args()
    with TemporaryDirectory() as name:
        scratch = Path(name)
        ours = environment_for(CHECKOUT, scratch / "ours")
        one = save_photos(scratch / "one", SMALL, 1)
        small = save_photos(scratch / "small", SMALL, given.photos)
        rows = {
            "640×480 JPEGs": (small, ours),
            "12-megapixel JPEGs": (save_photos(scratch / "large", LARGE, given.photos), ours),
        }
        if given.baseline:
            rows["640×480, the baseline"] = small, environment_for(given.baseline, scratch / "old")
        for _, environment in rows.values():
            caption(one, environment)  # prepares the encoder
        firsts, wholes = defaultdict(list), defaultdict(list)
        for _ in range(given.rounds):
            for row, (photos, environment) in rows.items():
                firsts[row].append(caption(one, environment))
                wholes[row].append(caption(photos, environment))

    print(
        "| `gatecap caption FOLDER` | Photos a second | The first row is | CPU ms a photo "
        "| The first row is | One photo | Its CPU time | Peak memory |"
    )
    print("|---|" + "---:|" * 7)
    first = {row: Cost(*np.median(costs, axis=0)) for row, costs in firsts.items()}
    each = {row: (np.array(wholes[row]) - first[row]) / (given.photos - 1) for row in rows}
    for row in rows:
        cost = Cost(*np.median(each[row], axis=0))
        ratio = Cost(*np.median(each[row] / each[next(iter(rows))], axis=0))
        print(
            f"| {row} | {1 / cost.seconds:.1f} | {ratio.seconds:.2f}× "
            f"| {1000 * cost.cpu_seconds:.0f} | {ratio.cpu_seconds:.2f}× "
            f"| {first[row].seconds:.1f} s | {first[row].cpu_seconds:.1f} s "
            f"| {median(whole.megabytes for whole in wholes[row]):.0f} MB |"
        )


if __name__ == "__main__":
    main()
