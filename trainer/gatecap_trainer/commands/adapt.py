"""`gatecap adapt`."""

import logging
import shlex
from importlib.metadata import entry_points
from pathlib import Path
from typing import Annotated

import typer

from gatecap.errors import SetupError
from gatecap.files import absolute
from gatecap_trainer.commands import shared_options as shared
from gatecap_trainer.export.folders import check_replaceable
from gatecap_trainer.readers.texts import read_texts

log = logging.getLogger(__name__)
app = typer.Typer(add_completion=False)


@app.command(cls=shared.SeveralTextFiles)
def adapt(
    output: Annotated[Path, typer.Option(help="The bundle to write.")],
    text: Annotated[list[Path] | None, shared.TEXT_FILES] = None,
    names: Annotated[Path | None, typer.Option(help="Your own things, one name a line.")] = None,
    images: Annotated[
        Path | None,
        typer.Option(help="Photos of your field, or a folder of a few for each name."),
    ] = None,
    examples: Annotated[
        Path | None,
        typer.Option(
            help="People's captions of photos in --images: a reviewed output, or a sheet."
        ),
    ] = None,
    file_column: Annotated[
        str | None, typer.Option(metavar="NAME", help="The sheet's column of file names.")
    ] = None,
    text_column: Annotated[
        str | None, typer.Option(metavar="NAME", help="The sheet's column of captions.")
    ] = None,
    model: Annotated[str, typer.Option(help="The bundle to start from.")] = "default",
    column: shared.Column = None,
    encoding: shared.Encoding = None,
    not_objects: shared.NotObjects = None,
    device: shared.Device = "auto",
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace a bundle that is already there.")
    ] = False,
) -> None:
    """Teach the model your sentences, names or captioned photos."""
    if examples and not images:
        raise SetupError("--examples needs --images, the folder of its photos.")
    if (file_column or text_column) and not examples:
        raise SetupError("--file-column and --text-column are for --examples. --text has --column.")
    if not (text or names or images):
        raise SetupError("there is nothing to learn. Pass --text, --names or --examples.")
    check_replaceable(output, overwrite)
    texts, captioned = read_texts(text or (), column, encoding), {}
    if examples and images:
        # Outputs are the clients' to read, and the trainer does not import them.
        read = entry_points(group="gatecap.readers")["examples"].load()
        pairs = read(examples, images, file_column, text_column)
        captioned = {absolute(x).relative_to(absolute(images)).as_posix(): y for x, y in pairs}
    # These take seconds to import, which a misspelt path or --help should not wait for.
    from gatecap_trainer.adapting import bundles, report
    from gatecap_trainer.adapting.base import Base
    from gatecap_trainer.adapting.material import read_material, with_captions
    from gatecap_trainer.loop.distributed import join_processes
    from gatecap_trainer.models.text_encoder import TextEncoder

    base = Base.open(model)
    texts = with_captions(texts, examples, [*captioned.values()]) if examples else texts
    material = read_material(
        base, texts, shared.listed_words(not_objects), names, images, captioned
    )
    log.info("%s", "\n".join(report.describe_material(material, base, output)))
    with join_processes(device) as processes:
        tower = TextEncoder(base.recipe.encoder, processes.device)
        log.info("%s", report.describe_time(material, base, tower, processes.device))
        bundle = bundles.adapt(base, material, output, processes, tower)
    log.info("Wrote %s to %s.", bundle.manifest.model_id, output)
    log.info("Next: gatecap caption PHOTOS --model %s", shlex.quote(str(output)))
