"""`gatecap train`."""

import logging
import os
import shlex
from pathlib import Path
from typing import Annotated

import typer

from gatecap_trainer.commands import shared_options as shared
from gatecap_trainer.recipes.loading import load_recipe
from gatecap_trainer.runs.folder import check_usable

log = logging.getLogger(__name__)
app = typer.Typer(add_completion=False)


@app.command(cls=shared.SeveralTextFiles)
def train(
    recipe_name: shared.RecipeName,
    text: shared.TextFiles,
    output: Annotated[Path, typer.Option(help="The run's folder. Training resumes from it.")],
    column: shared.Column = None,
    encoding: shared.Encoding = None,
    images: shared.Images = None,
    labels: shared.Labels = None,
    not_objects: shared.NotObjects = None,
    val_images: shared.ValImages = None,
    val_captions: shared.ValCaptions = None,
    changes: shared.Changes = None,
    device: shared.Device = "auto",
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Report, and stop.")] = False,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Start the run afresh.")] = False,
) -> None:
    """Train a model on unpaired text."""
    if os.environ.get("RANK", "0") != "0":
        logging.getLogger("gatecap_trainer").setLevel(logging.ERROR)
    recipe = load_recipe(recipe_name, changes or ())
    check_usable(output, overwrite)
    # These take seconds to import, which a misspelt recipe or --help should not wait for.
    from gatecap_trainer import training
    from gatecap_trainer.loop.distributed import join_processes
    from gatecap_trainer.runs.inputs import Inputs

    with join_processes(device) as processes:
        removed = shared.listed_words(not_objects)
        inputs = Inputs(text, column, images, labels, val_images, val_captions, encoding, removed)
        job = training.prepare_job(recipe, inputs, output, processes)
        if processes.leads:
            log.info("%s", training.describe_job(job))
        if dry_run:
            training.list_dropped(job, dry_run=True)
        else:
            training.train(job, overwrite=overwrite)
            log.info("Next: gatecap export %s --output BUNDLE", shlex.quote(str(output)))
