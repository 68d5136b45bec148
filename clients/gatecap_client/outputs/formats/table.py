"""CSV, written for a spreadsheet and read back as the spreadsheet saved it."""

import codecs
import csv
import io
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice, zip_longest
from typing import Any

from gatecap import Caption, DetectedObject, Word
from gatecap.images.names import folded
from gatecap.text.encoding import detect_encoding
from gatecap.text.spreadsheets import FORMULA, as_text
from gatecap.text.tokenizer import SCRIPT_TOKENIZER, spaced_out
from gatecap_client.escaping import printable
from gatecap_client.outputs.formats.base import (
    NAME,
    REVIEW_STATE,
    SENTENCE,
    TAG,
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
_GAINED_REVIEWS = "gained reviews"  # in the layout, until someone else saves the file
_DELIMITERS = ",;\t|"
_TITLE_ROWS = 30  # how far down the headings may be


class Csv(RowFormat):
    file_mark = codecs.BOM_UTF8  # Without it, Excel reads the file in a legacy code page.
    lists_failures = has_sentence = True
    tag_key = TAG
    other_keys: Sequence[str] = (*_COLUMNS[2:], REVIEW_STATE)

    def __init__(self) -> None:
        self.layout = {"above": "", "delimiter": ",", "columns": list(_COLUMNS)}

    @property
    def header(self) -> bytes:
        headings = (column.rpartition("\0")[2] for column in self.layout["columns"])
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
        return {column: inert(cell) for column, cell in cells.items() if cell is not None}

    def encode(self, content: bytes, tag: str = "") -> bytes:
        row = json.loads(content)
        return self._line(map((row | {self.tag_key: tag}).get, self._keys()) if row else ())

    def make_room_for(self, row: Row) -> bool:
        keys = self._keys()
        missing = [x for x in self._wanted(row) if x not in keys]
        self.layout = self.layout | {"columns": self.layout["columns"] + missing}
        self.layout |= {_GAINED_REVIEWS: True} if REVIEW_STATE in missing else {}
        return bool(missing)

    def without_review_column(self) -> Any:
        layout = self.layout | {"columns": [x for x in self.layout["columns"] if x != REVIEW_STATE]}
        return layout if layout.pop(_GAINED_REVIEWS, False) else None

    def read(self, data: bytes) -> Iterator[Row]:
        if data.startswith((b"PK\3\4", b"\xd0\xcf\x11\xe0")):
            raise RowError("it is a workbook; save the sheet as CSV")
        encoding = detect_encoding(data)
        lines = list(io.StringIO(decoded(data, "The sheet", encoding), newline=""))
        if not any(line.strip() for line in lines):
            return
        start, delimiter = self._find_headings(lines)
        is_spaced = bool(
            re.search(f'[{delimiter}] +"|^[^{delimiter}]*[{delimiter}] ', lines[start])
        )
        reader = csv.reader(
            lines[start:], delimiter=delimiter, skipinitialspace=is_spaced, strict=True
        )
        try:
            headings = next(reader)
            above, columns = "".join(lines[:start]), self._columns(headings)
            self.layout = {"above": above, "delimiter": delimiter, "columns": columns}
            self.layout |= self._style(lines[start], encoding)
            keys = self._keys()
            for cells in reader:
                if any(cells[len(keys) :]):
                    raise csv.Error("it has more cells than there are headings")
                yield dict(zip_longest(keys, cells[: len(keys)], fillvalue="")) if cells else {}
        except csv.Error as error:
            raise RowError(f"line {start + reader.line_num} is not valid CSV ({error})") from error

    def name(self, row: Row) -> str:
        """Files that were joined repeat their headings."""
        return "" if _heading(name := super().name(row)) == _heading(self.name_key) else name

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

    def _wanted(self, row: Row) -> Iterable[str]:
        """The columns that a file gains for this row."""
        return [TAG, *(key for key in _ADDED_WHEN_NEEDED if key in row)]

    def _style(self, header: str, encoding: str) -> dict[str, Any]:
        """What else to keep of how the file was saved."""
        if self.text_key not in self._keys():
            raise RowError(f"it has no column named {self.text_key}")
        return {}

    def _keys(self) -> list[str]:
        return [column.rpartition("\0")[0] or column for column in self.layout["columns"]]

    def _columns(self, headings: Sequence[str]) -> list[str]:
        """A unique key for each column, followed by a NUL and its heading if that differs."""
        known = {
            _heading(key): key
            for key in (self.name_key, self.text_key, self.tag_key, *self.other_keys)
        }
        keys: list[str] = []
        for index, heading in enumerate(headings):
            key = known.get(_heading(heading), heading)
            keys.append(f"{key}\1{index}" if key in keys or not key else key)
        return [
            x if x == heading else f"{x}\0{heading}"
            for x, heading in zip(keys, headings, strict=True)
        ]

    def _find_headings(self, lines: Sequence[str]) -> tuple[int, str]:
        """The line on which they start, and the delimiter. A title may stand above them."""
        rows = []
        for delimiter in _DELIMITERS:
            reader, start = csv.reader(lines, delimiter=delimiter, skipinitialspace=True), 0
            with suppress(csv.Error):
                for cells in islice(reader, _TITLE_ROWS):
                    is_header = _heading(self.name_key) in map(_heading, cells)
                    rows.append(((is_header, sum(map(bool, cells)), -start), delimiter, cells))
                    start = reader.line_num
        (is_header, _, above), delimiter, cells = max(
            rows, key=lambda row: row[0], default=((False, 0, 0), ",", [])
        )
        if not is_header:
            headings = ", ".join(f'"{cell[:40]}"' for cell in cells if cell)
            raise RowError(f'it has no column named "{self.name_key}". Its headings are {headings}')
        return -above, delimiter

    def _line(self, cells: Iterable[object]) -> bytes:
        line, layout = io.StringIO(), self.layout
        quoting = layout.get("quoting", csv.QUOTE_NONNUMERIC)
        csv.writer(line, delimiter=layout["delimiter"], quoting=quoting).writerow(cells)
        return (line.getvalue().removesuffix("\r\n") + str(layout.get("newline", "\r\n"))).encode()


def _heading(heading: str) -> str:
    """A key that is the same for "file_name" and "File Name"."""
    return re.sub(r"[\s_]", "", folded(heading))


def _numbers(cell: Any) -> list[float]:
    return [float(part.replace(",", ".")) for part in str("" if cell is None else cell).split()]


def inert(cell: Any) -> Any:
    if not isinstance(cell, str):
        return cell
    return printable(as_text(cell))
