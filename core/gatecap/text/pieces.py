"""A text cut at its tokens, with the capitals and marks that the tokens have lost."""

import unicodedata
from collections.abc import Iterable
from typing import NamedTuple


class Piece(NamedTuple):
    gap: str  # what stands before it: " ", ", ", " & " or nothing
    form: str  # "T-shirt", for the token "t-shirt"


def cut(text: str, tokens: Iterable[str]) -> tuple[list[Piece], str]:
    """A piece for each of the text's own tokens, and what follows the last."""
    text = unicodedata.normalize("NFC", text)
    # Only İ grows in lower case, so without it the two texts have the same offsets.
    folded = text.replace("İ", "i").lower().replace("’", "'")
    pieces, at = [], 0
    for token in tokens:
        found = [(folded.find(x, at), len(x)) for x in {token, token.replace("i\u0307", "i")}]
        start, length = min((x for x in found if x[0] >= 0), default=(at, 0))
        pieces.append(Piece(text[at:start], text[start : start + length] or token))
        at = start + length
    return pieces, text[at:]
