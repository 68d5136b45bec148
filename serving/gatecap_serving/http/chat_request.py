"""What a request in the shape of OpenAI's chat completions or responses asks of a captioner."""

import binascii
import re
from abc import abstractmethod
from dataclasses import replace
from typing import NamedTuple

from pydantic import BaseModel, Field, ValidationError, model_validator

from gatecap import Options
from gatecap_serving.failures import BadRequestError
from gatecap_serving.http.options import OptionFields, first_problem

# Parsed, a body of tiny values would take many times its size. Base64 has none of these marks.
_MAX_MARKS = 100_000
_DATA_URL = re.compile(r"data:[^,]{0,200};base64,", re.IGNORECASE)
_ATTACHMENTS = ("image_url", "input_image", "image", "file", "input_file")


class ImageUrl(BaseModel):
    url: str = Field(description="data:image/jpeg;base64,... The gateway fetches no other URL.")


class Part(BaseModel):
    type: str
    image_url: ImageUrl | str | None = None


class Message(BaseModel):
    role: str | None = None  # the Responses API has items with none, such as a tool's output
    content: str | list[Part] | None = None


class StreamOptions(BaseModel):
    include_usage: bool | None = None


class Body(OptionFields):
    stream: bool | None = None
    stream_options: StreamOptions | None = None

    @model_validator(mode="before")
    @classmethod
    def _drop_nulls(cls, body: object) -> object:
        """Many clients write every field that they know of."""
        return {k: v for k, v in body.items() if v is not None} if isinstance(body, dict) else body

    @abstractmethod
    def history(self) -> list[Message]: ...

    @abstractmethod
    def token_limit(self) -> int | None: ...


class ChatBody(Body):
    """Other fields, such as `model` and `temperature`, are accepted and have no effect."""

    messages: list[Message]
    max_tokens: int | None = None
    max_completion_tokens: int | None = None
    n: int | None = None

    def history(self) -> list[Message]:
        return self.messages

    def token_limit(self) -> int | None:
        return self.max_tokens if self.max_completion_tokens is None else self.max_completion_tokens


class ResponsesBody(Body):
    """Other fields, such as `model` and `instructions`, are accepted and have no effect."""

    input: str | list[Message]
    max_output_tokens: int | None = None

    def history(self) -> list[Message]:
        return [] if isinstance(self.input, str) else self.input

    def token_limit(self) -> int | None:
        return self.max_output_tokens


class ChatRequest(NamedTuple):
    image: bytes | None
    options: Options
    stream: bool
    include_usage: bool


def parse_chat(body: bytes, default_max_words: int, shape: type[Body] = ChatBody) -> ChatRequest:
    if sum(body.count(mark) for mark in (b",", b"[", b"{")) > _MAX_MARKS:
        raise BadRequestError(f"the body has over {_MAX_MARKS:,} values")
    try:
        chat = shape.model_validate_json(body)
    except ValidationError as error:
        raise BadRequestError(first_problem(error)) from None
    if isinstance(chat, ChatBody) and chat.n not in (None, 1):
        raise BadRequestError("n must be 1: a photo always gets the same caption")

    options, cap = chat.to_options(), chat.token_limit()
    # Front ends send hundreds, meaning no more than an upper bound, or -1 for none.
    if cap is not None and 0 <= cap < (options.max_words or default_max_words):
        options = replace(options, max_words=cap)
    url = _latest_image_url(chat.history())
    include_usage = bool(chat.stream_options and chat.stream_options.include_usage)
    image = None if url is None else _decode(url)
    return ChatRequest(image, options, bool(chat.stream), include_usage)


def _latest_image_url(messages: list[Message]) -> str | None:
    for message in reversed(messages):
        parts = message.content if isinstance(message.content, list) else []
        images = [part.image_url for part in parts if part.image_url is not None]
        if len(images) > 1:
            raise BadRequestError(f"a message has {len(images)} images. Send one in each request.")
        if images:
            return images[0] if isinstance(images[0], str) else images[0].url
        # An error, or the caller would store our plea for an image as its photo's caption.
        if any(part.type in _ATTACHMENTS for part in parts):
            raise BadRequestError(
                "an attachment has no image_url. Send the image there, as a data URL."
            )
    return None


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
