"""Reading back what an editor, a spreadsheet or a script has saved."""

import json
import logging
import re
from collections.abc import Iterator

from gatecap.text.encoding import detect_encoding, encoding_example, is_code_page
from gatecap_client.escaping import printable
from gatecap_client.outputs.formats.base import Row, RowError

log = logging.getLogger(__name__)

_SPACE = re.compile(r"[\s\ufeff]*")


def decoded(data: bytes, name: str = "An edited file", encoding: str = "") -> str:
    encoding = encoding or detect_encoding(data)
    try:
        text = data.decode(encoding).removeprefix("\ufeff")
    except UnicodeDecodeError as error:
        raise RowError("its encoding is unknown; save it as UTF-8") from error
    if is_code_page(encoding):
        log.warning(
            '%s was read as %s, which gives "%s". If that is wrong, save it as UTF-8.',
            name,
            encoding,
            printable(encoding_example(text.splitlines())),
        )
    return text


def json_rows(data: bytes) -> Iterator[Row]:
    return json_objects(decoded(data))


def json_objects(text: str) -> Iterator[Row]:
    """The text's JSON objects, which may stand one after another or in a list."""
    decoder, at = json.JSONDecoder(), 0
    while (space := _SPACE.match(text, at)) and (start := space.end()) < len(text):
        try:
            value, at = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            raise RowError(f"line {error.lineno} is not valid JSON ({error.msg})") from error
        for row in value if isinstance(value, list) else [value]:
            if not isinstance(row, dict):
                raise RowError(f"line {text.count(chr(10), 0, start) + 1} is not a JSON object")
            yield row
