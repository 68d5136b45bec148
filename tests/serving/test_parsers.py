"""Whatever arrives is either understood or refused with a reason."""

import asyncio
import base64
import json
from contextlib import suppress
from dataclasses import asdict

import httpx
import jsonschema
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gatecap import Caption, DetectedObject, OptionError, Options, Word
from gatecap_protos import messages
from gatecap_serving.failures import BadRequestError
from gatecap_serving.http.chat_request import parse_chat
from gatecap_serving.http.json_fields import fill, read_schema
from gatecap_serving.http.multipart import parse_form
from gatecap_serving.http.options import parse_options

NAMES = list(asdict(Options()))
options = st.builds(
    Options,
    max_words=st.none() | st.integers(1, 64),
    unique=st.none() | st.booleans(),
    banned=st.lists(st.text(), max_size=3),
    prefix=st.text(),
    beam_width=st.none() | st.integers(1, 16),
    detail=st.sampled_from([None, "short", "normal", "full"]),
)
share = st.integers(0, 10_000).map(lambda number: number / 10_000)
captions = st.builds(
    Caption,
    text=st.text(),
    words=st.tuples(st.builds(Word, st.text(), st.none() | share, share, st.booleans())),
    objects=st.tuples(st.builds(DetectedObject, st.text(), share)),
    warnings=st.lists(st.text(), max_size=2).map(tuple),
    model=st.text(),
    familiarity=st.none() | share,
)
MORE = ("n", "images", "output", "tool_choice", "mode", "response_format", "json_schema", "schema")
keys = st.sampled_from([*NAMES, "messages", "role", "content", "type", "image_url", "url", *MORE])
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(keys, inner, max_size=4),
    max_leaves=8,
)


def chat(url, /, **fields):
    content = [{"type": "image_url", "image_url": url}]
    return json.dumps({"messages": [{"role": "user", "content": content}]} | fields).encode()


def form(image, fields):
    request = httpx.Request(
        "POST",
        "/",
        files={"image": ("a.png", image)},
        data=fields,
        headers={"Content-Type": "multipart/form-data; boundary=frontier"},
    )
    return request.headers["Content-Type"], request.read()


@given(captions)
def test_a_caption_survives_protobuf_exactly(caption):
    assert messages.caption_from_message(messages.caption_to_message(caption)) == caption


@given(options)
def test_options_survive_protobuf_and_json(chosen):
    assert messages.options_from_message(messages.options_to_message(chosen)) == chosen
    assert parse_chat(chat("data:;base64,", **asdict(chosen))).options == chosen


@given(st.lists(st.tuples(st.sampled_from(NAMES) | st.text(), st.text() | st.integers().map(str))))
def test_any_query_is_read_or_refused(pairs):
    with suppress(OptionError):
        assert isinstance(parse_options(pairs), Options)


@given(st.binary(max_size=200), st.booleans(), st.booleans())
def test_a_data_url_may_be_wrapped_or_unpadded(image, wrapped, padded):
    text = (base64.encodebytes if wrapped else base64.b64encode)(image).decode()
    url = f"data:image/png;base64,{text if padded else text.replace('=', '')}"
    assert parse_chat(chat({"url": url})).image == image


@given(values | st.text().map("data:;base64,".__add__), st.dictionaries(keys, values, max_size=2))
def test_any_json_is_read_or_refused(url, fields):
    with suppress(BadRequestError, OptionError):
        assert isinstance(parse_chat(chat(url, **fields)).image, bytes | None)


limits = st.fixed_dictionaries(
    {},
    optional={
        "type": st.sampled_from(["string", "array", "number", ["string", "null"], ["array"]]),
        **dict.fromkeys(("minLength", "maxLength", "minItems", "maxItems"), st.integers(0, 12)),
    },
)
field_schemas = st.one_of(
    limits,
    st.builds(lambda outer, inner: outer | {"items": inner}, limits, limits),
    st.builds(lambda outer, inner: outer | {"anyOf": [{"type": "null"}, inner]}, limits, limits),
    st.sampled_from([True, {"enum": ["a"]}, {"pattern": "^x"}, {"$ref": "#"}]),
)
field_names = st.sampled_from(["caption", "Title", "altText", "tags", "mood"])


@settings(max_examples=200)
@given(st.dictionaries(field_names, field_schemas), st.lists(field_names, unique=True, max_size=2))
def test_a_json_reply_fits_its_schema_or_is_refused(properties, required):
    async def written(count):
        words = "one two three four five six seven eight nine".split()[:count]  # noqa: SIM905
        found = tuple(DetectedObject(name, 1.0) for name in ("cat", "teddy bear", "dog"))
        return Caption(" ".join(words), tuple(Word(x, 1, 1, False) for x in words), found, (), "m")

    async def reply():
        return {x.name: await fill(x, await written(9), written) for x in read_schema(schema)}

    schema = {"type": "object", "properties": properties, "required": required}
    with suppress(BadRequestError):
        jsonschema.Draft202012Validator(schema).validate(asyncio.run(reply()))


@pytest.mark.parametrize(
    "body", [b"[" * 50_000, b"[" + b"0," * 200_000 + b"0]", b"\xff", b""], ids=len
)
def test_json_that_would_be_costly_or_is_none(body):
    with pytest.raises(BadRequestError):
        parse_chat(body)


@given(
    st.binary() | st.just(b"\r\n--front\r\n"), st.dictionaries(st.sampled_from(NAMES), st.text())
)
def test_a_form_survives(image, fields):
    assert asyncio.run(parse_form(*form(image, fields))) == (image, "a.png", list(fields.items()))


def test_a_large_form_stays_off_the_disk(monkeypatch):
    monkeypatch.delattr("tempfile.TemporaryFile")
    assert len(asyncio.run(parse_form(*form(bytes(2**22), {}))).image) == 2**22


@given(st.integers(0, 220), st.integers(0, 30), st.binary(max_size=4))
def test_a_damaged_form_is_read_or_refused(start, length, patch):
    content_type, body = form(b"pixels", {"prefix": "a"})
    with suppress(BadRequestError):
        damaged = body[:start] + patch + body[start + length :]
        assert isinstance(asyncio.run(parse_form(content_type, damaged)).image, bytes)
