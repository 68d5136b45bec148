"""Two photos side by side: is each object's box on its own side, and under 0.7 wide?

An object is judged if its category is among the labels of just one of the two photos.
"""

import argparse
import json
from collections.abc import Iterator
from pathlib import Path
from statistics import fmean

from PIL import Image

from gatecap import Caption, Captioner
from gatecap_trainer.data.photos import list_photos
from gatecap_trainer.evaluation.grounding import true_categories

HEIGHT, WIDEST = 320, 0.7


def side_by_side(left: Path, right: Path) -> Image.Image:
    joined = Image.new("RGB", (2 * HEIGHT, HEIGHT))
    for side, path in enumerate((left, right)):
        joined.paste(Image.open(path).resize((HEIGHT, HEIGHT)), (side * HEIGHT, 0))
    return joined


def judge(caption: Caption, tags: list[list[str]]) -> Iterator[bool]:
    """A box is on its side if three quarters of it are."""
    on_left, on_right = (true_categories([], side) for side in tags)
    for found in caption.objects:
        category = true_categories([], [found.label])
        if found.box and category & (on_left ^ on_right):
            left, _, right, _ = found.box
            inside = 0.5 - left if category & on_left else right - 0.5
            yield right - left < WIDEST and inside >= 0.75 * (right - left)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path, help="COCO's, named by their ids")
    parser.add_argument("labels", type=Path, help="JSON: {image id: {category: count}}")
    parser.add_argument("--pairs", type=int, default=100)
    parser.add_argument("--model", help="a bundle; the default model if left out")
    given = parser.parse_args()
    paths = [given.photos / name for name in list_photos(given.photos)[: 2 * given.pairs]]
    pairs, counts = (
        list(zip(paths[::2], paths[1::2], strict=True)),
        json.loads(given.labels.read_bytes()),
    )
    captions = Captioner.load(given.model).caption_many(side_by_side(*pair) for pair in pairs)
    verdicts = [
        verdict
        for caption, pair in zip(captions, pairs, strict=True)
        for verdict in judge(caption, [list(counts[str(int(path.stem))]) for path in pair])
    ]
    print(f"{fmean(verdicts):.1%} of {len(verdicts)} boxes in {len(pairs)} pairs")


if __name__ == "__main__":
    main()
