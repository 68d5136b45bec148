"""How many of each object a photo shows, from JSON by photo or from records with "objects"."""

import math
from collections import Counter
from pathlib import Path
from typing import Any

from gatecap.errors import SetupError
from gatecap_trainer.readers.fields import field, quoted
from gatecap_trainer.readers.json_files import parse_json
from gatecap_trainer.readers.photo_index import Photo, PhotoIndex, photo_records
from gatecap_trainer.readers.tags import TAG_FIELDS
from gatecap_trainer.readers.text import read_text, tidy

Counts = dict[str, float]


def read_counts(path: Path) -> PhotoIndex[Counts]:
    """Of two entries for one photo, the later stands."""
    document = parse_json(path, read_text(path))
    if isinstance(document, dict) and field(document, *TAG_FIELDS) is None:
        entries = [(Photo.from_key(key), value) for key, value in document.items()]
    else:
        entries = []
        for photo, record in photo_records(path, document):
            if (value := field(record, *TAG_FIELDS)) is None:
                raise SetupError(f'{path}, photo "{photo}": no "objects" among {quoted(record)}.')
            entries.append((photo, value))
    counts = {photo: _counts(f'{path}, photo "{photo}"', value) for photo, value in entries}
    if not any(counts.values()):
        raise SetupError(f"{path} names no object. Give each photo's objects with their counts.")
    return PhotoIndex(path, counts)


def _counts(where: str, value: Any) -> Counts:
    if isinstance(value, list) and all(isinstance(name, str) for name in value):
        value = Counter(value)
    if not isinstance(value, dict) or not all(map(_is_count, value.values())):
        raise SetupError(
            f'{where}: {str(value)[:60]} is not counts of objects, such as {{"dog": 2, "boat": 1}}.'
        )
    counts: Counts = {}
    for written, count in value.items():
        if count and (name := tidy(written).lower()):
            counts[name] = counts.get(name, 0) + count
    return counts


def _is_count(value: Any) -> bool:
    return isinstance(value, int | float) and 0 <= value < math.inf
