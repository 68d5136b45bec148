"""Files that say something of each photo: rows, records, JSON by photo, COCO's and Karpathy's."""

from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from gatecap.errors import SetupError
from gatecap_trainer.readers.fields import ID_FIELDS, NAME_FIELDS, field
from gatecap_trainer.readers.formats import Json, parse
from gatecap_trainer.readers.photo_index import Photo
from gatecap_trainer.readers.tables import Table
from gatecap_trainer.readers.text import read_text

Records = Iterator[tuple[Photo, dict[str, Any]]]


def read_by_photo(path: Path, names: Collection[str]) -> Records:
    """`names` are those of the wanted field. In JSON by photo, a value is under the first."""
    first, *_ = names
    content = parse(path, read_text(path), (*NAME_FIELDS, *ID_FIELDS, *names), lambda _: True)
    if isinstance(content, Table):
        if content.rows and not content.header:
            raise SetupError(f'{path} has no header. Head its columns "file_name" and "{first}".')
        for row in content.rows:
            yield _photo_of(record := content.record(row), f"{path}, line {row.line}"), record
        return
    document = content.value if isinstance(content, Json) else []
    if not isinstance(document, dict) or Photo.from_record(document):
        yield from photo_records(path, document)
    elif (annotations := field(document, "annotations")) is not None:
        images = photo_records(path, field(document, "images") or [])
        named = {photo.image_id: photo for photo, _ in images if photo.image_id}
        for photo, record in photo_records(path, annotations):
            yield named.get(photo.image_id or str(photo), photo), record
    elif images := field(document, "images"):
        yield from photo_records(path, images)
    else:
        yield from ((Photo.from_key(key), {first: value}) for key, value in document.items())


def photo_records(path: Path, records: Any) -> Records:
    """Each JSON record with the photo that it is about."""
    for number, record in enumerate(records if isinstance(records, list) else [records], 1):
        yield _photo_of(record, f"{path}, entry {number}"), record


def _photo_of(record: Any, where: str) -> Photo:
    if not isinstance(record, dict) or (photo := Photo.from_record(record)) is None:
        raise SetupError(
            f'{where}: {str(record)[:60]} names no photo. Give it a "file_name" or an "image_id".'
        )
    return photo
