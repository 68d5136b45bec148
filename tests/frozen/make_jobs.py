"""Made the files in jobs-2/, which stand for the jobs that users stored with commit f841cd1.

They are a record: when a test of them fails, mend the product and leave them as they are. To make
them again, install that commit, and name a new folder:

    python tests/frozen/make_jobs.py FOLDER
"""

import csv
import os
import shutil
import sys
from pathlib import Path

import typer

from gatecap_client import cli
from gatecap_client.outputs.jobs import Job
from gatecap_client.review.captions import Captions

FORMAT_1 = Path(__file__).resolve().with_name("format-1")
PHOTOS = ("bed-cat.png", "bed-cup.png", "cat-dog.png", "cup-dog.png", "dog-bed.png")
JOBS = {
    **{name: ["--output", name] for name in ("out.csv", "out.jsonl", "out.json", "out.html")},
    "photos/metadata.jsonl": ["--format", "metadata"],
    "photos/bed-cat.txt": ["--format", "sidecar"],
    "photos/bed-cat.xmp": ["--format", "xmp"],
}


def caption_all():
    model = ["--model", os.path.relpath(FORMAT_1 / "bundle"), "--precision", "fp32"]
    for flags in JOBS.values():
        command = typer.main.get_command(cli.app)
        assert not command.main(["caption", "photos", *model, *flags], standalone_mode=False)


def edit_the_files():
    """The CSV gains a column, a second row and a row with no name, and loses a row."""
    with Path("out.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = [row | {"donor": f"donor {at}"} for at, row in enumerate(csv.DictReader(file))]
    rows[3]["text"] = "Edited in the file"
    rows += [{"file_name": PHOTOS[0], "text": "A second caption"}, {"donor": "no photo yet"}]
    del rows[2]
    with Path("out.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]), delimiter=";")
        writer.writeheader()
        writer.writerows(rows)
    Path("photos/cup-dog.txt").write_text("Edited in the file\n")
    sidecar = Path("photos/cup-dog.xmp")
    before, tag, after = sidecar.read_text().partition('"x-default">')
    sidecar.write_text(f"{before}{tag}Edited in the file{after[after.index('<') :]}")


def review_on_the_page():
    for output in JOBS:
        with Job.find(Path(output)).open() as job:
            job.take_up_edits()
            captions = Captions(job)
            items = {item["name"]: item for item in captions.page("all", "", None)["items"]}
            accepted, corrected = items[PHOTOS[0]], items[PHOTOS[1]]
            captions.decide(accepted["id"], accepted["text"], accepted["text"])
            captions.decide(corrected["id"], "Corrected by Paweł", corrected["text"])
            job.state.commit()
            job.flush()


if __name__ == "__main__":
    Path(sys.argv[1], "photos").mkdir(parents=True)
    os.chdir(sys.argv[1])
    for name in PHOTOS:
        shutil.copy(FORMAT_1 / "photos" / name, "photos")
    caption_all()
    edit_the_files()
    review_on_the_page()
    caption_all()
