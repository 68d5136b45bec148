"""Reading back what an editor, a spreadsheet or a script has saved."""

import json
import logging
import re
from collections.abc import Iterator

from gatecap_client.outputs.formats.base import Row, RowError

log = logging.getLogger(__name__)

# What Excel and Notepad save. A few accents in English text are too little to choose among more.
_ENCODINGS = (
    *("utf-8", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1250", "cp1251", "cp1252"),
    *("cp932", "cp949", "gb18030", "big5"),
)
_SPACE = re.compile(r"[\s\ufeff]*")


def decoded(data: bytes) -> str:
    try:
        if b"\0" not in data[:4]:
            return data.decode("utf-8-sig")
    except UnicodeDecodeError:
        pass
    import chardet  # Slow to load, and gatecap's own files never need it.

    found = chardet.detect(
        data, max_bytes=len(data), prefer_superset=True, include_encodings=_ENCODINGS
    )
    encoding = found["encoding"] or "utf-8"
    try:
        text = data.decode(encoding).removeprefix("\ufeff")
    except UnicodeDecodeError as error:
        raise RowError("its encoding is unknown; save it as UTF-8") from error
    if not encoding.lower().startswith("utf"):
        log.warning("An edited file is not UTF-8, and was read as %s. Check its accents.", encoding)
    return text


def json_rows(data: bytes) -> Iterator[Row]:
    """Objects one after another or in a list, however they are laid out."""
    text, decoder, at = decoded(data), json.JSONDecoder(), 0
    while (space := _SPACE.match(text, at)) and (start := space.end()) < len(text):
        try:
            value, at = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            raise RowError(f"line {error.lineno} is not valid JSON ({error.msg})") from error
        for row in value if isinstance(value, list) else [value]:
            if not isinstance(row, dict):
                raise RowError(f"line {text.count(chr(10), 0, start) + 1} is not a JSON object")
            yield row
