"""Formats with a line for each photo."""

import codecs
import csv
import io
import re
from collections.abc import Iterable

from gatecap_client.escaping import json_line, printable
from gatecap_client.outputs.formats.base import Format
from gatecap_client.outputs.formats.text_sidecar import with_trigger
from gatecap_client.results import Photo, Result

_FORMULA = re.compile(r"\s*[-+=@－＋＝＠]")
_NOT_UTF8 = re.compile("[\ud800-\udfff]")


class Text(Format):
    def render(self, result: Result) -> bytes:
        if result.caption is None:
            return b""
        return f"{printable(result.photo.name)}\t{printable(result.caption.text)}\n".encode()


class JsonLines(Format):
    def render(self, result: Result) -> bytes:
        return json_line(result.to_dict())


class ImageFolder(Format):
    """Hugging Face's `metadata.jsonl`. One row that `datasets` cannot follow breaks them all."""

    needs_photos = True

    def __init__(self, trigger: str = "") -> None:
        self._trigger = trigger

    def objection(self, photo: Photo) -> str | None:
        if _NOT_UTF8.search(photo.name):
            return "`datasets` cannot load a file whose name is not UTF-8. Rename it."
        if "\\" in photo.name or "::" in photo.name:
            return "`datasets` cannot load a file with a backslash or :: in its name. Rename it."
        return None

    def render(self, result: Result) -> bytes:
        if result.caption is None:
            return b""
        text = with_trigger(self._trigger, result.caption.text)
        return json_line({"file_name": result.photo.name, "text": text})


def _row(cells: Iterable[object]) -> bytes:
    line = io.StringIO()
    csv.writer(line, quoting=csv.QUOTE_NONNUMERIC).writerow(cells)
    return line.getvalue().encode()


class Csv(Format):
    _COLUMNS = (
        *("file_name", "text", "objects", "gates", "probabilities", "familiarity"),
        *("warnings", "model", "error"),
    )
    header = _row(_COLUMNS)
    file_mark = codecs.BOM_UTF8  # Without it, Excel reads the file in a legacy code page.

    def render(self, result: Result) -> bytes:
        name = result.photo.name
        # Unlike the usual apostrophe, "./" leaves the cell a path that still opens the photo.
        cells: dict[str, str | float | None] = {
            "file_name": f"./{name}" if _FORMULA.match(name) else name,
            "error": result.error,
        }
        if caption := result.caption:
            cells |= {
                "text": caption.text,
                "objects": ", ".join(found.label for found in caption.objects),
                "gates": " ".join(str(x.gate) for x in caption.words if x.gate is not None),
                "probabilities": " ".join(str(word.probability) for word in caption.words),
                "familiarity": caption.familiarity,
                "warnings": "; ".join(caption.warnings),
                "model": caption.model,
            }
        return _row(_inert(cells.get(column)) for column in self._COLUMNS)


def _inert(cell: str | float | None) -> str | float | None:
    if not isinstance(cell, str):
        return cell
    return printable(f"'{cell}" if _FORMULA.match(cell) else cell)
