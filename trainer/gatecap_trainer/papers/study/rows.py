"""The study's rows, and what each needs. Kept free of torch, so that a mistake is told at once."""

from typing import Literal, NamedTuple

from gatecap.errors import SetupError


class Row(NamedTuple):
    needs: Literal["--objects", "--images", "--counts"]
    in_the_paper: int | None = None  # CIDEr, with ResNet-152 or YOLO where a network is needed


ROWS = {
    "random": Row("--objects", 7),
    "gold-binary": Row("--objects", 75),
    "gold-counts": Row("--objects", 81),
    "pseudorandom-binary": Row("--objects", 73),
    "pseudorandom-counts": Row("--objects", 80),
    "softmax": Row("--images", 62),
    "penultimate": Row("--images", 74),
    "word-vectors": Row("--images", 63),
    "detected-counts": Row("--images", 75),
    "pca": Row("--images", 75),
    "ica": Row("--images", 74),
    "ppca": Row("--images", 76),
    "siglip": Row("--images"),
    "photo-gold-counts": Row("--counts", 81),
}


def choose_rows(only: str | None, given: set[str]) -> list[str]:
    """The rows that `only` names, or else all that the `given` options allow."""
    if only is None:
        if not (rows := [name for name, row in ROWS.items() if row.needs in given]):
            raise SetupError(
                "there is nothing to study. Pass --objects, or --images and --captions."
            )
        return rows
    rows = list(dict.fromkeys(only.lower().replace(",", " ").split()))
    if not rows or set(rows) - set(ROWS):
        raise SetupError(f'--only is "{only}". Choose from {", ".join(ROWS)}.')
    for name in rows:
        if ROWS[name].needs not in given:
            raise SetupError(f"the row {name} needs {ROWS[name].needs}.")
    return rows
