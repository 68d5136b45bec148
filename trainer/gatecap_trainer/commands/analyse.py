"""`gatecap analyse`."""

import json
import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

from gatecap.errors import SetupError
from gatecap.text.labels import LabelTable
from gatecap.text.vocabulary import split_words
from gatecap_trainer.commands.shared_options import check_figure
from gatecap_trainer.evaluation.layout import aligned, points
from gatecap_trainer.evaluation.references import References, read_references
from gatecap_trainer.evaluation.results import PhotoTags, common_photos, read_results
from gatecap_trainer.evaluation.word_analysis import matching_scores, word_usage
from gatecap_trainer.readers.photo_index import Photo
from gatecap_trainer.readers.texts import read_texts

logger = logging.getLogger(__name__)
app = typer.Typer(add_completion=False)

_PHOTOS_DRAWN = 4


@app.command()
def analyse(
    results: Annotated[list[Path], typer.Argument(help="One results file, or several to compare.")],
    references: Annotated[Path, typer.Option(help="Reference captions, such as a COCO file.")],
    labels: Annotated[
        Path, typer.Option(help="Each photo's tags, or JSON Lines results for their detections.")
    ],
    text: Annotated[
        list[Path] | None, typer.Option(help="Training sentences, for word counts. Repeatable.")
    ] = None,
    column: Annotated[str | None, typer.Option(help="The column or field of --text.")] = None,
    figure: Annotated[
        Path | None, typer.Option(help="Draw captions with their gates, as PNG, SVG or PDF.")
    ] = None,
    photo: Annotated[
        list[str] | None,
        typer.Option(help="A photo to draw. Repeatable.", show_default="the first four"),
    ] = None,
    images: Annotated[Path | None, typer.Option(help="The photos' folder, to draw them.")] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace the figure.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Compare object words with the other words, and draw captions with their gates."""
    if figure:
        check_figure(figure, overwrite)
    elif photo or images:
        raise SetupError("--photo and --images say what to draw. Add --figure FILE.")
    known = read_references(references)
    # A file's own name is enough, unless two runs both have a "test.jsonl".
    is_unique = len({path.name for path in results}) == len(results)
    files = {path.name if is_unique else str(path): read_results(path, known) for path in results}
    common = common_photos(files)
    first = next(iter(files.values()))
    tags = PhotoTags(labels, {entry: first[entry] for entry in common})
    table = LabelTable(tags.labels)
    drawn = [_find(name, known, common) for name in photo] if photo else common[:_PHOTOS_DRAWN]
    sentences = read_texts(text or (), column).sentences
    counts = Counter(word for sentence in sentences for word in split_words(sentence))

    report = {
        name: {
            "matching": matching_scores(((own[p], t) for p, t in tags.by_photo.items()), table),
            "usage": word_usage((own[entry] for entry in common), table, counts),
        }
        for name, own in files.items()
    }
    if figure:
        if not any(own[entry].gates for own in files.values() for entry in drawn):
            raise SetupError(
                "these results have no gates to draw. Caption with a gated model and "
                "--format jsonl."
            )
        from gatecap_trainer.evaluation.figures import draw_gates, save_figure

        save_figure(draw_gates(files, drawn, table, images), figure)
        logger.info("Wrote %s.", figure)
    print(json.dumps(report, indent=2) if as_json else _tables(report))


def _find(name: str, references: References, common: Sequence[Photo]) -> Photo:
    entry = references.index.find(Photo.from_key(name))
    if entry is None or entry not in common:
        raise SetupError(f'"{name}" is not in all the results. Pass a photo such as "{common[0]}".')
    return entry


def _tables(report: Mapping[str, Any]) -> str:
    matching = [["Matching with references", "", "Precision", "Recall", "F1"]]
    for kind in ("detected", "others"):
        for name, own in report.items():
            matching.append([kind.capitalize(), name, *map(points, own["matching"][kind].values())])
    usage = [["Words used", "", "Word types", "Frequency"]]
    for kind in ("objects", "others"):
        for name, own in report.items():
            types, frequency = own["usage"][kind].values()
            shown = "-" if frequency is None else f"{frequency:.0f}"
            usage.append([kind.capitalize(), name, str(types), shown])
    return f"{aligned(matching, '<<')}\n\n{aligned(usage, '<<')}"
