"""What a request in the shape of OpenAI's chat completions or responses asks of a captioner."""

import binascii
import re
from dataclasses import replace
from typing import Any, Literal, NamedTuple

from pydantic import AliasChoices, BaseModel, Field, ValidationError, model_validator

from gatecap import Options
from gatecap.options import Detail
from gatecap_serving.failures import BadRequestError
from gatecap_serving.http.json_fields import JsonField, read_schema
from gatecap_serving.http.options import OptionFields, first_problem

# Parsed, a body of tiny values would take many times its size. Base64 has none of these marks.
_MAX_MARKS = 100_000
_DATA_URL = re.compile(r"data:[^,]{0,200};base64,", re.IGNORECASE)
_ATTACHMENTS = ("image_url", "input_image", "image", "file", "input_file", "computer_screenshot")
_DETAILS: dict[str | None, Detail] = {"low": "short", "medium": "normal", "high": "full"}


class ImageUrl(BaseModel):
    url: str = Field(description="data:image/jpeg;base64,... The gateway fetches no other URL.")


class Part(BaseModel):
    type: str | None
    image_url: ImageUrl | str | None = None


class ToolPart(Part):
    type: str | None = None  # a shell's output has none


class Message(ToolPart):
    """A message, or another item of the Responses API, such as a tool's output."""

    role: str | None = None
    content: str | list[Part] | None = None
    output: str | list[ToolPart] | ToolPart | None = None
    images: list[str] | None = Field(
        default=None, description="Images in base64, as Ollama takes them."
    )
    result: Any = Field(default=None, description="The base64 of an `image_generation_call`.")

    def image_urls(self) -> list[str]:
        parts: list[Part] = [self]
        for held in (self.content, self.output):
            if held and not isinstance(held, str):
                parts += held if isinstance(held, list) else [held]
        bare = self.images or []
        if self.type == "image_generation_call" and isinstance(self.result, str):
            bare = [self.result]
        urls = [x if ":" in x[:20] else f"data:;base64,{x}" for x in bare]
        given = (x.image_url for x in parts if x.image_url is not None)
        urls += [x if isinstance(x, str) else x.url for x in given]
        # An error, or the caller would store an earlier photo's caption, or our plea for an image.
        if not urls and any(part.type in _ATTACHMENTS for part in parts):
            raise BadRequestError(
                "an attachment has no image_url. Send the image there, as a data URL."
            )
        return urls


class Format(BaseModel):
    """Chat completions have the schema inside `json_schema`, and responses beside `type`."""

    type: Literal["text", "json_object", "json_schema"] = "json_schema"
    json_schema: "Format | None" = None
    schema_: dict[str, Any] = Field({}, alias="schema")

    def json_fields(self) -> list[JsonField] | None:
        return None if self.type == "text" else read_schema((self.json_schema or self).schema_)


class Text(BaseModel):
    """How to word the reply. Responses nest these under `text`."""

    format: Format | None = None
    verbosity: Literal["low", "medium", "high"] | None = Field(
        default=None, description="Sets `detail`, unless that is given."
    )


class StreamOptions(BaseModel):
    include_usage: bool | None = None


class Body(OptionFields):
    """Other fields, such as `model` and `temperature`, are accepted and have no effect."""

    stream: bool | None = None
    stream_options: StreamOptions | None = None
    images: list[str] | None = Field(default=None, description="As in a message.")
    tool_choice: Any = Field(default="auto", description="No tool may be required.")
    n: int = Field(default=1, description="Must be 1.")

    @model_validator(mode="before")
    @classmethod
    def _drop_nulls(cls, body: object) -> object:
        """Many clients write every field that they know of."""
        return {k: v for k, v in body.items() if v is not None} if isinstance(body, dict) else body


class ChatBody(Body, Text):
    messages: list[Message]
    format: Format | None = Field(default=None, alias="response_format")
    max_tokens: int | None = Field(
        default=None, validation_alias=AliasChoices("max_completion_tokens", "max_tokens")
    )


class ResponsesBody(Body):
    messages: str | list[Message] = Field(alias="input")
    text: Text = Text()
    max_tokens: int | None = Field(default=None, alias="max_output_tokens")


BodyShape = type[ChatBody | ResponsesBody]


class ChatRequest(NamedTuple):
    image: bytes | None
    options: Options
    token_limit: int | None
    json_fields: list[JsonField] | None  # None for a reply in plain text
    stream: bool
    include_usage: bool


def parse_chat(body: bytes, shape: BodyShape = ChatBody) -> ChatRequest:
    if sum(body.count(mark) for mark in (b",", b"[", b"{")) > _MAX_MARKS:
        raise BadRequestError(f"the body has over {_MAX_MARKS:,} values")
    try:
        chat = shape.model_validate_json(body)
    except ValidationError as error:
        raise BadRequestError(first_problem(error)) from None
    if chat.n != 1:
        raise BadRequestError("n must be 1: a photo always gets the same caption")
    choice = chat.tool_choice or "auto"
    if (choice.get("mode") if isinstance(choice, dict) else choice) not in ("auto", "none"):
        raise BadRequestError("tool_choice: a captioner calls no tool. Ask for a JSON schema.")
    options, limit = chat.to_options(), chat.max_tokens
    style = chat if isinstance(chat, ChatBody) else chat.text
    options = replace(options, detail=options.detail or _DETAILS.get(style.verbosity))
    fields = style.format.json_fields() if style.format else None
    history = [] if isinstance(chat.messages, str) else chat.messages
    url = _latest_image_url([*history, Message(images=chat.images)])
    if url is None and fields is not None:
        raise BadRequestError("there is no image to describe in JSON. Attach one as a data URL.")
    return ChatRequest(
        None if url is None else _decode(url),
        options,
        None if limit is None or limit < 0 else limit,  # front ends send -1 for none
        fields,
        bool(chat.stream),
        bool(chat.stream_options and chat.stream_options.include_usage),
    )


def _latest_image_url(messages: list[Message]) -> str | None:
    for message in reversed(messages):
        if len(urls := message.image_urls()) > 1:
            raise BadRequestError(f"a message has {len(urls)} images. Send one in each request.")
        if urls:
            return urls[0]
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
