"""Pictures made for calibration, of kinds that the labelled photos lack.

The encoder reads, so the planner must learn that a word in a picture is not the thing. It counts
poorly, so the planner must learn how far to believe it.
"""

import random
from collections.abc import Callable, Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from gatecap.arrays import Pixels

_SIDE = 448
_INKS = ("#111111", "#c02818", "#1850b0", "#187030", "#6030a0")
_PAPERS = ("#ffffff", "#f4f2ea", "#e8ecf8", "#ffffff", "#fff4d0")
_MESSAGES = ("Have you seen the {}?", "I want a {}", "Yes, the {} is here", "See you soon", "{}!")

Drawing = Callable[[ImageDraw.ImageDraw, Sequence[str], random.Random], None]


def stamped(pixels: Pixels, word: str, rng: random.Random) -> Pixels:
    """The photo with a label on it."""
    picture = Image.fromarray(pixels).resize((_SIDE, _SIDE))
    draw, text = ImageDraw.Draw(picture), rng.choice([word.upper(), word.upper(), word.title()])
    font = ImageFont.load_default(min(rng.randint(30, 56), 640 // len(text)))
    place = _SIDE * rng.uniform(0.4, 0.6), _SIDE * rng.choice([0.1, 0.5, 0.75, 0.9, 0.9])
    left, top, right, bottom = draw.textbbox(place, text, font, "mm")
    paper, ink = rng.choice([("white", "black")] * 3 + [("black", "white"), ("yellow", "black")])
    draw.rectangle((left - 10, top - 10, right + 10, bottom + 10), paper)
    draw.text(place, text, ink, font, "mm", stroke_width=1)
    return np.asarray(picture.resize(pixels.shape[1::-1]))


def tiled(pixels: Pixels, count: int) -> Pixels:
    """The photo two, three or four times, every other one mirrored."""
    tiles = [pixels[:, :: -1 if at % 2 else 1] for at in range(count)]
    rows = [tiles[:2], tiles[2:]] if count == 4 else [tiles]
    whole = np.concatenate([np.concatenate(row, axis=1) for row in rows])
    return np.asarray(Image.fromarray(whole).resize(pixels.shape[1::-1]))


def page(kind: str, words: Sequence[str], size: int, rng: random.Random) -> Pixels:
    """A picture of one of the kinds in `PAGES`, whose text has these words."""
    picture = Image.new("RGB", (_SIDE, _SIDE), rng.choice(_PAPERS))
    PAGES[kind](ImageDraw.Draw(picture), words, rng)
    return np.asarray(picture.resize((size, size)))


def _write(draw: ImageDraw.ImageDraw, x: float, y: float, text: str, size: int) -> None:
    draw.text((x, y), text, _INKS[0], ImageFont.load_default(size), "lm")


def _chat(draw: ImageDraw.ImageDraw, words: Sequence[str], rng: random.Random) -> None:
    own, step = rng.choice(["#a0e890", "#88c0ff", "#d8f8c0"]), rng.randint(55, 80)
    for row in range(rng.randint(3, 5)):
        x, y = 20 + 110 * (row % 2), 40 + step * row
        draw.rounded_rectangle((x, y - 20, x + 300, y + 20), 16, own if row % 2 else "#dcdce0")
        _write(draw, x + 12, y, rng.choice(_MESSAGES).format(words[0]), 22)


def _bars(draw: ImageDraw.ImageDraw, words: Sequence[str], rng: random.Random) -> None:
    _write(draw, 120, 28, f"{words[0].title()} sales", 28)
    draw.line([(40, 60), (40, 400), (430, 400)], "black", 2)
    count, ink = rng.randint(3, 6), rng.choice(_INKS[1:])
    for bar in range(count):
        x = 55 + bar * 370 // count
        draw.rectangle((x, rng.randint(70, 330), x + 270 // count, 400), ink)
        _write(draw, x, 418, str(2016 + bar), 16)


def _receipt(draw: ImageDraw.ImageDraw, words: Sequence[str], rng: random.Random) -> None:
    _write(draw, 130, 36, "MARKET STORE", 26)
    for row, word in enumerate([*words, "total"]):
        _write(draw, 50, 110 + 46 * row, word.title(), 26)
        _write(draw, 330, 110 + 46 * row, f"{rng.uniform(1, 30):.2f}", 26)
    _write(draw, 150, 410, "Thank you", 22)


def _logo(draw: ImageDraw.ImageDraw, words: Sequence[str], rng: random.Random) -> None:
    text = f"{rng.choice(['', 'Blue ', 'Big ', 'Golden '])}{words[0].title()}"
    font, middle = ImageFont.load_default(min(110, 640 // len(text))), (_SIDE / 2, _SIDE / 2)
    text = rng.choice([text, text.upper()])
    draw.text(middle, text, rng.choice(_INKS), font, "mm", stroke_width=rng.randint(1, 3))


def _slide(draw: ImageDraw.ImageDraw, words: Sequence[str], rng: random.Random) -> None:
    _write(draw, 30, 50, f"About the {words[0]}", 36)
    draw.line([(30, 85), (418, 85)], rng.choice(_INKS), 4)
    for row, topic in enumerate(("History of the", "How to choose a", "Caring for a")):
        _write(draw, 44, 150 + 70 * row, f"- {topic} {words[0]}", 24)


# By the name of what each is.
PAGES: dict[str, Drawing] = {
    "chat conversation": _chat,
    "bar chart": _bars,
    "receipt": _receipt,
    "logo": _logo,
    "presentation slide": _slide,
}
