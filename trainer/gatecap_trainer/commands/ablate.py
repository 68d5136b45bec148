"""`gatecap ablate`."""

import json
import logging
from collections.abc import Iterator
from pathlib import Path
from statistics import mean, stdev
from typing import Annotated

import typer

from gatecap.errors import SetupError
from gatecap_trainer.commands import shared_options as shared
from gatecap_trainer.evaluation.layout import aligned, points
from gatecap_trainer.evaluation.scores import tokenise
from gatecap_trainer.papers.honda.settings import HondaRecipe
from gatecap_trainer.recipes.loading import load_recipe

log = logging.getLogger(__name__)
app = typer.Typer(add_completion=False)

# Each variant's CIDEr in the paper's settings A and B.
_IN_THE_PAPER = {
    "full": ("31.9", "31.8"),
    "no-gate-labels": ("0.9", "29.2"),
    "no-gate": ("17.6", "19.4"),
    "no-unique": ("28.3", "26.9"),
    "no-image": ("25.5", "29.7"),
    "with-feng": ("35.7", ""),
}
_SHOWN = {"Bleu_1": "BLEU-1", "Bleu_4": "BLEU-4", "METEOR": "METEOR", "ROUGE_L": "ROUGE-L"}
_SHOWN |= {"SPICE": "SPICE", "CIDEr": "CIDEr"}

Scores = dict[str, list[dict[str, float]]]  # for each variant, each seed's


@app.command(cls=shared.SeveralTextFiles)
def ablate(
    recipe_name: shared.RecipeName,
    text: shared.TextFiles,
    output: Annotated[Path, typer.Option(help="A folder for the runs and their captions.")],
    test_images: Annotated[Path, typer.Option(help="Photos to score on.")],
    test_captions: Annotated[Path, typer.Option(help="Their reference captions.")],
    column: shared.Column = None,
    encoding: shared.Encoding = None,
    images: shared.Images = None,
    labels: shared.Labels = None,
    val_images: shared.ValImages = None,
    val_captions: shared.ValCaptions = None,
    changes: shared.Changes = None,
    device: shared.Device = "auto",
    seeds: Annotated[int, typer.Option(min=1, help="How many seeds, from 0.")] = 3,
    only: Annotated[str, typer.Option(help="The variants to run.")] = ",".join(_IN_THE_PAPER),
    as_json: Annotated[bool, typer.Option("--json", help="Print each seed's scores.")] = False,
    metrics: shared.Metrics = None,
) -> None:
    """Train and score the ablations of Honda et al. Run it again to resume."""
    recipe, variants = load_recipe(recipe_name, changes or ()), only.replace(",", " ").split()
    if not isinstance(recipe, HondaRecipe):
        raise SetupError(f"the ablations are of the honda recipes, and {recipe_name} is not one.")
    if not variants or set(variants) - set(_IN_THE_PAPER):
        raise SetupError(f'--only is "{only}". Choose from {", ".join(_IN_THE_PAPER)}.')
    chosen = {"cider", *shared.listed_metrics(metrics)}  # the paper's columns are CIDEr
    from gatecap_trainer.loop.distributed import join_processes
    from gatecap_trainer.papers.honda.ablation import run_variant
    from gatecap_trainer.runs.inputs import Inputs, read_referenced
    from gatecap_trainer.training import prepare_job

    with join_processes(device) as processes:
        if processes.count > 1:
            raise SetupError("ablate runs in one process. Give each machine its own --only.")
        inputs = Inputs(text, column, images, labels, val_images, val_captions, encoding)
        job = prepare_job(recipe, inputs, output, processes)
        test = read_referenced(test_images, test_captions, job.encoder.preprocessing)
        scores: Scores = {variant: [] for variant in variants}
        for seed in range(seeds):
            for variant, found in scores.items():
                texts = run_variant(job, recipe_name, changes or (), variant, seed, test)
                found.append(tokenise(texts, test.references).scores(chosen))
                log.info("%s, seed %d: CIDEr %s", variant, seed, points(found[-1]["CIDEr"]))
    print(json.dumps(scores, indent=2) if as_json else aligned(list(_rows(scores))))


def _rows(scores: Scores) -> Iterator[tuple[str, ...]]:
    keys = [key for key in _SHOWN if key in next(iter(scores.values()))[0]]
    yield "", *map(_SHOWN.__getitem__, keys), "Paper A", "Paper B"
    for variant, by_seed in scores.items():
        columns = ([found[key] for found in by_seed] for key in keys)
        cells = (points(mean(x)) + (f" ± {points(stdev(x))}" if x[1:] else "") for x in columns)
        yield variant, *cells, *_IN_THE_PAPER[variant]
