"""`gatecap evaluate`."""

import json
import logging
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any

import typer

from gatecap.errors import SetupError
from gatecap_trainer.commands.shared_options import Metrics, check_figure, listed_metrics
from gatecap_trainer.evaluation.layout import aligned, points
from gatecap_trainer.evaluation.references import read_references
from gatecap_trainer.evaluation.report import compare, compare_subjects, measure, measure_subjects
from gatecap_trainer.evaluation.results import PhotoTags, read_results
from gatecap_trainer.evaluation.subjects import read_subjects

logger = logging.getLogger(__name__)
app = typer.Typer(add_completion=False)

Row = tuple[str, str, str]

_SCORES = {f"Bleu_{n}": f"BLEU-{n}" for n in range(1, 5)}
_SCORES |= {"METEOR": "METEOR", "ROUGE_L": "ROUGE-L", "CIDEr": "CIDEr", "SPICE": "SPICE"}
_TOKENISER_NOTES = {
    "plain": "published scores use PTB, with Java",
    "words": "the references are not English",
    "characters": "each character is scored as a word",
}
_SHARES = {
    "invented_objects": "Captions that invent an object",
    "invented_objects_confident_half": "The same, in the more confident half",
    "distinct": "Distinct captions",
    "distinct_first_500": "Distinct among the first 500",
    "detector_precision": "Detector precision",
    "detector_recall": "Detector recall",
    "content_words_scored": "Content words with a confidence",
}
_FRACTIONS = {
    "gate_auroc": "Gate AUROC",
    "object_word_auroc": "Confidence AUROC, object words",
    "content_word_auroc": "Confidence AUROC, content words",
    "subject_auroc": "Confidence AUROC, subject named",
    "calibration_error": "Calibration error",
}


@app.command()
def evaluate(
    results: Annotated[Path, typer.Argument(help="COCO results, or gatecap's JSON Lines.")],
    references: Annotated[
        Path | None, typer.Option(help="Reference captions, such as a COCO file.")
    ] = None,
    subjects: Annotated[
        Path | None, typer.Option(help="What each photo shows: rows of file, name and synonyms.")
    ] = None,
    labels: Annotated[
        Path | None, typer.Option(help="Each photo's true tags, to count invented objects.")
    ] = None,
    against: Annotated[
        Path | None, typer.Option(help="Other results, for the paired difference.")
    ] = None,
    metrics: Metrics = None,
    figure: Annotated[
        Path | None, typer.Option(help="Draw confidence's reliability curve, as PNG, SVG or PDF.")
    ] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace the figure.")] = False,
    as_json: Annotated[
        bool, typer.Option("--json", help="Print JSON, with pycocoevalcap's keys and scale.")
    ] = False,
) -> None:
    """Score captions against references, or by whether they name each photo's subject."""
    if references is None:
        if subjects is None:
            raise SetupError("there is nothing to score against. Pass --references or --subjects.")
        for flag, value in {"--labels": labels, "--metrics": metrics, "--figure": figure}.items():
            if value is not None:
                raise SetupError(f"{flag} needs --references.")
    if figure:
        check_figure(figure, overwrite)

    report = _by_subjects(results, subjects, against) if subjects else {}
    if references:
        report = _by_references(results, references, labels, against, metrics) | report
    print(json.dumps(report, indent=2) if as_json else aligned(list(_rows(report)), "<><"))
    if figure:
        _draw(report, figure)


def _by_references(
    results: Path, references: Path, labels: Path | None, against: Path | None, metrics: str | None
) -> dict[str, Any]:
    chosen = listed_metrics(metrics)
    known = read_references(references)
    ours = read_results(results, known)
    tags = PhotoTags(labels, ours) if labels else None
    comparison = {"against": compare(ours, read_results(against, known))} if against else {}
    return measure(ours, chosen, tags) | comparison


def _by_subjects(results: Path, subjects: Path, against: Path | None) -> dict[str, Any]:
    known = read_subjects(subjects)
    report = measure_subjects(ours := read_results(results, known))
    if against:
        report["subjects_against"] = compare_subjects(ours, read_results(against, known))
    return report


def _draw(report: Mapping[str, Any], path: Path) -> None:
    if "reliability" not in report:
        raise SetupError(
            f"cannot draw {path}: fewer than ten words have a confidence. Caption with a model "
            "that gives one, and --format jsonl."
        )
    from gatecap_trainer.evaluation.figures import draw_reliability, save_figure

    save_figure(draw_reliability(report["reliability"], report["calibration_error"]), path)
    logger.info("Wrote %s.", path)


def _rows(report: Mapping[str, Any]) -> Iterator[Row]:
    if "photos" in report:
        yield from _score_rows(report)
    if "subject_named" in report:
        yield from _subject_rows(report)
    for key, name in _SHARES.items():
        if key in report:
            yield name, f"{points(report[key])}%", ""
    for key, name in _FRACTIONS.items():
        if key in report:
            yield name, f"{report[key]:.3f}", ""
    for fifth in report.get("CIDEr_by_familiarity", ()):
        name = f"CIDEr at familiarity {fifth['from']:.2f} to {fifth['to']:.2f}"
        yield name, points(fifth["CIDEr"]), f"{fifth['photos']} photos"


def _score_rows(report: Mapping[str, Any]) -> Iterator[Row]:
    yield "Photos", str(report["photos"]), ""
    yield "Tokeniser", report["tokeniser"], _TOKENISER_NOTES.get(report["tokeniser"], "")
    for key, name in _SCORES.items():
        if key in report:
            yield name, points(report[key]), _interval(report.get(f"{key}_interval"))
    if other := report.get("against"):
        yield "CIDEr of the other results", points(other["CIDEr"]), f"{other['photos']} photos"
        yield _difference("CIDEr difference", other)


def _subject_rows(report: Mapping[str, Any]) -> Iterator[Row]:
    yield "Photos with a subject", str(report["subject_photos"]), ""
    interval = _interval(report["subject_named_interval"])
    yield "Subject named", f"{points(report['subject_named'])}%", interval
    yield "Mean words", f"{report['mean_words']:.1f}", ""
    if other := report.get("subjects_against"):
        share = f"{points(other['subject_named'])}%"
        yield "Subject named by the other results", share, f"{other['photos']} photos"
        yield _difference("Difference in subjects named", other)


def _difference(name: str, other: Mapping[str, Any]) -> Row:
    return name, points(other["difference"], "+"), _interval(other["difference_interval"], "+")


def _interval(ends: list[float] | None, sign: str = "") -> str:
    return f"95% interval {points(ends[0], sign)} to {points(ends[1], sign)}" if ends else ""
