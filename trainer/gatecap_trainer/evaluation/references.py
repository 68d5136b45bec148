"""Reference captions by photo."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gatecap.errors import SetupError
from gatecap.text.vocabulary import split_words
from gatecap_trainer.readers.fields import field
from gatecap_trainer.readers.json_files import parse_json
from gatecap_trainer.readers.layouts import Layout, layout_of
from gatecap_trainer.readers.photo_index import (
    ID_FIELDS,
    NAME_FIELDS,
    Photo,
    PhotoIndex,
    photo_records,
)
from gatecap_trainer.readers.sentences import SENTENCE_FIELDS, sentence_in
from gatecap_trainer.readers.tables import read_table
from gatecap_trainer.readers.text import read_text, tidy


@dataclass(frozen=True)
class References:
    """What each photo's caption is held to: people's captions, or the names of its subject."""

    index: PhotoIndex[list[str]]
    kind: str = "references"  # for messages

    def for_photo(self, relative_path: str) -> list[str] | None:
        return self.index.get(Photo(relative_path))


def read_references(path: Path) -> References:
    """From a COCO captions file, JSON by photo, or rows or records of a photo and its caption."""
    captions: dict[Photo, list[str]] = defaultdict(list)
    for photo, value in _entries(path):
        for text in map(sentence_in, value if isinstance(value, list) else [value]):
            if not isinstance(text, str):
                raise SetupError(
                    f'{path}, photo "{photo}": expected a "caption" and found {str(text)[:40]}. '
                    "Pass a file of reference captions."
                )
            if split_words(text):
                captions[photo].append(tidy(text))
    if not captions:
        raise SetupError(f"{path} holds no captions. Pass a file of reference captions.")
    return References(PhotoIndex(path, captions))


def _entries(path: Path) -> Iterator[tuple[Photo, Any]]:
    text = read_text(path)
    lines = [f"{line}\n" for line in text.split("\n")]
    if layout_of(path, lines[:50], is_table=lambda: True) is Layout.JSON:
        document = parse_json(path, text)
    else:
        table = read_table(path, lines, NAME_FIELDS + ID_FIELDS + SENTENCE_FIELDS)
        if table.sample and not table.header:
            raise SetupError(f'{path} has no header. Head its columns "file_name" and "caption".')
        document = [dict(zip(table.header, row.cells, strict=False)) for row in table.rows]

    photos: dict[str | None, Photo] = {}
    if isinstance(document, dict):
        if field(document, "annotations") is None and field(document, "images"):  # Karpathy's
            document = {"annotations": field(document, "images")}
        if field(document, "annotations") is None:
            yield from ((Photo.from_key(key), value) for key, value in document.items())
            return
        images = photo_records(path, field(document, "images") or [])
        photos = {photo.image_id: photo for photo, _ in images if photo.image_id}
        document = field(document, "annotations")
    for photo, record in photo_records(path, document):
        yield photos.get(photo.image_id or photo.name, photo), field(record, *SENTENCE_FIELDS)
