"""Keeping text as text in a spreadsheet."""

import re

FORMULA = re.compile(r"\s*[-+=@－＋＝＠]")


def as_text(cell: str) -> str:
    """With an apostrophe before what a spreadsheet would run as a formula."""
    return f"'{cell}" if FORMULA.match(cell) else cell
