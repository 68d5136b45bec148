"""Time and peak memory of `gatecap caption` as a folder grows.

    python benchmarks/folder_job.py [--files 1000 10000] [--format jsonl] [--model DIR] [--task new]

The model is the tests' toy unless one is given, so that the figures are the job's own: walking,
decoding, keeping state and writing. All files are in one folder, which is the hardest layout.

The tasks are a new job, adopting a CSV that has every caption, filling a catalogue, and a job that
meets many copies of its photos. Before the second run of the last, their folder is renamed.
"""

import argparse
import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from PIL import Image

GATECAP = Path(sys.executable).parent / "gatecap"
ORIGINALS = 100
# Time for each file may grow by this much, and memory as a whole, before the run counts as failed.
TOLERANCE = 1.5


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    megabytes: float


def make_toy_model(folder: Path) -> Path:
    # In a process of its own: a child's peak memory starts from that of its parent.
    script = "import sys; from support.toy_bundle import *; make_toy_bundle(Path(sys.argv[1]))"
    tests = Path(__file__).parents[1] / "tests"
    subprocess.run([sys.executable, "-c", script, folder], cwd=tests, check=True)
    return folder


def make_photos(folder: Path, count: int) -> None:
    """JPEGs of 320 by 240. Most are hard links, so that a large folder takes little disk."""
    folder.mkdir()
    for index in range(count):
        path = folder / f"IMG_{index:06}.jpg"
        if index < ORIGINALS:
            colours = Image.frombytes("RGB", (8, 6), os.urandom(8 * 6 * 3))
            colours.resize((320, 240)).save(path)
        else:
            path.hardlink_to(folder / f"IMG_{index % ORIGINALS:06}.jpg")


def prepare(
    task: str, command: list[str | Path], folder: Path, count: int
) -> tuple[list[str | Path], str]:
    """The task's command, and what its first run must say."""
    sheet, names = folder.with_suffix(".csv"), sorted(path.name for path in folder.iterdir())
    in_place: list[str | Path] = ["--from", sheet, "--output", sheet]
    if task == "adopt":
        sheet.write_text("file_name,text,donor\n" + "".join(f"{x},Pot {x},Smith\n" for x in names))
        return [*command[:3], *in_place], f"0 done, {count:,} skipped"
    if task == "catalogue":
        sheet.write_text("Object no,donor\n" + "".join(f"{Path(x).stem},Smith\n" for x in names))
        columns = ["--file-column", "Object no", "--text-column", "Alt text"]
        return [*command, *in_place, *columns], f"{count:,} done, 0 skipped"
    if task == "copies":
        (folder / "copies").mkdir()
        for name in names[ORIGINALS:]:
            (folder / name).rename(folder / "copies" / name)
        measure([*command, "--exclude", "copies"], f"{ORIGINALS} done")
        return command, f"0 done, {count:,} skipped"
    return command, f"{count:,} done, 0 skipped, 0 failed"


def measure(command: list[str | Path], expected: str, env: dict[str, str] | None = None) -> Cost:
    started = time.perf_counter()
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=env) as job:
        messages = job.stderr.read() if job.stderr else ""
        _, _, usage = os.wait4(job.pid, 0)
    if expected not in messages:
        sys.exit(f"expected {expected!r}, but the job said:\n{messages}")
    megabytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6
    return Cost(time.perf_counter() - started, usage.ru_utime + usage.ru_stime, megabytes)


def main() -> None:
    parser = argparse.ArgumentParser(description="Time and peak memory of the folder job.")
    parser.add_argument("--files", type=int, nargs="+", default=[1000, 10_000])
    parser.add_argument("--format", default="jsonl")
    parser.add_argument("--task", choices=["new", "adopt", "catalogue", "copies"], default="new")
    parser.add_argument("--model", type=Path)
    arguments = parser.parse_args()

    print("| Files | Time | CPU time | CPU per file | Peak memory | Rerun time | Rerun memory |")
    print("|---:|---:|---:|---:|---:|---:|---:|")
    costs = {}
    with TemporaryDirectory() as scratch:
        model = ["--model", arguments.model or make_toy_model(Path(scratch, "toy"))]
        model += [] if arguments.model else ["--precision", "fp32"]
        for count in sorted(arguments.files):
            folder = Path(scratch, str(count))
            make_photos(folder, count)
            command = [GATECAP, "caption", folder, *model]
            if arguments.task in ("new", "copies"):
                command += ["--format", arguments.format]
                if arguments.format not in ("sidecar", "xmp"):
                    command += ["--output", folder / "captions"]
            command, expected = prepare(arguments.task, command, folder, count)
            first = costs[count] = measure(command, expected)
            if arguments.task == "copies":
                (folder / "copies").rename(folder / "renamed")
            again = measure(command, f"0 done, {count:,} skipped, 0 failed")
            print(
                f"| {count:,} | {first.seconds:.1f} s | {first.cpu_seconds:.1f} s "
                f"| {1000 * first.cpu_seconds / count:.2f} ms | {first.megabytes:.0f} MB "
                f"| {again.seconds:.1f} s | {again.megabytes:.0f} MB |",
                flush=True,
            )

    few, many = min(costs), max(costs)
    if costs[many].cpu_seconds / many > TOLERANCE * costs[few].cpu_seconds / few:
        sys.exit("time grows faster than the number of files")
    # A file that someone else has saved is read whole.
    if arguments.task == "new" and costs[many].megabytes > TOLERANCE * costs[few].megabytes:
        sys.exit("memory grows with the number of files")


if __name__ == "__main__":
    main()
