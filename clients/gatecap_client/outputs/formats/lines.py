"""Formats with a line of text or JSON for each photo."""

import json
import re
from collections.abc import Iterator

from gatecap import Caption
from gatecap_client.escaping import printable
from gatecap_client.outputs.formats.base import NAME, REVIEW_STATE, TAG, Row, RowError, RowFormat
from gatecap_client.outputs.formats.reading import decoded, json_rows
from gatecap_client.outputs.formats.text_sidecar import with_trigger, without_trigger
from gatecap_client.results import NO_CAPTION, Photo, Result

_NOT_UTF8 = re.compile("[\ud800-\udfff]")


class Text(RowFormat):
    def row(self, result: Result) -> Row:
        return {key: printable(value) for key, value in super().row(result).items()}

    def encode(self, content: bytes, tag: str = "") -> bytes:
        row = json.loads(content)
        return f"{row[NAME]}\t{row.get('text', '')}\n".encode()

    def read(self, data: bytes) -> Iterator[Row]:
        for number, line in enumerate(decoded(data).splitlines(), 1):
            name, tab, text = line.partition("\t")
            if tab:
                yield {NAME: name, "text": text}
            elif line.strip():
                raise RowError(f"line {number} has no tab between a name and a caption")


class JsonLines(RowFormat):
    lists_failures = has_sentence = True
    tag_key = TAG
    other_keys = (
        *(x for x in NO_CAPTION.to_dict() if x != "text"),
        "error",
        REVIEW_STATE,
    )

    def row(self, result: Result) -> Row:
        return result.to_dict()

    def read(self, data: bytes) -> Iterator[Row]:
        return json_rows(data)

    def caption(self, row: Row) -> Caption | None:
        try:
            caption = Caption.from_dict(row)
            return caption if self.is_untouched(row) else None
        except (AttributeError, KeyError, TypeError, ValueError):
            return None

    def is_untouched(self, row: Row) -> bool:
        return "".join(row["text"].split()) == "".join(word["word"] for word in row["words"])


class ImageFolder(RowFormat):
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

    def remark(self, photo: Photo) -> str | None:
        if photo.path.suffix.lower() in (".heic", ".heif", ".hif"):
            return "`datasets` cannot open HEIC. Convert it to JPEG or PNG."
        return None

    def row(self, result: Result) -> Row:
        row = super().row(result)
        return row | {"text": with_trigger(self._trigger, row["text"])} if result.caption else row

    def read(self, data: bytes) -> Iterator[Row]:
        return json_rows(data)

    def plain(self, text: str) -> str:
        return without_trigger(self._trigger, super().plain(text))
