"""Captions with their gates, after Honda et al. 2021, Figure 3; and the reliability curve."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gatecap.errors import SetupError
from gatecap.files import atomic_file
from gatecap.images import read_thumbnail
from gatecap.text.labels import LabelTable
from gatecap_trainer.evaluation.results import Result, Results
from gatecap_trainer.readers.photo_index import Photo

_OBJECT_COLOUR, _OTHER_COLOUR = "#d55e00", "#0072b2"  # told apart by colour-blind readers too
_INCHES_PER_WORD, _ROW_INCHES = 0.42, 2.3


def draw_gates(
    files: Mapping[str, Results], photos: Sequence[Photo], table: LabelTable, images: Path | None
) -> Figure:
    """A row for each photo and a column for each results file."""
    longest = max(len(results[photo].gates) for results in files.values() for photo in photos)
    widths = [_ROW_INCHES] * bool(images) + [max(longest, 9) * _INCHES_PER_WORD] * len(files)
    figure = Figure((sum(widths) + 0.6, _ROW_INCHES * len(photos) + 0.3), layout="constrained")
    rows = figure.subplots(len(photos), len(widths), squeeze=False, width_ratios=widths)
    for photo, row in zip(photos, rows, strict=True):
        if images:
            _show_photo(row[0], images, next(iter(files.values()))[photo].photo.name or str(photo))
        for axes, (name, results) in zip(row[bool(images) :], files.items(), strict=True):
            axes.set_title(f"{name}: {photo}", loc="left", fontsize=9, parse_math=False)
            _plot(axes, results[photo], table)
    figure.supxlabel("Orange: words of object labels. Blue: other words.", fontsize=9)
    return figure


def draw_reliability(bins: Sequence[Mapping[str, float]], calibration_error: float) -> Figure:
    figure = Figure((4.6, 4.8), layout="constrained")
    axes = figure.subplots()
    axes.plot([0, 1], [0, 1], "--", color="0.6", linewidth=1, label="Perfect calibration")
    confidence, right = ([x[key] for x in bins] for key in ("confidence", "right"))
    axes.plot(confidence, right, "o-", color=_OTHER_COLOUR, clip_on=False, label="A tenth of words")
    words = sum(x["words"] for x in bins)
    axes.set_title(f"Calibration error {calibration_error:.3f}, on {words:,} words", fontsize=10)
    axes.set(xlim=(0, 1), ylim=(0, 1), xlabel="Mean confidence", ylabel="Share of right words")
    axes.set_aspect("equal")
    axes.legend(frameon=False, fontsize=9)
    axes.spines[["top", "right"]].set_visible(False)
    return figure


def save_figure(figure: Figure, path: Path) -> None:
    try:
        with atomic_file(path) as draft:
            figure.savefig(draft, format=path.suffix[1:].lower(), dpi=150)
    except OSError as error:
        raise SetupError(f"cannot write {path}: {error.strerror}. Choose another path.") from error


def _plot(axes: Axes, result: Result, table: LabelTable) -> None:
    if not result.gates:
        note = f"{result.text}\n(no gates)"
        axes.text(0, 0.5, note, wrap=True, fontsize=9, parse_math=False, in_layout=False)
        axes.set_axis_off()
        return
    words, gates = zip(*result.gates, strict=True)
    places = range(len(words))
    colours = [_OBJECT_COLOUR if flag else _OTHER_COLOUR for flag in table.object_flags(words)]
    axes.plot(places, gates, color="0.6", linewidth=1)
    axes.scatter(places, gates, c=colours, zorder=3)
    axes.set_xticks(places, words, rotation=40, ha="right", parse_math=False)
    axes.set(ylim=(-0.08, 1.08), yticks=[0, 0.5, 1], ylabel="gate")
    axes.spines[["top", "right"]].set_visible(False)


def _show_photo(axes: Axes, images: Path, name: str) -> None:
    axes.imshow(read_thumbnail(images / name, 400))
    axes.set_axis_off()
