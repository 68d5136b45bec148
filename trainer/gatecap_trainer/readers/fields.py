"""The usual names of columns and JSON fields, and finding one however it is typed."""

import re
from collections.abc import Collection, Iterable, Mapping
from functools import lru_cache
from typing import Any

from gatecap_trainer.readers.text import tidy

NAME_FIELDS = (
    *("file_name", "file", "path", "file_path", "image_path", "image_name"),
    *("image", "img", "photo", "picture"),
)
ID_FIELDS = ("image_id", "photo_id", "id")
PHOTO_SUFFIX = re.compile(r"\.(jpe?g|jfif|png|webp|gif|bmp|tiff?|hei[cf]|avif|jp2|p[bgp]m)$", re.I)
SENTENCE_FIELDS = (
    *("caption", "captions", "sentence", "sentences", "text"),
    *("description", "descriptions", "comment", "alt_text"),
)
TAG_FIELDS = (
    *("tags", "tag", "labels", "label", "objects", "object", "keywords"),
    *("categories", "category", "classes", "class", "class_name", "label_name"),
)


@lru_cache(maxsize=1024)
def field_key(name: str) -> str:
    """A key that is the same for "file_name", "File Name" and "fileName"."""
    return re.sub(r"[\s_-]", "", tidy(name).casefold())


def field(record: Mapping[str, Any], *names: str) -> Any:
    """The value under the first of `names` that the record has, or None."""
    keyed = {field_key(name): value for name, value in record.items() if value is not None}
    return next((keyed[key] for key in map(field_key, names) if key in keyed), None)


def places(header: Iterable[str], names: Collection[str]) -> list[int]:
    """Where the header has one of `names`."""
    keys = {field_key(name) for name in names}
    return [place for place, name in enumerate(header) if field_key(name) in keys]


def quoted(names: Iterable[str], most: int = 12) -> str:
    """A list for a message."""
    shown = [f'"{name[:40]}"' for name in names if name]
    return ", ".join(shown[:most]) + (", ..." if len(shown) > most else "")
