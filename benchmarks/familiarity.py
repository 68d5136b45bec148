"""Does familiarity tell everyday photos from foreign images, and how often does it warn of each?

The foreign images are scikit-image's, whole and in quarters, and seeded charts and screenshots.
"""

import argparse
import shutil
from collections.abc import Iterator
from importlib.resources import files
from io import BytesIO
from itertools import product
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from PIL import Image
from playwright.sync_api import sync_playwright
from sklearn.metrics import roc_auc_score

from gatecap import Caption, Captioner
from gatecap.older.recording import UNFAMILIAR_WARNING
from gatecap_trainer.data.photos import list_photos

SAMPLES = {
    "Microscopy": ("cell.png", "ihc.png", "microaneurysms.png", "retina.jpg"),
    "Astronomy": ("hubble_deep_field.jpg", "moon.png"),
    "Scanned text": ("page.png", "text.png"),
}
RENDERED = 20
WORDS = ("account", "report", "status", "order", "total", "search", "invoice", "region", "update")


def scanned(names: tuple[str, ...]) -> Iterator[Image.Image]:
    for name in names:
        image = Image.open(BytesIO((files("skimage.data") / name).read_bytes()))
        yield image
        width, height = image.width // 2, image.height // 2
        for left, top in product((0, width), (0, height)):
            yield image.crop((left, top, left + width, top + height))


def charts(random: np.random.Generator) -> Iterator[bytes]:
    for number in range(RENDERED):
        figure, file = Figure(), BytesIO()
        axes, values = figure.add_subplot(title=random.choice(WORDS)), random.random((8, 8))
        match number % 5:
            case 0:
                axes.plot(values[:, :3].cumsum(axis=0))
            case 1:
                axes.bar(WORDS[:8], values[0])
            case 2:
                axes.scatter(values[:4], values[4:])
            case 3:
                axes.pie(values[0], labels=WORDS[:8])
            case _:
                figure.colorbar(axes.imshow(values))
        figure.savefig(file, format="png")
        yield file.getvalue()


def screenshots(random: np.random.Generator) -> list[bytes]:
    def some(template: str, count: int, words: int) -> str:
        return "".join(template.format(*random.choice(WORDS, words)) for _ in range(count))

    shots = []
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        for number in range(RENDERED):
            body = (
                f"<table border cellpadding=8>{some('<tr>' + '<td>{}' * 8, 12, 8)}</table>",
                some("<p>{} <input value={}> <button>{}</button>", 9, 3),
                some("<h2>{}</h2><p>" + "{} " * 60, 5, 61),
                some("<pre>for {} in {}:\n    {}({})</pre>", 12, 4),
            )[number % 4]
            theme = random.choice(["", "background: #222; color: #eee"])
            bar = f"padding: 1em; background: hsl({random.integers(360)} 60% 50%)"
            links = some("<u>{}</u> &emsp;", 6, 1)
            page.set_content(f"<body style='{theme}'><nav style='{bar}'>{links}</nav>{body}")
            shots.append(page.screenshot())
    return shots


def report(name: str, found: list[Caption], everyday: list[Caption] | None = None) -> None:
    warned = np.mean([UNFAMILIAR_WARNING in caption.warnings for caption in found])
    line = f"{name:16}{len(found):7}{warned:9.1%}"
    if everyday:
        values = [caption.familiarity or 0 for caption in everyday + found]
        line += f"{roc_auc_score([1] * len(everyday) + [0] * len(found), values):8.3f}"
    print(line)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path, help="a folder of everyday photos; they are shuffled")
    parser.add_argument("--model", help="a bundle; the default model if left out")
    parser.add_argument("--most", type=int, default=300, help="photos")
    arguments = parser.parse_args()
    captioner, random = Captioner.load(arguments.model), np.random.default_rng(0)
    foreign = {kind: captioner.caption_many(scanned(names)) for kind, names in SAMPLES.items()}
    foreign["Charts"] = captioner.caption_many(charts(random))
    foreign["Screenshots"] = captioner.caption_many(screenshots(random))
    foreign["All foreign"] = [caption for found in foreign.values() for caption in found]
    names = list_photos(arguments.photos)[: arguments.most]
    everyday = captioner.caption_many(arguments.photos / name for name in names)
    print(f"{'':16}{'Images':>7}{'Warned':>9}{'AUROC':>8}")
    report("Everyday photos", everyday)
    for kind, found in foreign.items():
        report(kind, found, everyday)


if __name__ == "__main__":
    main()
