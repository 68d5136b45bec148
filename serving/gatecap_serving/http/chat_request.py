"""What a request in the shape of OpenAI's chat completions asks of a captioner."""

import binascii
import re
from dataclasses import replace
from typing import NamedTuple

from pydantic import BaseModel, Field, ValidationError

from gatecap import Options
from gatecap_serving.failures import BadRequestError
from gatecap_serving.http.options import OptionFields, first_problem

# Parsed, a body of tiny values would take many times its size. Base64 has none of these marks.
_MAX_MARKS = 100_000
_DATA_URL = re.compile(r"data:[^,]{0,200};base64,", re.IGNORECASE)


class ImageUrl(BaseModel):
    url: str = Field(description="data:image/jpeg;base64,... The gateway fetches no other URL.")


class Part(BaseModel):
    type: str
    image_url: ImageUrl | str | None = None


class Message(BaseModel):
    role: str
    content: str | list[Part] | None = None


class StreamOptions(BaseModel):
    include_usage: bool = False


class ChatBody(OptionFields):
    """Other fields, such as `model` and `temperature`, are accepted and have no effect."""

    messages: list[Message]
    max_tokens: int | None = None
    max_completion_tokens: int | None = None
    n: int | None = None
    stream: bool | None = None
    stream_options: StreamOptions | None = None


class ChatRequest(NamedTuple):
    image: bytes
    options: Options
    stream: bool
    include_usage: bool


def parse_chat(body: bytes, default_max_words: int) -> ChatRequest:
    if sum(body.count(mark) for mark in (b",", b"[", b"{")) > _MAX_MARKS:
        raise BadRequestError(f"the body has over {_MAX_MARKS:,} values")
    try:
        chat = ChatBody.model_validate_json(body)
    except ValidationError as error:
        raise BadRequestError(first_problem(error)) from None
    if chat.n not in (None, 1):
        raise BadRequestError("n must be 1: a photo always gets the same caption")

    options = chat.to_options()
    # Front ends send hundreds, meaning no more than an upper bound.
    cap = chat.max_tokens if chat.max_completion_tokens is None else chat.max_completion_tokens
    if cap is not None and cap < (options.max_words or default_max_words):
        options = replace(options, max_words=cap)
    image = _decode(_latest_image_url(chat.messages))
    include_usage = bool(chat.stream_options and chat.stream_options.include_usage)
    return ChatRequest(image, options, bool(chat.stream), include_usage)


def _latest_image_url(messages: list[Message]) -> str:
    for message in reversed(messages):
        parts = message.content if isinstance(message.content, list) else []
        images = [part.image_url for part in parts if part.image_url is not None]
        if len(images) > 1:
            raise BadRequestError(f"a message has {len(images)} images. Send one in each request.")
        if images:
            return images[0] if isinstance(images[0], str) else images[0].url
    raise BadRequestError(
        'no message has an image. This model only captions: add a part of type "image_url".'
    )


def _decode(url: str) -> bytes:
    if not (header := _DATA_URL.match(url)):
        raise BadRequestError(
            "the image must be a data URL (data:image/jpeg;base64,...). The gateway never fetches "
            "a URL or opens a path, since that would let callers reach its network and files."
        )
    payload = url[header.end() :].encode(errors="replace").translate(None, b" \t\r\n")
    try:
        return binascii.a2b_base64(payload + b"=" * (-len(payload) % 4), strict_mode=True)
    except binascii.Error as error:
        raise BadRequestError(f"the data URL is not valid base64: {error}") from None
