"""`gatecap explain`."""

import logging
from pathlib import Path
from typing import Annotated

import typer

from gatecap import ImageError, Options, SetupError
from gatecap.arrays import Pixels
from gatecap.bundle.folder import Bundle
from gatecap.files import write_text
from gatecap.images import LOCAL_LIMITS, encode_thumbnail, read_pixels
from gatecap.onnx_backend import OnnxBackend
from gatecap.options import Detail
from gatecap.pipeline import Pipeline
from gatecap_trainer.explanation.page import render
from gatecap_trainer.explanation.words import explain_words
from gatecap_trainer.older.recipes import RETIRED_METHODS
from gatecap_trainer.runs.folder import Run

log = logging.getLogger(__name__)
app = typer.Typer(add_completion=False)

_THUMBNAIL_SIDE = 768
_IMAGE_FAILED = 1


@app.command()
def explain(
    path: Annotated[Path, typer.Argument(help="A photo.")],
    model: Annotated[Path | None, typer.Option(help="A bundle.", show_default="default")] = None,
    detail: Annotated[
        Detail | None, typer.Option(help="How much to say.", show_default="normal")
    ] = None,
    ban: Annotated[
        list[str] | None, typer.Option(metavar="WORDS", help="Never write these. Commas part them.")
    ] = None,
    prefix: Annotated[str, typer.Option(help="Words that start the caption.")] = "",
    run: Annotated[
        Path | None, typer.Option(help="A run of gatecap 0.1, to show its nearest sentences.")
    ] = None,
    output: Annotated[
        Path | None, typer.Option(help="The page to write.", show_default="STEM.explain.html")
    ] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace that page.")] = False,
) -> None:
    """Write a page that shows why a photo got its caption."""
    output = output or Path(f"{path.stem}.explain.html")
    if output.suffix.lower() not in (".html", ".htm"):
        raise SetupError(f"explain writes a web page, so name it {output.stem}.html, not {output}.")
    if output.exists() and not overwrite:
        raise SetupError(f"{output} already exists. Pass --overwrite to replace it.")
    options = Options(detail=detail, banned=ban or (), prefix=prefix)
    bundle, source = Bundle.open(model), Run.open(run) if run else None
    try:
        pixels = read_pixels(path, bundle.manifest.preprocessing, LOCAL_LIMITS)
        jpeg = encode_thumbnail(path, _THUMBNAIL_SIDE, LOCAL_LIMITS, "JPEG", quality=85)
    except ImageError as error:
        log.error("gatecap: %s", error)
        raise typer.Exit(_IMAGE_FAILED) from error

    nearest = _nearest(pixels, bundle, source) if source else None
    explained = explain_words(pixels, Pipeline(bundle.manifest), OnnxBackend(bundle), options)
    name = path.name.encode(errors="replace").decode()  # a file's name need not be UTF-8
    try:
        write_text(output, render(name, jpeg, explained, nearest))
    except OSError as error:
        raise SetupError(f"cannot write {output}: {error.strerror}.") from error
    print(explained.caption.text)
    log.info("Wrote %s.", output)


def _nearest(pixels: Pixels, bundle: Bundle, run: Run) -> list[tuple[str, float]] | None:
    if run.manifest.provenance != bundle.manifest.provenance:
        raise SetupError(
            f"the model {bundle.manifest.model_id} was not exported from {run.folder}. "
            "Pass that run's bundle as --model."
        )
    if run.recipe.method not in RETIRED_METHODS:
        log.warning("Warning: %s keeps no sentences, so --run adds nothing.", run.folder)
        return None
    from gatecap_trainer.older.runs import nearest_sentences  # imports torch

    return nearest_sentences(pixels, bundle, run)
