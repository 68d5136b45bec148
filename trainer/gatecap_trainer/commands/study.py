"""`gatecap study`."""

import json
import logging
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated

import typer

from gatecap.errors import SetupError
from gatecap_trainer.commands import shared_options as shared
from gatecap_trainer.evaluation.layout import aligned, points
from gatecap_trainer.papers import study
from gatecap_trainer.papers.honda.settings import HondaRecipe
from gatecap_trainer.papers.study.rows import ROWS, choose_rows
from gatecap_trainer.recipes.loading import load_recipe

log = logging.getLogger(__name__)
app = typer.Typer(add_completion=False, no_args_is_help=True)

_SHOWN = {
    "Bleu_4": "BLEU-4",
    "METEOR": "METEOR",
    "CIDEr": "CIDEr",
    "copied": "Copied %",
    "CIDEr_against_neighbours": "Against neighbours",
    "neighbours_CIDEr": "Neighbours alone",
    "other_CIDEr": "Other domain",
    "other_unknown_words": "Its unknown words %",
}


@app.callback()
def _studies() -> None:
    """Reproduce the experiments of Madhyastha et al. (2018)."""


@app.command()
def representations(
    objects: Annotated[
        Path | None,
        typer.Option(help='JSON Lines of each photo\'s "id", "objects" and "captions".'),
    ] = None,
    images: Annotated[
        Path | None, typer.Option(help="Photos, for the rows that need pixels.")
    ] = None,
    captions: Annotated[Path | None, typer.Option(help="Their captions, to train on.")] = None,
    counts: Annotated[
        Path | None, typer.Option(help="Their true objects, as {photo: {object: count}}.")
    ] = None,
    other_images: Annotated[Path | None, typer.Option(help="Another domain, to score on.")] = None,
    other_captions: Annotated[Path | None, typer.Option(help="Its reference captions.")] = None,
    only: Annotated[
        str | None, typer.Option(metavar="ROW,...", help=f"Any of {', '.join(ROWS)}.")
    ] = None,
    figure: Annotated[
        Path | None, typer.Option(help="Draw t-SNE maps, as PNG, SVG or PDF.")
    ] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace the figure.")] = False,
    changes: shared.Changes = None,
    device: shared.Device = "auto",
    as_json: Annotated[bool, typer.Option("--json", help="Print {row: {metric: value}}.")] = False,
) -> None:
    """Keep one LSTM fixed and change the image's representation. Run it again to resume.

    This trains on photos with their own captions, which nothing else in gatecap does.
    """
    if bool(images) != bool(captions) or bool(other_images) != bool(other_captions):
        raise SetupError("--images goes with --captions, and --other-images with --other-captions.")
    if (counts or other_images) and not images:
        raise SetupError("--counts and --other-images add to the rows of --images. Pass it too.")
    given = {"--objects": objects, "--images": images, "--counts": counts}
    rows = choose_rows(only, {option for option, path in given.items() if path})
    recipe = load_recipe(str(Path(study.__file__).with_name("study.toml")), changes or ())
    if not isinstance(recipe, HondaRecipe):
        raise SetupError("the study has one method. Leave out --set method.")
    if figure:
        shared.check_figure(figure, overwrite)
    from gatecap_trainer.evaluation.figures import save_figure
    from gatecap_trainer.evaluation.scores import choose_metrics
    from gatecap_trainer.loop.distributed import join_processes
    from gatecap_trainer.papers.honda.parser import load_spacy
    from gatecap_trainer.papers.study.experiment import Experiment
    from gatecap_trainer.papers.study.maps import draw_maps
    from gatecap_trainer.papers.study.pairs import read_object_pairs, read_photo_pairs

    log.info("This study trains on pairs: its scores are not those of unpaired learning.")
    if images and not counts and only is None:
        log.info("Leaving out photo-gold-counts, which needs --counts.")
    if "word-vectors" in rows:  # missing, it would stop the study an hour in
        load_spacy(recipe.mining.parser)
    needs, metrics = {ROWS[row].needs for row in rows}, choose_metrics(None)
    with join_processes(device) as processes:
        if processes.count > 1:
            raise SetupError("the study runs in one process. Give each machine its own --only.")
        experiments = {}
        if objects and "--objects" in needs:
            experiments["--objects"] = Experiment(
                read_object_pairs(objects), None, recipe, processes
            )
        if images and captions and needs - {"--objects"}:
            pairs, other = read_photo_pairs(images, captions, counts), None
            if other_images and other_captions:
                other = read_photo_pairs(other_images, other_captions)
            experiments["--images"] = Experiment(pairs, other, recipe, processes)
            experiments["--counts"] = experiments["--images"]
        measures, spaces = {}, {}
        for row in rows:
            measures[row], spaces[row] = experiments[ROWS[row].needs].run(row, metrics)
            log.info("%s: CIDEr %s on the test photos", row, points(measures[row]["CIDEr"]))
    print(json.dumps(measures, indent=2) if as_json else aligned(list(_table(measures))))
    if figure:
        save_figure(draw_maps(spaces), figure)
        log.info("Wrote %s.", figure)


def _table(measures: Mapping[str, Mapping[str, float]]) -> Iterator[list[str]]:
    shown = [key for key in _SHOWN if any(key in own for own in measures.values())]
    yield ["", "Trained on", "Paper's CIDEr", *(_SHOWN[key] for key in shown)]
    for row, own in measures.items():
        paper = str(ROWS[row].in_the_paper or "-")
        yield [row, f"{own['train_photos']:,}", paper, *(points(own.get(key)) for key in shown)]
