"""Text from a file however it was saved: gzip, a BOM, UTF-16, Windows-1252, any line ending."""

import codecs
import gzip
import io
import re
import unicodedata
import zlib
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path

from gatecap.errors import SetupError

_PIECE_LENGTH = 1 << 16
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),  # before UTF-16's mark, which it starts with
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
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
# Nearly any bytes decode as Windows-1252. These patterns arise when they were something else:
# Cyrillic or East Asian text gives long accented runs, Mac and DOS text gives symbols in words.
_NOT_WESTERN = re.compile(r"[À-ÿ]{4}|[a-z][ƒˆŽŠŸŒ‡‰˜]|[a-z][‚„†‹›¡¢£¤¥§][a-z]|\ufffd")


def read_text(path: Path) -> str:
    """The whole file, with every line ending as "\\n"."""
    return "".join(read_pieces(path))


def read_pieces(path: Path) -> Iterator[str]:
    """The file line by line, with a very long line cut into several pieces."""
    line = 1
    try:
        with ExitStack() as stack:
            text = _open(path, stack)
            while piece := text.readline(_PIECE_LENGTH):
                if "\0" in piece:
                    raise SetupError(
                        f"{path}, line {line}: a NUL byte, as in binary data. "
                        "Remove it, or pass a text file."
                    )
                if not piece.isascii():
                    if _UNDECODED.search(piece):
                        piece = _as_windows_1252(piece, f"{path}, line {line}")
                    piece = piece.lstrip("\ufeff")  # files joined by `cat` keep each one's BOM
                yield piece
                line += piece.endswith("\n")
    except FileNotFoundError as error:
        raise SetupError(f"{path} does not exist. Check the path.") from error
    except IsADirectoryError as error:
        raise SetupError(f"{path} is a folder. Pass a file in it.") from error
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise SetupError(
            f"{path} is a damaged or cut-short gzip file. Copy or compress it again."
        ) from error
    except UnicodeError as error:
        raise SetupError(f"{path} is damaged UTF-16 or UTF-32. Save it again as UTF-8.") from error
    except OSError as error:
        raise SetupError(f"cannot read {path}: {error.strerror}.") from error


def whole_lines(pieces: Iterable[str]) -> Iterator[str]:
    """Put back together the lines that `read_pieces` cut."""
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


def _open(path: Path, stack: ExitStack) -> io.TextIOWrapper:
    # Peeking in place of seeking lets the path be a pipe.
    file: io.BufferedReader | gzip.GzipFile = stack.enter_context(path.open("rb"))
    if file.peek(2).startswith(b"\x1f\x8b"):
        file = stack.enter_context(gzip.GzipFile(fileobj=file))
    start = file.peek(1024)[:1024]
    for signature, what in _NOT_TEXT.items():
        if start.startswith(signature):
            raise SetupError(f"{path} is {what}.")
    encoding = _encoding(start)
    errors = "surrogateescape" if encoding == "utf-8" else "strict"
    return stack.enter_context(io.TextIOWrapper(file, encoding, errors))


def _encoding(start: bytes) -> str:
    for mark, encoding in _MARKS:
        if start.startswith(mark):
            return encoding
    # UTF-16 with no mark shows itself by the zero half of each space and Latin letter.
    even, odd = start[::2].count(0), start[1::2].count(0)
    if max(even, odd) > len(start) / 20 + 4 * min(even, odd):
        return "utf-16-be" if even > odd else "utf-16-le"
    return "utf-8"


def _as_windows_1252(piece: str, where: str) -> str:
    text = piece.encode("utf-8", "surrogateescape").decode("cp1252", "replace")
    if odd := _NOT_WESTERN.search(text):
        shown = text[max(odd.start() - 15, 0) : odd.end() + 15].strip()
        raise SetupError(
            f'{where}: the encoding is neither UTF-8 nor Windows-1252, which gives "{shown}". '
            "Save the file as UTF-8."
        )
    return text
