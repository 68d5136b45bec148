"""Tags per photo, from JSON, JSON Lines, COCO instances and tables."""

import re
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from gatecap.errors import SetupError
from gatecap_trainer.readers.by_photo import photo_records
from gatecap_trainer.readers.fields import ID_FIELDS, NAME_FIELDS, TAG_FIELDS, field, places, quoted
from gatecap_trainer.readers.photo_index import Photo
from gatecap_trainer.readers.tables import Table, looks_like_data

_AMOUNT_FIELDS = ("count", "confidence", "score")
_NO_TAG = ("", "-", "n/a", "#n/a", "nan", "none", "null")
_YES_OR_NO = {"": False, "no": False, "false": False, "yes": True, "true": True, "x": True}

Tags = dict[Photo, list[str]]


def tags_from_json(path: Path, value: Any) -> Tags:
    if isinstance(value, dict) and isinstance(field(value, "annotations"), list):
        return _from_coco(path, value)
    if isinstance(value, dict):
        entries = [(Photo.from_key(key), names) for key, names in value.items()]
    else:
        entries = [
            (photo, _tags_field(path, photo, record))
            for photo, record in photo_records(path, value)
            if "error" not in record  # results serve as tags, and a failed photo has none
        ]
    tags: Tags = defaultdict(list)
    for photo, names in entries:
        tags[photo] += _names(f'{path}, photo "{photo}"', names)
    return tags


def tags_from_table(path: Path, table: Table) -> Tags:
    """A row for each photo or for each tag, or a column of counts for each label."""
    if table.header:
        named = places(table.header, NAME_FIELDS) or places(table.header, ID_FIELDS)
        photo_place, tag_places = (named or [0])[0], places(table.header, TAG_FIELDS)
    else:
        photo_place, tag_places = 0, list(range(1, table.width))
        if not looks_like_data(table.rows[0].cell(0)):
            raise SetupError(
                f"cannot tell the columns of {path} apart; line {table.rows[0].line} has "
                f'{quoted(table.rows[0].cells)}. Head a list of names "name", or tags '
                'for each photo "file_name" and "tags".'
            )
    amount_places = places(table.header, _AMOUNT_FIELDS)
    key_places = {photo_place, *places(table.header, NAME_FIELDS + ID_FIELDS)}

    tags: Tags = defaultdict(list)
    for row in table.rows:
        where = f"{path}, line {row.line}"
        if not row.cell(photo_place):
            raise SetupError(f"{where}: the row names no photo. Fill it in, or remove the row.")
        photo = Photo.from_record(table.record(row)) or Photo.from_key(row.cell(photo_place))
        names = tags[photo]
        if not tag_places:
            columns = [(n, p) for p, n in enumerate(table.header) if n and p not in key_places]
            names += _names(where, {name: row.cell(place) for name, place in columns})
        elif all(_is_present(where, row.cell(place) or 1) for place in amount_places):
            names += _names(where, [n for p in tag_places for n in _split(row.cell(p))])
    return tags


def _tags_field(path: Path, photo: Photo, record: Mapping[str, Any]) -> Any:
    if not places(record, TAG_FIELDS):
        raise SetupError(f'{path}, photo "{photo}": no "tags" among {quoted(record)}. Add them.')
    return field(record, *TAG_FIELDS)


def _from_coco(path: Path, document: Mapping[str, Any]) -> Tags:
    try:
        categories = {str(field(c, "id")): field(c, "name") for c in field(document, "categories")}
        images = field(document, "images") or []
        photos = {str(field(image, "id")): Photo.from_record(image) for image in images}
        tags: Tags = defaultdict(list, {photo: [] for photo in photos.values() if photo})
        for annotation in field(document, "annotations"):
            image_id, category = field(annotation, "image_id"), field(annotation, "category_id")
            photo = photos.get(str(image_id)) or Photo.from_key(image_id)
            tags[photo].append(str(categories[str(category)] or ""))
    except KeyError as error:
        raise SetupError(
            f'{path} has an annotation of category {error}, which "categories" lacks. Add it.'
        ) from error
    except (TypeError, AttributeError) as error:
        raise SetupError(
            f'{path} is not a COCO instances file, which lists "categories" and "annotations". '
            "Pass the instances file, not the captions file."
        ) from error
    return tags


def _names(where: str, value: Any) -> list[str]:
    if value is None:
        return []
    if isinstance(value, str):
        return _split(value)
    if isinstance(value, dict):
        if places(value, TAG_FIELDS) and isinstance(inner := field(value, *TAG_FIELDS), list):
            return _names(where, inner)
        return [name for name, amount in value.items() if _is_present(where, amount)]
    items = value if isinstance(value, list) else [value]
    names = [field(item, "label", "name") if isinstance(item, dict) else item for item in items]
    for item, name in zip(items, names, strict=True):
        if not isinstance(name, str) or name.isdecimal():
            raise SetupError(f"{where}: {str(item)[:40]} is not a name. Give each tag in words.")
    return [name for name in names if name.strip()]


def _split(cell: str) -> list[str]:
    # The brackets and quotes are how pandas saves a list in a cell.
    names = (name.strip(" '\"") for name in re.split(r"[,;|\n]", cell.strip("[]")))
    return [name for name in names if name.lower() not in _NO_TAG]


def _is_present(where: str, amount: Any) -> bool:
    text = "" if amount is None else str(amount).strip().lower()
    try:
        return _YES_OR_NO[text] if text in _YES_OR_NO else float(text.replace(",", ".")) > 0
    except ValueError:
        raise SetupError(
            f'{where}: "{str(amount)[:40]}" is not a count. Give a number for each label, or '
            'list the names under "tags".'
        ) from None
