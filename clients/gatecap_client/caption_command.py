"""`gatecap caption`."""

import json
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from gatecap import Captioner, ImageError, Options
from gatecap.encoder_cache import Precision
from gatecap.files import write_text

app = typer.Typer(add_completion=False)


def _photos(paths: list[Path]) -> Iterator[tuple[Path, str]]:
    for path in paths:
        if path.is_dir():
            for found in sorted(path.rglob("*")):
                if found.suffix.lower() in (".jpg", ".jpeg", ".png"):
                    yield found, found.relative_to(path).as_posix()
        else:
            yield path, str(path)


def _coco(record: dict[str, Any]) -> dict[str, Any]:
    stem = Path(record["file_name"]).stem
    number = re.search(r"[0-9]+$", stem)
    image_id = int(number[0]) if number else stem
    return {"image_id": image_id, "caption": record["text"], "file_name": record["file_name"]}


@app.command()
def caption(
    paths: list[Path],
    model: Path | None = None,
    format: Literal["text", "jsonl", "coco"] = "text",
    output: Path | None = None,
    max_words: int | None = None,
    unique: Annotated[bool | None, typer.Option("--unique/--no-unique")] = None,
    beam_width: int | None = None,
    precision: Precision = "auto",
    threads: int = 0,
) -> None:
    """Caption photos and folders."""
    captioner = Captioner.load(model, precision=precision, threads=threads)
    options = Options(max_words=max_words, unique=unique, beam_width=beam_width)
    records = []
    for path, name in _photos(paths):
        try:
            records.append({"file_name": name, **captioner.caption(path, options).to_dict()})
        except ImageError as error:
            records.append({"file_name": name, "error": str(error)})
            print(f"{name}: {error}", file=sys.stderr)
    done = [record for record in records if "error" not in record]
    if format == "coco":
        text = json.dumps([_coco(record) for record in done]) + "\n"
    elif format == "jsonl":
        text = "".join(json.dumps(record) + "\n" for record in records)
    else:
        text = "".join(f"{record['file_name']}\t{record['text']}\n" for record in done)
    if output:
        write_text(output, text)
    else:
        sys.stdout.write(text)
    raise typer.Exit(len(done) < len(records))
