"""A user's own table, which stays as it was saved but for one column and a few new ones."""

import codecs
import csv
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from gatecap import Caption, DetectedObject
from gatecap.display import as_sentence
from gatecap_client.outputs.formats.base import Contents, Row, keywords_of
from gatecap_client.outputs.formats.table import Csv, inert
from gatecap_client.results import NO_CAPTION, Result


class Sheet(Csv):
    """The new columns are named after the text's, such as "Alt text keywords"."""

    appends = False
    text_is_sentence = True
    file_mark = b""

    def __init__(self, file_column: str, text_column: str) -> None:
        super().__init__()
        self.name_key, self.text_key = file_column, text_column
        added = [
            f"{text_column} {x}" for x in ("keywords", "confidence", "warnings", "review", "id")
        ]
        self._keywords, self._confidence, self._warnings, self.review_key, self.tag_key = added
        self.other_keys = added[:-1]
        self.layout |= {"columns": [file_column], "encoding": "utf-8-sig"}

    def row(self, result: Result) -> Row:
        caption = result.caption or NO_CAPTION
        keywords = keywords_of(caption)
        state = result.review and result.review.state
        cells = {
            self.text_key: as_sentence(caption),
            self._keywords: ", ".join(keywords),
            self._confidence: caption.confidence,
            self._warnings: "; ".join(filter(None, (result.error, *caption.warnings))),
            self.review_key: None if state == "kept" else state,
        }
        return {key: inert(cell) for key, cell in cells.items() if cell not in (None, "")}

    def caption(self, row: Row) -> Caption | None:
        """Only a row that gatecap filled has a tag."""
        if not row.get(self.tag_key):
            return None
        labels, notes = (str(row.get(key, "")) for key in (self._keywords, self._warnings))
        objects = tuple(DetectedObject(label, 1) for label in labels.split(", ") if label)
        warnings = tuple(filter(None, notes.split("; ")))
        text, confidence = self.plain(self.text(row) or ""), None
        with suppress(ValueError):
            confidence = float(str(row.get(self._confidence)).replace(",", "."))
        return Caption(text, (), objects, warnings, "", confidence=confidence)

    def make_room_for(self, row: Row) -> bool:
        before = self.layout
        try:
            "".join(map(str, (self.text_key, *row.values()))).encode(before["encoding"])
        except UnicodeEncodeError:
            self.layout = before | {"encoding": "utf-8-sig"}
        return super().make_room_for(row) or self.layout != before

    def document(self, contents: Contents) -> Iterator[bytes]:
        lines = map(bytes.decode, super().document(contents))
        return codecs.iterencode(lines, self.layout["encoding"])

    def _wanted(self, row: Row) -> Iterable[str]:
        return (self.text_key, *self.other_keys, self.tag_key)

    def _style(self, header: str, encoding: str) -> dict[str, Any]:
        is_quoted = header.startswith('"') and header.rstrip().endswith('"')
        return {
            "encoding": encoding,
            "quoting": csv.QUOTE_ALL if is_quoted else csv.QUOTE_MINIMAL,
            "newline": header[len(header.rstrip("\r\n")) :] or "\n",
        }
