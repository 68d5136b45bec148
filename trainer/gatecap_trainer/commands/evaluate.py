"""`gatecap evaluate`."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any

import typer

from gatecap.errors import SetupError
from gatecap_trainer.evaluation.layout import aligned, points
from gatecap_trainer.evaluation.references import read_references
from gatecap_trainer.evaluation.report import compare, measure
from gatecap_trainer.evaluation.results import PhotoTags, read_results
from gatecap_trainer.evaluation.scores import METRICS, choose_metrics

app = typer.Typer(add_completion=False)

_SCORES = {f"Bleu_{n}": f"BLEU-{n}" for n in range(1, 5)}
_SCORES |= {"METEOR": "METEOR", "ROUGE_L": "ROUGE-L", "CIDEr": "CIDEr", "SPICE": "SPICE"}
_SHARES = {
    "invented_objects": "Captions that invent an object",
    "distinct": "Distinct captions",
    "distinct_first_500": "Distinct among the first 500",
    "detector_precision": "Detector precision",
    "detector_recall": "Detector recall",
}


@app.command()
def evaluate(
    results: Annotated[Path, typer.Argument(help="COCO results, or gatecap's JSON Lines.")],
    references: Annotated[Path, typer.Option(help="Reference captions, such as a COCO file.")],
    labels: Annotated[
        Path | None, typer.Option(help="Each photo's true tags, to count invented objects.")
    ] = None,
    against: Annotated[
        Path | None, typer.Option(help="Other results, for the paired difference in CIDEr.")
    ] = None,
    metrics: Annotated[
        str | None,
        typer.Option(
            help=f"Any of {','.join(METRICS)}. METEOR is slow, and SPICE is untested.",
            show_default="all but spice",
        ),
    ] = None,
    as_json: Annotated[
        bool, typer.Option("--json", help="Print JSON, with pycocoevalcap's keys and scale.")
    ] = False,
) -> None:
    """Score captions against references."""
    wanted = None if metrics is None else metrics.lower().replace(",", " ").split()
    if wanted == []:
        raise SetupError(f"--metrics is empty. Choose from {', '.join(METRICS)}.")
    chosen = choose_metrics(wanted)
    known = read_references(references)
    ours = read_results(results, known)
    tags = PhotoTags(labels, ours) if labels else None
    comparison = {"against": compare(ours, read_results(against, known))} if against else {}
    report = measure(ours, chosen, tags) | comparison
    print(json.dumps(report, indent=2) if as_json else aligned(list(_rows(report)), "<><"))


def _rows(report: Mapping[str, Any]) -> Iterator[tuple[str, str, str]]:
    yield "Photos", str(report["photos"]), ""
    is_plain = report["tokeniser"] == "plain"
    yield "Tokeniser", report["tokeniser"], "published scores use PTB, with Java" * is_plain
    for key, name in _SCORES.items():
        if key in report:
            yield name, points(report[key]), _interval(report.get(f"{key}_interval"))
    if other := report.get("against"):
        yield "CIDEr of the other results", points(other["CIDEr"]), f"{other['photos']} photos"
        interval = _interval(other["difference_interval"], "+")
        yield "CIDEr difference", points(other["difference"], "+"), interval
    for key, name in _SHARES.items():
        if key in report:
            yield name, f"{points(report[key])}%", ""
    if "gate_auroc" in report:
        yield "Gate AUROC", f"{report['gate_auroc']:.3f}", ""
    for fifth in report.get("CIDEr_by_familiarity", ()):
        name = f"CIDEr at familiarity {fifth['from']:.2f} to {fifth['to']:.2f}"
        yield name, points(fifth["CIDEr"]), f"{fifth['photos']} photos"


def _interval(ends: list[float] | None, sign: str = "") -> str:
    return f"95% interval {points(ends[0], sign)} to {points(ends[1], sign)}" if ends else ""
