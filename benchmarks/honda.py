"""The rows of docs/papers/honda.md that change one thing about `honda-web`.

python benchmarks/honda.py DATA OUTPUT [ROW ...]

DATA has text/ and coco/, with the files that the page names. Run it again to resume.
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

from gatecap.files import write_text

CONCEPTUAL = ("conceptual_captions", "conceptual_captions_more")
WEB = (*CONCEPTUAL, "nocaps", "docci")


class Row(NamedTuple):
    settings: tuple[str, ...] = ()
    only: str = "full,no-image"
    text: tuple[str, ...] = WEB
    tags: str = ""  # "true", or the "tagger"'s; a head on the encoder's features then learns them
    metrics: str = "cider"


ROWS = {
    "conceptual": Row(only="full", text=CONCEPTUAL, metrics="bleu,meteor,rouge"),
    "more-steps": Row(("fitting.epochs=16",)),
    "fewer-photos": Row(("photos.most=1250",)),
    "true-tags": Row(("detector.kind=head",), tags="true"),
    "head": Row(("detector.kind=head",), only="no-image", tags="tagger"),
    "longer-feng": Row(("adversarial.steps=1000",), only="full,with-feng"),
}


def write_taggers_tags(text: list[Path], images: Path, path: Path) -> None:
    """The labels that `honda-web` gives its training photos."""
    import torch

    from gatecap_trainer.loop.distributed import Processes
    from gatecap_trainer.papers.honda.detection import Detection
    from gatecap_trainer.papers.honda.settings import HondaRecipe
    from gatecap_trainer.recipes.loading import load_recipe
    from gatecap_trainer.runs.inputs import Inputs
    from gatecap_trainer.training import prepare_job

    recipe = load_recipe("honda-web")
    assert isinstance(recipe, HondaRecipe)
    inputs = Inputs(text, images=images)
    job = prepare_job(recipe, inputs, path.parent, Processes(torch.device("cpu")))
    assert job.photos
    has = Detection.fit(job, job.photos).perceive(job.photos).scores >= recipe.detector.threshold
    tags = {
        name: [job.labels.table.labels[at].name for at in row.nonzero()[:, 0].tolist()]
        for name, row in zip(job.photos.names, has, strict=True)
    }
    write_text(path, json.dumps(tags))


def ablate(row: Row, data: Path, output: Path, seeds: int) -> None:
    text, coco = [data / "text" / f"{name}.txt.gz" for name in row.text], data / "coco"
    command: list[object] = [Path(sys.executable).with_name("gatecap"), "ablate", "honda-web"]
    command += ["--text", *text, "--images", coco / "train", "--output", output]
    command += ["--test-images", coco / "test", "--test-captions", coco / "captions_test.json"]
    command += ["--only", row.only, "--metrics", row.metrics, "--seeds", seeds]
    command += [f"--set={setting}" for setting in row.settings]
    if row.tags == "true":
        command += ["--labels", coco / "object_counts.json"]
    elif row.tags == "tagger":
        output.mkdir(parents=True, exist_ok=True)
        write_taggers_tags(text, coco / "train", output / "tags.json")
        command += ["--labels", output / "tags.json"]
    subprocess.run(list(map(str, command)), check=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("output", type=Path)
    parser.add_argument("rows", nargs="*", help=f"any of {', '.join(ROWS)}; by default all")
    parser.add_argument("--seeds", type=int, default=3)
    given = parser.parse_args()
    if unknown := set(given.rows) - set(ROWS):
        parser.error(f"there is no row {', '.join(unknown)}")
    for name in given.rows or ROWS:
        print(name, flush=True)
        ablate(ROWS[name], given.data, given.output / name, given.seeds)


if __name__ == "__main__":
    main()
