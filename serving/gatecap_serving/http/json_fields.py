"""The fields of a JSON reply: which of a caller's schema a captioner can fill, and with what."""

import re
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, Literal, NamedTuple

from pydantic import BaseModel, ConfigDict, ValidationError

from gatecap import Caption, OptionError
from gatecap_serving.failures import BadRequestError

Meaning = Literal["caption", "title", "alt_text", "keywords"]
# Captions the same photo again, in at most this many words.
Shorten = Callable[[int], Awaitable[Caption]]

_NAMES: dict[Meaning, str] = {
    "caption": "caption|description|summary",
    "title": "title|headline",
    "alt_text": "alt|alttext|alternativetext|alttextaccessibility",
    "keywords": "keywords|tags|labels|objects",
}
_QUALIFIERS = "(image|photo|picture|suggested|short|brief|long|detailed)*"
_MAX_FIELDS = 16
_TITLE_WORDS = 7
_REMARKS = ("title", "description", "default", "examples", "$schema", "$id", "$comment", "$defs")


class _Schema(BaseModel):
    """The keywords that a reply can be held to. Any other, such as `enum`, fails validation."""

    model_config = ConfigDict(extra="forbid")

    type: str | list[str] = []
    anyOf: list[dict[str, Any]] = []
    properties: dict[str, Any] = {}
    required: list[str] = []
    additionalProperties: Any = True
    propertyOrdering: Any = None
    items: dict[str, Any] = {}
    uniqueItems: bool = False
    minItems: int = 0
    maxItems: int | None = None
    minLength: int = 0
    maxLength: int | None = None


class JsonField(NamedTuple):
    name: str
    meaning: Meaning
    text: _Schema  # of the value, or of each item of a list
    array: _Schema | None = None


def read_schema(schema: dict[str, Any]) -> list[JsonField]:
    """An optional field that cannot be filled is left out, and a required one is an error."""
    root = _as_type("object", schema)
    if root is None:
        raise BadRequestError("the JSON schema must be a plain object with properties")
    if not root.properties and not root.required:
        text, array = _Schema(), _Schema()
        usual = [JsonField(x, x, text, array if x == "keywords" else None) for x in _NAMES]
        return usual if root.additionalProperties is True else []
    found = {x: _field(x, root.properties.get(x, {})) for x in [*root.properties, *root.required]}
    fields = [field for field in found.values() if field]
    if unknown := [x for x in (root.required if fields else found) if not found[x]]:
        raise BadRequestError(
            f'cannot fill the field "{unknown[0][:100]}" of the JSON schema. A captioner gives a '
            "caption, a title and alt text as free strings, and keywords as a list of them."
        )
    if len(fields) > _MAX_FIELDS:
        raise BadRequestError(f"the JSON schema asks for over {_MAX_FIELDS} fields")
    return fields


async def fill(field: JsonField, caption: Caption, shorten: Shorten) -> str | list[str]:
    value: str | list[str]
    if field.meaning != "keywords":
        value = await _phrase(field, caption, shorten)
    else:
        value = [x.label for x in caption.objects if _fits(x.label, field.text) or not field.array]
        if field.array:
            value = value[: field.array.maxItems]
            if len(value) < field.array.minItems:
                raise _unmet(field, f"has only {len(value)} keywords")
            return value
        while value and not _fits(", ".join(value), field.text):
            value.pop()
        value = ", ".join(value)
    if not _fits(value, field.text):
        raise _unmet(field, "has no text of that length")
    return value


async def _phrase(field: JsonField, caption: Caption, shorten: Shorten) -> str:
    """A field's text. One too long is written again, since a cut would leave half a phrase."""
    if field.meaning == "title" and len(caption.words) > _TITLE_WORDS:
        with suppress(OptionError):  # the prefix alone is longer
            caption = await shorten(_TITLE_WORDS)
    while True:
        text = caption.text if field.meaning == "caption" else caption.sentence or caption.text
        text = text.rstrip(".。") if field.meaning == "title" else text
        most, count = field.text.maxLength, len(caption.words)
        if most is None or len(text) <= most or count <= 1:
            return text
        caption = await shorten(max(count * most // len(text), 1))


def _field(name: str, schema: object) -> JsonField | None:
    letters = re.sub("[^a-z]", "", name[:100].lower())
    for meaning, names in _NAMES.items():
        if re.fullmatch(f"{_QUALIFIERS}({names})", letters):
            array = _as_type("array", schema) if meaning == "keywords" else None
            if text := _as_type("string", array.items if array else schema):
                return JsonField(name, meaning, text, array)
    return None


def _as_type(kind: str, schema: object) -> _Schema | None:
    """The schema, or that branch of its `anyOf`, which takes a plain value of this kind."""
    if not isinstance(schema, dict):
        return None
    try:
        read = _Schema.model_validate({k: v for k, v in schema.items() if k not in _REMARKS})
    except ValidationError:
        return None
    if read.anyOf:
        shared = {k: schema[k] for k in read.model_fields_set - {"anyOf"}}
        branches = (shared | x for x in read.anyOf if shared.keys().isdisjoint(x))
        return next(filter(None, (_as_type(kind, x) for x in branches)), None)
    return read if read.type in ([], kind) or kind in read.type else None


def _fits(text: str, schema: _Schema) -> bool:
    return schema.minLength <= len(text) and (
        schema.maxLength is None or len(text) <= schema.maxLength
    )


def _unmet(field: JsonField, why: str) -> BadRequestError:
    return BadRequestError(f'cannot meet the limits of the field "{field.name}": this photo {why}')
