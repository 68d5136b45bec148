"""t-SNE maps of the test photos before and after the learnt projection (the paper's Figure 1)."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from sklearn.manifold import TSNE

from gatecap.arrays import Floats
from gatecap.text.labels import LabelTable
from gatecap.text.vocabulary import split_words
from gatecap_trainer.readers.labels import builtin_labels

_MAX_POINTS, _COLOURS, _PANEL_INCHES = 1000, 10, 2.6
_OTHER_COLOUR = "0.85"


class Spaces(NamedTuple):
    before: Floats
    after: Floats
    captions: Sequence[Sequence[str]]


def draw_maps(rows: Mapping[str, Spaces]) -> Figure:
    """Each photo has the colour of the object that its captions name most."""
    subjects = {name: _subjects(x.captions[:_MAX_POINTS]) for name, x in rows.items()}
    counts = Counter(subject for own in subjects.values() for subject in own if subject)
    colours = {name: f"C{at}" for at, (name, _) in enumerate(counts.most_common(_COLOURS))}
    across = min(len(rows), 2)
    down = math.ceil(len(rows) / across)
    size = (2 * across * _PANEL_INCHES, down * _PANEL_INCHES + 0.6)
    figure, panel = Figure(size, layout="constrained"), 0
    for name, spaces in rows.items():
        shades = np.array([colours.get(subject, _OTHER_COLOUR) for subject in subjects[name]])
        order = np.argsort(shades != _OTHER_COLOUR, kind="stable")  # the coloured on top
        for title, vectors in ((name, spaces.before), (f"{name}, projected", spaces.after)):
            panel += 1
            axes = figure.add_subplot(down, 2 * across, panel, xticks=[], yticks=[])
            across_map, up_map = _flatten(vectors[:_MAX_POINTS])[order].T
            axes.scatter(across_map, up_map, c=shades[order].tolist(), s=9, linewidths=0)
            axes.set_title(title, fontsize=10)
    marks = [Line2D([], [], color=x, marker="o", linestyle="") for x in colours.values()]
    figure.legend(marks, list(colours), loc="outside lower center", ncols=5, frameon=False)
    return figure


def _flatten(vectors: Floats) -> Floats:
    tsne = TSNE(perplexity=min(30, len(vectors) / 4), init="random", random_state=0)
    points: Floats = tsne.fit_transform(vectors)
    return points


def _subjects(captions: Sequence[Sequence[str]]) -> list[str]:
    """People are in half of all photos, and so tell none apart."""
    table = LabelTable(label for label in builtin_labels("coco") if label.name != "person")
    named = (
        Counter(mention.label for text in own for mention in table.mentions(split_words(text)))
        for own in captions
    )
    return [table.labels[own.most_common(1)[0][0]].name if own else "" for own in named]
