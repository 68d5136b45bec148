"""Keeping text as text in a spreadsheet."""

import re

FORMULA = re.compile(r"\s*[-+=@－＋＝＠]")


def as_text(cell: str) -> str:
    """The cell, with an apostrophe before it if a spreadsheet would run it as a formula."""
    return f"'{cell}" if FORMULA.match(cell) else cell
