"""`gatecap export`. Completing a bundle that already exists needs no torch."""

import logging
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Literal

import typer

from gatecap.bundle.folder import MANIFEST, Bundle
from gatecap.bundle.triton_configs import write_configs
from gatecap.encoder.cache import Precision
from gatecap.errors import SetupError
from gatecap.files import atomic_folder
from gatecap.repository import write_repository
from gatecap_trainer.export.folders import check_replaceable, copy_slim

log = logging.getLogger(__name__)
app = typer.Typer(add_completion=False)


@app.command()
def export(
    run: Annotated[str, typer.Argument(help='A run, a bundle, or "default".')],
    output: Annotated[Path, typer.Option(help="The folder to write.")],
    slim: Annotated[
        bool,
        typer.Option(
            "--slim", help="Leave out the Triton configs, and SigLIP's weights until first use."
        ),
    ] = False,
    target: Annotated[
        Literal["cpu", "gpu"], typer.Option(help="Where Triton will run the graphs.")
    ] = "cpu",
    tensorrt: Annotated[
        bool, typer.Option("--tensorrt", help="On a GPU, run the encoder with TensorRT.")
    ] = False,
    precision: Annotated[
        Precision,
        typer.Option(help="auto is int8 for a CPU and FP16 for a GPU, where they agree with fp32."),
    ] = "auto",
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace a bundle that is already there.")
    ] = False,
) -> None:
    """Write a bundle, which is also a Triton model repository."""
    if tensorrt and target != "gpu":
        raise SetupError("--tensorrt is for --target gpu")
    if slim and target == "gpu":
        raise SetupError("--slim does not go with --target gpu: it leaves out what Triton needs")
    check_replaceable(output, overwrite)
    try:
        with TemporaryDirectory() as scratch, atomic_folder(output) as draft:
            bundle = _source(run, Path(scratch))
            if slim:
                copy_slim(bundle, draft)
            elif target == "gpu":
                _write_for_gpu(bundle, draft, precision, tensorrt)
            else:
                write_repository(bundle, draft, precision)
    except OSError as error:
        raise SetupError(f"cannot write {output}: {error}.") from error
    log.info("Wrote %s to %s.", bundle.manifest.model_id, output)


def _source(name: str, scratch: Path) -> Bundle:
    path = Path(name)
    if (path / MANIFEST).is_file() or (name == "default" and not path.is_dir()):
        return Bundle.open(path if path.is_dir() else None)
    from gatecap_trainer.runs.folder import Run

    run = Run.open(path)
    from gatecap_trainer.export.bundles import export_run

    return export_run(run, scratch)


def _write_for_gpu(bundle: Bundle, folder: Path, precision: Precision, tensorrt: bool) -> None:
    """The fp32 graphs stay, so the folder is still a bundle that any machine can load."""
    from gatecap_trainer.export.half import add_half_graphs, add_rewritten_graphs

    written = write_repository(bundle, folder, "fp32")
    files = add_half_graphs(written) if precision == "auto" else {}
    files |= add_rewritten_graphs(written, files)
    write_configs(Bundle.seal(folder, written.manifest), files, "tensorrt" if tensorrt else "gpu")
