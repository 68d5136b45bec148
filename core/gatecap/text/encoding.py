"""Which encoding a user's text was saved in."""

import re
from collections.abc import Iterable

# What editors and spreadsheets save. A few accents are too little to choose among more.
_ENCODINGS = (
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *("cp1250", "cp1251", "cp1252", "cp1253", "cp1254", "cp1255", "cp1256", "cp1257", "cp874"),
    *("cp932", "cp949", "gb18030", "big5hkscs", "iso8859-2", "koi8-r", "euc-jp"),
)


def detect_encoding(data: bytes) -> str:
    """The name of a Python codec. Bytes that fit none get "utf-8", which then fails on them."""
    import chardet  # slow to load, and captioning a photo never needs it

    found = chardet.detect(
        data,
        max_bytes=len(data) + 1,
        compat_names=False,
        include_encodings=_ENCODINGS,
        no_match_encoding="utf-8",
    )
    return found["encoding"] or "utf-8"


def is_code_page(encoding: str) -> bool:
    """Nearly any bytes are valid in these, so a wrong guess shows only as wrong letters."""
    return not encoding.startswith(("utf", "ascii"))


def encoding_example(lines: Iterable[str]) -> str:
    """A few words that would show a wrong encoding."""
    found = (re.search(r"\S{0,12}[^\0-\x7f].{0,24}", line) for line in lines)
    return next((match[0].strip() for match in found if match), "")
