"""Keeping file names and captions plain text, wherever they are shown."""

import json
import re

# Control codes, line separators, changes of text direction, and bytes that are not UTF-8.
_UNSAFE = re.compile(
    "[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)


def printable(text: str) -> str:
    r"""One line of valid UTF-8 that cannot steer a terminal, with escapes such as \n and \xff."""
    return _UNSAFE.sub(lambda match: _escape(match[0]), text)


def json_line(value: object) -> bytes:
    r"""Readable JSON on one line. A stray byte 0xff in a name is \udcff, as Python has it."""
    text = json.dumps(value, ensure_ascii=False)
    return _UNSAFE.sub(lambda match: f"\\u{ord(match[0]):04x}", text).encode() + b"\n"


def _escape(character: str) -> str:
    if "\udc80" <= character <= "\udcff":
        return f"\\x{ord(character) & 0xFF:02x}"
    return character.encode("unicode_escape").decode()
