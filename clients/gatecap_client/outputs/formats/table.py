"""CSV, written for a spreadsheet and read back as the spreadsheet saved it."""

import codecs
import csv
import io
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import zip_longest
from typing import Any

from gatecap import Caption, DetectedObject, Word
from gatecap.text.spreadsheets import FORMULA, as_text
from gatecap.text.tokenizer import SCRIPT_TOKENIZER, spaced_out
from gatecap_client.escaping import printable
from gatecap_client.outputs.formats.base import (
    NAME,
    REVIEW_STATE,
    SENTENCE,
    Row,
    RowError,
    RowFormat,
)
from gatecap_client.outputs.formats.reading import decoded
from gatecap_client.results import Result

FORMAT_1_COLUMNS = (
    *("file_name", "text", "objects", "gates", "probabilities", "familiarity"),
    *("warnings", "model", "error"),
)
_COLUMNS = (*FORMAT_1_COLUMNS, "confidence", SENTENCE)
# A file that lacks one of these gets it when there is something to put in it.
_ADDED_WHEN_NEEDED = ("confidence", SENTENCE, REVIEW_STATE)
_HEADER = re.compile(rf'^(?:.*([,;\t|]))?[ "]*{NAME}[ "]*([,;\t|])?', re.IGNORECASE | re.MULTILINE)


class Csv(RowFormat):
    file_mark = codecs.BOM_UTF8  # Without it, Excel reads the file in a legacy code page.
    lists_failures = has_sentence = True

    def __init__(self) -> None:
        self.layout = {"above": "", "delimiter": ",", "columns": list(_COLUMNS)}

    @property
    def header(self) -> bytes:
        headings = (column.partition("\0")[0] for column in self.layout["columns"])
        return str(self.layout["above"]).encode() + self._line(headings)

    def row(self, result: Result) -> Row:
        name = result.photo.name
        # Unlike the usual apostrophe, "./" leaves the cell a path that still opens the photo.
        cells: Row = {NAME: f"./{name}" if FORMULA.match(name) else name, "error": result.error}
        if caption := result.caption:
            cells |= {
                "text": caption.text,
                "objects": ", ".join(found.label for found in caption.objects),
                "gates": " ".join(str(x.gate) for x in caption.words if x.gate is not None),
                "probabilities": " ".join(str(word.probability) for word in caption.words),
                "familiarity": caption.familiarity,
                "warnings": "; ".join(caption.warnings),
                "model": caption.model,
                "confidence": caption.confidence,
                SENTENCE: caption.sentence,
                REVIEW_STATE: result.review and result.review.state,
            }
        return {column: _inert(cell) for column, cell in cells.items() if cell is not None}

    def encode(self, content: bytes) -> bytes:
        return self._line(map(json.loads(content).get, self.layout["columns"]))

    def make_room_for(self, row: Row) -> bool:
        columns = self.layout["columns"]
        missing = [x for x in _ADDED_WHEN_NEEDED if x in row and x not in columns]
        self.layout = self.layout | {"columns": columns + missing}
        return bool(missing)

    def read(self, data: bytes) -> Iterator[Row]:
        if not (text := decoded(data)).strip():
            return
        text = text if "\n" in text else text.replace("\r", "\n")
        if not (header := _HEADER.search(text)):
            raise RowError(f"it has no column named {NAME}")
        above, delimiter = text[: header.start()], header[2] or header[1] or ","
        table = io.StringIO(text[header.start() :], newline="")
        reader = csv.reader(table, delimiter=delimiter, skipinitialspace=True, strict=True)
        try:
            columns = _keys(next(reader))
            if missing := [column for column in (NAME, "text") if column not in columns]:
                raise RowError(f"it has no column named {missing[0]}")
            self.layout = {"above": above, "delimiter": delimiter, "columns": columns}
            for cells in reader:
                if any(cells[len(columns) :]):
                    raise csv.Error("it has more cells than there are headings")
                if any(cell.strip() for cell in cells) and _keys(cells) != columns:
                    yield dict(zip_longest(columns, cells[: len(columns)], fillvalue=""))
        except csv.Error as error:
            line = above.count("\n") + reader.line_num
            raise RowError(f"line {line} is not valid CSV ({error})") from error

    def as_before(self, row: Row, stored: Row) -> Row:
        return stored | {key: x for key, x in row.items() if x != str(stored.get(key, ""))}

    def text(self, row: Row) -> str | None:
        return super().text(row) or ""

    def plain(self, text: str) -> str:
        return super().plain(text[1:] if text[:1] == "'" and FORMULA.match(text, 1) else text)

    def caption(self, row: Row) -> Caption | None:
        """The file does not say which words are objects, nor the objects' scores."""
        text = self.plain(self.text(row) or "")
        try:
            gates, chances = (_numbers(row.get(key)) for key in ("gates", "probabilities"))
            (familiarity, *_), (confidence, *_) = (
                [*_numbers(row.get(key)), None] for key in ("familiarity", "confidence")
            )
            gated: Sequence[float | None] = [*gates] or [None] * len(chances)
            spaced = text if len(text.split()) == len(chances) else spaced_out(text)
            parts = zip(spaced.split(), gated, chances, strict=True)
            words = tuple(Word(word, gate, chance, False) for word, gate, chance in parts)
        except ValueError:
            return None
        labels, warnings = str(row.get("objects", "")), str(row.get("warnings", ""))
        objects = tuple(DetectedObject(label, 0) for label in labels.split(", ") if label)
        notes = tuple(filter(None, warnings.split("; ")))
        model = str(row.get("model", ""))
        sentence = self.plain(str(row.get(SENTENCE) or "")) or None
        if sentence and SCRIPT_TOKENIZER.split(sentence) != SCRIPT_TOKENIZER.split(text):
            sentence = text  # One of them was edited.
        return Caption(text, words, objects, notes, model, familiarity, confidence, sentence)

    def _line(self, cells: Iterable[object]) -> bytes:
        line = io.StringIO()
        delimiter = self.layout["delimiter"]
        csv.writer(line, delimiter=delimiter, quoting=csv.QUOTE_NONNUMERIC).writerow(cells)
        return line.getvalue().encode()


def _keys(headings: list[str]) -> list[str]:
    """One for each column, though the user's may share a heading or have none."""
    keys: list[str] = []
    for index, heading in enumerate(headings):
        if (usual := heading.strip().lower()) in (*_COLUMNS, REVIEW_STATE):
            heading = usual
        keys.append(f"{heading}\0{index}" if heading in keys else heading)
    return keys


def _numbers(cell: Any) -> list[float]:
    return [float(part.replace(",", ".")) for part in str("" if cell is None else cell).split()]


def _inert(cell: Any) -> Any:
    if not isinstance(cell, str):
        return cell
    return printable(as_text(cell))
