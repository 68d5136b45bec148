"""Score `gatecap adapt` on a sample of a field's text. Other flags, such as --examples, go to it.

python benchmarks/adaptation.py sentences.txt.gz photos references.json
"""

import argparse
import gzip
import random
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory


def gatecap(*arguments: object) -> None:
    subprocess.run([Path(sys.executable).with_name("gatecap"), *map(str, arguments)], check=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("text", type=Path, help="gzipped UTF-8, a sentence a line")
    parser.add_argument("photos", type=Path)
    parser.add_argument("references", type=Path)
    parser.add_argument("--sentences", type=int, default=3000, help="0 takes none")
    parser.add_argument("--keep", type=Path, help="a new folder for the bundle and its captions")
    given, flags = parser.parse_known_args()
    lines = gzip.decompress(given.text.read_bytes()).decode().splitlines()
    lines = random.Random(0).sample(lines, min(given.sentences, len(lines)))

    with TemporaryDirectory() as scratch:
        (folder := given.keep or Path(scratch)).mkdir(exist_ok=True)
        text, bundle, results = (folder / x for x in ("text.txt", "bundle", "results.jsonl"))
        text.write_text("\n".join(lines) + "\n", encoding="utf-8")
        started = time.monotonic()
        gatecap("adapt", *(["--text", text] if lines else []), *flags, "--output", bundle)
        print(f"Adapting took {time.monotonic() - started:.0f} s.")
        gatecap("caption", given.photos, "--model", bundle, "--output", results)
        gatecap("evaluate", results, "--references", given.references, "--metrics", "cider")


if __name__ == "__main__":
    main()
