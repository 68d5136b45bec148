"""Text from a file however it was saved: gzip, any usual encoding, any line ending."""

import codecs
import gzip
import io
import logging
import re
import shutil
import tempfile
import unicodedata
import zlib
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import chain, islice, pairwise
from pathlib import Path
from typing import IO, NamedTuple, cast

from gatecap.errors import SetupError
from gatecap.text.encoding import detect_encoding, encoding_example, is_code_page

log = logging.getLogger(__name__)

_PIECE_LENGTH = 1 << 16
_BLOCK_SIZE, _SAMPLE_BLOCKS = 128, 2048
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
_UNDECODED = re.compile("[\udc80-\udcff]")


class OpenText(NamedTuple):
    encoding: str
    pieces: Iterator[str]  # line by line, with a very long line cut into several pieces


def read_text(path: Path, encoding: str | None = None) -> str:
    """The whole file, with every line ending as "\\n"."""
    with open_text(path, encoding) as file:
        text = "".join(file.pieces)
    if encoding is None and is_code_page(file.encoding):
        log.warning(
            'Warning: %s was read as %s, as in "%s". If that is wrong, save it as UTF-8.',
            path,
            file.encoding,
            tidy(encoding_example(text.split("\n"))),
        )
    return text


@contextmanager
def open_text(path: Path, encoding: str | None = None) -> Iterator[OpenText]:
    """The encoding is detected, unless `encoding` names it."""
    try:
        with ExitStack() as stack:
            file = _open(path, stack)
            encoding = _codec(encoding) if encoding else detect_encoding(_sample(file))
            file.seek(0)
            text = stack.enter_context(io.TextIOWrapper(file, encoding, "surrogateescape"))
            yield OpenText(encoding, _pieces(path, text))
    except FileNotFoundError as error:
        raise SetupError(f"{path} does not exist. Check the path.") from error
    except IsADirectoryError as error:
        raise SetupError(f"{path} is a folder. Pass a file in it.") from error
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise SetupError(
            f"{path} is a damaged or cut-short gzip file. Copy or compress it again."
        ) from error
    except UnicodeError as error:
        raise SetupError(f"{path} is not valid {encoding}. Save it again as UTF-8.") from error
    except OSError as error:
        raise SetupError(f"cannot read {path}: {error.strerror}.") from error


def whole_lines(pieces: Iterable[str]) -> Iterator[str]:
    """Put back together the lines that `open_text` cut."""
    parts: list[str] = []
    for piece in pieces:
        parts.append(piece)
        if piece.endswith("\n"):
            yield "".join(parts)
            parts.clear()
    if parts:
        yield "".join(parts)


def format_suffix(path: Path) -> str:
    """The suffix that names the format: ".csv" for "Captions.CSV.gz"."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def tidy(text: str) -> str:
    """One line with single spaces and composed accents, and nothing invisible."""
    text = " ".join(text.split())
    if text.isascii() and text.isprintable():
        return text
    return " ".join(unicodedata.normalize("NFC", _INVISIBLE.sub("", text)).split())


def _open(path: Path, stack: ExitStack) -> IO[bytes]:
    file: IO[bytes] = stack.enter_context(path.open("rb"))
    if not file.seekable():  # a pipe, whose start is needed twice
        pipe, file = file, stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        shutil.copyfileobj(pipe, file)
    if _start(file).startswith(b"\x1f\x8b"):
        file = cast(IO[bytes], stack.enter_context(gzip.GzipFile(fileobj=file, mode="rb")))
    start = _start(file)
    for signature, what in _NOT_TEXT.items():
        if start.startswith(signature):
            raise SetupError(f"{path} is {what}.")
    return file


def _start(file: IO[bytes]) -> bytes:
    file.seek(0)
    start = file.read(8)
    file.seek(0)
    return start


def _sample(file: IO[bytes]) -> bytes:
    """The start, and the next blocks that are not ASCII: the first accent may come very late."""
    blocks = iter(partial(file.read, _BLOCK_SIZE), b"")
    first = next(blocks, b"")
    # The second byte of a Chinese or Japanese character may be ASCII, and begin a block.
    telling = (
        x for before, x in pairwise(chain([first], blocks)) if not (before[-1:] + x).isascii()
    )
    return first + b"".join(islice(telling, _SAMPLE_BLOCKS))


def _codec(name: str) -> str:
    try:
        "".encode(name)  # unlike `lookup`, it refuses "base64"
    except (LookupError, ValueError):
        raise SetupError(
            f'there is no encoding "{name}". Give a name such as utf-8, cp1250 or gbk.'
        ) from None
    return codecs.lookup(name).name


def _pieces(path: Path, text: io.TextIOWrapper) -> Iterator[str]:
    line = 1
    while piece := text.readline(_PIECE_LENGTH):
        if "\0" in piece:
            raise SetupError(
                f"{path}, line {line}: a NUL byte, as in binary data. "
                "Remove it, or pass a text file."
            )
        if not piece.isascii():
            if _UNDECODED.search(piece):
                raise SetupError(
                    f"{path}, line {line}: not valid {text.encoding}. Save the file as UTF-8. "
                    "For a file of sentences, --encoding can name another encoding."
                )
            piece = piece.lstrip("\ufeff")  # files joined by `cat` keep each one's BOM
        yield piece
        line += piece.endswith("\n")
