"""Text from a file however it was saved: gzip, any usual encoding, any line ending."""

import codecs
import gzip
import logging
import re
import unicodedata
import zlib
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from gatecap.errors import SetupError
from gatecap.text.encoding import detect_encoding, encoding_example, is_code_page

log = logging.getLogger(__name__)

_BLOCK, _SAMPLE_BLOCKS = 128, 2048
_NOT_TEXT = {
    b"PK\x03\x04": "a zip archive or an Office file. Unpack it, or save it as CSV or text",
    b"\xd0\xcf\x11\xe0": "an Office file. Save it as CSV or text",
    b"PAR1": "a Parquet file. Save it as CSV or JSON Lines",
    b"%PDF-": "a PDF. Save it as text",
    b"{\\rtf": "rich text. Save it as plain text",
    b"\xff\xd8\xff": "a photo. Pass a text file",
    b"\x89PNG": "a picture. Pass a text file",
}
_INVISIBLE = re.compile(r"\x1b\[[\d;]*m|[\x00-\x1f\x7f-\x9f\xad\u200b\ufeff\ud800-\udfff]")


class Decoded(NamedTuple):
    text: str  # with every line ending as "\n"
    encoding: str


def decode(path: Path, encoding: str | None = None) -> Decoded:
    """The encoding is detected, unless `encoding` names it."""
    data = _read_bytes(path)
    for signature, what in _NOT_TEXT.items():
        if data.startswith(signature):
            raise SetupError(f"{path} is {what}.")
    encoding = _codec(encoding) if encoding else detect_encoding(_sample(data))
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        line = data[: error.start].decode(encoding, "replace").count("\n") + 1
        raise SetupError(
            f"{path}, line {line}: not valid {encoding}. Save the file as UTF-8. "
            "For a file of sentences, --encoding can name another encoding."
        ) from error
    # Files joined by `cat` keep each one's BOM.
    text = text.replace("\r\n", "\n").replace("\r", "\n").replace("\ufeff", "")
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise SetupError(
            f"{path}, line {line}: a NUL byte, as in binary data. Remove it, or pass a text file."
        )
    return Decoded(text, encoding)


def read_text(path: Path) -> str:
    """The file's text, with a warning if a code page had to be guessed."""
    text, used = decode(path)
    if is_code_page(used):
        log.warning(
            'Warning: %s was read as %s, as in "%s". If that is wrong, save it as UTF-8.',
            path,
            used,
            tidy(encoding_example(text.split("\n"))),
        )
    return text


def tidy(text: str) -> str:
    """One line with single spaces and composed accents, and nothing invisible."""
    text = " ".join(text.split())
    if text.isascii() and text.isprintable():
        return text
    return " ".join(unicodedata.normalize("NFC", _INVISIBLE.sub("", text)).split())


def _read_bytes(path: Path) -> bytes:
    try:
        data = path.read_bytes()
        return gzip.decompress(data) if data.startswith(b"\x1f\x8b") else data
    except FileNotFoundError as error:
        raise SetupError(f"{path} does not exist. Check the path.") from error
    except IsADirectoryError as error:
        raise SetupError(f"{path} is a folder. Pass a file in it.") from error
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise SetupError(
            f"{path} is a damaged or cut-short gzip file. Copy or compress it again."
        ) from error
    except OSError as error:
        raise SetupError(f"cannot read {path}: {error.strerror}.") from error


def _sample(data: bytes) -> bytes:
    """The start, and the blocks that are not ASCII: chardet misjudges a few among megabytes."""
    starts = range(_BLOCK, len(data), _BLOCK)
    # The second byte of a Chinese or Japanese character may be ASCII, and begin a block.
    telling = (data[at : at + _BLOCK] for at in starts if not data[at - 1 : at + _BLOCK].isascii())
    return data[:_BLOCK] + b"".join(islice(telling, _SAMPLE_BLOCKS))


def _codec(name: str) -> str:
    try:
        "".encode(name)  # unlike `lookup`, it refuses "base64"
    except (LookupError, ValueError):
        raise SetupError(
            f'there is no encoding "{name}". Give a name such as utf-8, cp1250 or gbk.'
        ) from None
    return codecs.lookup(name).name
