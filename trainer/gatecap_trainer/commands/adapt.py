"""`gatecap adapt`."""

import logging
import shlex
from pathlib import Path
from typing import Annotated

import typer

from gatecap.errors import SetupError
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
        typer.Option(help="Uncaptioned photos of your field, or a folder of a few for each name."),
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
    """Teach the model your sentences or names."""
    if not (text or names or images):
        raise SetupError("there is nothing to learn. Pass --text, --names, or both.")
    check_replaceable(output, overwrite)
    texts = read_texts(text or (), column, encoding)
    # These take seconds to import, which a misspelt path or --help should not wait for.
    from gatecap_trainer.adaptation import adapting, report
    from gatecap_trainer.adaptation.base import Base
    from gatecap_trainer.adaptation.material import read_material
    from gatecap_trainer.loop.distributed import join_world

    base = Base.open(model)
    material = read_material(base, texts, shared.listed_words(not_objects), names, images)
    log.info("%s", "\n".join(report.describe_material(material, base, output)))
    with join_world(device) as world:
        bundle = adapting.adapt(base, material, output, world)
    log.info("Wrote %s to %s.", bundle.manifest.model_id, output)
    log.info("Next: gatecap caption PHOTOS --model %s", shlex.quote(str(output)))
