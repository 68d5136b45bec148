"""A list of paths on standard input, as `find`, an editor or PowerShell writes it."""

import codecs
import os
import sys
from collections.abc import Iterator
from io import BufferedIOBase

from gatecap import SetupError
from gatecap.images.formats import detect

_CHUNK = 65536
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8-sig",
}


def read_paths(stream: BufferedIOBase) -> Iterator[str]:
    """Paths as they arrive. They end in NUL if the first ones do, and otherwise in line breaks."""
    pending, by_nul = "", None
    for text in _decoded(stream):
        pending += text
        if by_nul is None and ("\0" in pending or "\n" in pending or "\r" in pending):
            by_nul = "\0" in pending
        if by_nul:
            *paths, pending = pending.split("\0")
            yield from filter(None, paths)
        else:
            *lines, pending = pending.replace("\r", "\n").split("\n")
            yield from filter(None, map(_tidied, lines))
        if len(pending) > _CHUNK:
            raise SetupError("standard input is not a list of paths: one line is far too long")
    if last := pending if by_nul else _tidied(pending):
        yield last


def _decoded(stream: BufferedIOBase) -> Iterator[str]:
    chunk = b""
    while len(chunk) < len(codecs.BOM_UTF32) and (more := stream.read1(_CHUNK)):
        chunk += more
    if image := detect(chunk):
        raise SetupError(
            f"standard input holds a {image.name} image, but `-` reads a list of paths. "
            "Save the image and give its path."
        )
    marked = next((name for mark, name in _MARKS.items() if chunk.startswith(mark)), None)
    errors = "replace" if marked in ("utf-16", "utf-32") else "surrogateescape"
    decoder = codecs.getincrementaldecoder(marked or sys.getfilesystemencoding())(errors)
    while chunk:
        yield decoder.decode(chunk)
        chunk = stream.read1(_CHUNK)
    yield decoder.decode(b"", final=True)


def _tidied(line: str) -> str:
    """A pasted path without its padding or quotes, unless they are part of a real name."""
    if os.path.lexists(line):
        return line
    line = line.strip().lstrip("\ufeff")
    quoted = len(line) > 1 and line[0] == line[-1] and line[0] in "\"'"
    return line[1:-1] if quoted else line
