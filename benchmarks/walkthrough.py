"""The picture and the numbers of docs/method.md: one photo, by the default model.

python benchmarks/walkthrough.py

It rewrites each part of that page that lies between two comments, and prints them.
"""

import re
from pathlib import Path

import skimage.data
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from gatecap import Caption
from gatecap.bundle.folder import Bundle
from gatecap.files import write_text
from gatecap.images import LOCAL_LIMITS, read_pixels, read_thumbnail
from gatecap.onnx_backend import OnnxBackend
from gatecap.pipeline import Pipeline
from gatecap_trainer.explanation.plan import WRITTEN
from gatecap_trainer.explanation.words import Explained, explain_words

DOCS = Path(__file__).parents[1] / "docs"
PHOTO = Path(skimage.data.__path__[0], "astronaut.png")
_SUBJECTS, _CONCEPTS = 3, 6
_COLOURS = ("#0072b2", "#009e73", "#cc79a7", "#d55e00")  # told apart by colour-blind readers too


def numbers(explained: Explained) -> dict[str, str]:
    caption = explained.caption
    plan = ["| Concept | True | Mentioned | Outcome |", "|---|---:|---:|---|"]
    shown = [x for x in explained.plan if ":" not in x.text or x.fate == WRITTEN]  # no lost looks
    plan += [f"| {x.text} | {x.true:.2f} | {x.mention:.2f} | {x.fate} |" for x in shown[:_CONCEPTS]]
    subjects = sorted(explained.subjects[:_SUBJECTS], key=lambda x: -x[1])
    return {
        "subjects": ", ".join(f"{name} {x:.2f}" for name, x in subjects),
        "plan": "\n\n" + "\n".join(plan) + "\n\n",
        "record": f'"{caption.text}", with confidence {caption.confidence:.2f} and the `objects` '
        + ", ".join(x.label for x in caption.objects),
    }


def draw(caption: Caption) -> Figure:
    figure = Figure((9, 3.4), layout="constrained")
    left, right = figure.subplots(1, 2, width_ratios=(1, 1.7))
    left.imshow(read_thumbnail(PHOTO, 512), extent=(0, 1, 1, 0))
    left.set_axis_off()
    boxed = [(x.label, x.box) for x in caption.objects if x.box]
    for at, ((name, (x, y, x_end, y_end)), colour) in enumerate(zip(boxed, _COLOURS, strict=False)):
        left.add_patch(Rectangle((x, y), x_end - x, y_end - y, fill=False, color=colour, lw=2))
        label = {"color": colour, "pad": 1}
        left.text(
            x, (y, y_end)[at % 2], name, color="white", va=("top", "bottom")[at % 2], bbox=label
        )
    places = range(len(caption.words))
    series = {"gate": (-0.2, "0.6"), "confidence": (0.2, _COLOURS[0])}
    for field, (shift, colour) in series.items():
        values = {at + shift: getattr(caption.words[at], field) for at in places}
        known = {at: value for at, value in values.items() if value is not None}
        bars = right.bar(list(known), list(known.values()), 0.38, color=colour, label=field)
        right.bar_label(bars, fmt="%.2f", fontsize=8)
    right.set_xticks(places, [x.word for x in caption.words])
    right.set(ylim=(0, 1.25), yticks=[])
    right.legend(frameon=False, ncols=2, loc="upper left")
    right.spines[["top", "right", "left"]].set_visible(False)
    return figure


def main() -> None:
    bundle = Bundle.open()
    pixels = read_pixels(PHOTO, bundle.manifest.preprocessing, LOCAL_LIMITS)
    explained = explain_words(pixels, Pipeline(bundle.manifest), OnnxBackend(bundle))
    draw(explained.caption).savefig(DOCS / "images/method.jpg", dpi=120)
    page = (DOCS / "method.md").read_text("utf-8")
    for name, text in numbers(explained).items():
        print(f"{name}: {text}")
        page = re.sub(f"(?s)(?<=<!--{name}-->).*?(?=<!--end-->)", text, page, count=1)
    write_text(DOCS / "method.md", page)


if __name__ == "__main__":
    main()
