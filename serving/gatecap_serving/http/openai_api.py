"""OpenAI's routes, so that existing front ends can caption."""

import asyncio
import json
import time
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from fastapi import APIRouter, Request, Response
from fastapi.responses import JSONResponse

from gatecap import Caption
from gatecap_serving.http import openai_replies as replies
from gatecap_serving.http.chat_request import (
    BodyShape,
    ChatBody,
    ChatRequest,
    ResponsesBody,
    parse_chat,
)
from gatecap_serving.http.json_fields import fill
from gatecap_serving.http.uploads import received, unless_hung_up
from gatecap_serving.service import ENVELOPE_BYTES, Service

_CHAT, _RESPONSES, _MODELS = ROUTES = ("/v1/chat/completions", "/v1/responses", "/v1/models")

# The schemas that the bodies refer to, for the OpenAPI document.
SCHEMAS: dict[str, Any] = {}
# What /docs would make up from a schema has no image. This is a red disc.
_IMAGE = (
    "data:image/png;base64,iVBORw0KGgoAAAANSUhEUgAAABAAAAAQAQMAAAAlPW0iAAAABlBMVEX////cHh7/Hx2W"
    "AAAAL0lEQVR42mNgYGBgYGBgPsDA/4FJgIOJgYFJgYWJgQGKHvxhYmBg+vCD6csFiEIAjJcHm0+/FYMAAAAASUVORK"
    "5CYII="
)
_EXAMPLES: dict[BodyShape, object] = {
    body: {"model": "gatecap", field: [{"role": "user", "content": [part]}]}
    for body, field, part in (
        (ChatBody, "messages", {"type": "image_url", "image_url": {"url": _IMAGE}}),
        (ResponsesBody, "input", {"type": "input_image", "image_url": _IMAGE}),
    )
}


def _described(body: BodyShape) -> dict[str, Any]:
    schema = body.model_json_schema(ref_template="#/components/schemas/{model}")
    SCHEMAS.update(schema.pop("$defs"))
    content = {"application/json": {"schema": schema, "example": _EXAMPLES[body]}}
    return {"requestBody": {"required": True, "content": content}}


def router(service: Service) -> APIRouter:
    routes = APIRouter(tags=["OpenAI"])
    started = int(time.time())

    def served() -> dict[str, Any]:
        name = service.manifest.model_id
        return {"id": name, "object": "model", "created": started, "owned_by": "gatecap"}

    @routes.get(_MODELS)
    async def models() -> dict[str, Any]:
        """List the one model that is being served."""
        return {"object": "list", "data": [served()]}

    @routes.get(_MODELS + "/{name:path}")
    async def model(name: str) -> JSONResponse:
        """The model, by its id, by the name before its `@`, or as `gatecap`."""
        known = service.manifest.model_id
        if name in (known, known.rpartition("@")[0], "gatecap"):
            return JSONResponse(served())
        message = f'there is no model "{name[:100]}"; this gateway serves "{known}"'
        return JSONResponse(error_body(404, "model_not_found", message), 404)

    @routes.post(_CHAT, openapi_extra=_described(ChatBody))
    async def chat_completions(request: Request) -> Response:
        """Caption the latest image in the messages. Their text is not read.

        The reply also has `caption`: the whole record, with a gate on every word.
        """
        chat, answer = await _answer(service, request, ChatBody)
        if chat.stream:
            return _event_stream(replies.completion_events(answer, chat.include_usage))
        return JSONResponse(replies.completion(answer))

    @routes.post(_RESPONSES, openapi_extra=_described(ResponsesBody))
    async def responses(request: Request) -> Response:
        """Caption the latest image, in the shape of the Responses API. Nothing is stored."""
        chat, answer = await _answer(service, request, ResponsesBody)
        if chat.stream:
            return _event_stream(replies.response_events(answer))
        return JSONResponse(replies.response(answer))

    return routes


def error_body(status: int, code: str, message: str) -> dict[str, object]:
    kind = "invalid_request_error" if status < 500 else "server_error"
    return {"error": {"message": message, "type": kind, "param": None, "code": code}}


async def _answer(
    service: Service, request: Request, shape: BodyShape
) -> tuple[ChatRequest, replies.Answer]:
    most = service.settings.limits.max_bytes * 4 // 3 + ENVELOPE_BYTES
    async with received(request, service, most) as body:
        chat = await asyncio.to_thread(parse_chat, body, shape)
        answer = replies.Answer(service.manifest.model_id)
        if chat.image is not None:
            answer = await unless_hung_up(request, _describe(service, chat.image, chat))
    return chat, answer


async def _describe(service: Service, image: bytes, chat: ChatRequest) -> replies.Answer:
    shorter: dict[int, Caption] = {}

    async def shorten(words: int) -> Caption:
        if words not in shorter:
            shorter[words] = await service.caption(image, replace(chat.options, max_words=words))
        return shorter[words]

    # A token limit is only an upper bound, mostly of hundreds. As `max_words` it could lengthen.
    caption = await service.caption(image, chat.options)
    cut_short = False
    if chat.token_limit is not None and len(caption.words) > chat.token_limit:
        caption, cut_short = await shorten(chat.token_limit), True
    if chat.json_fields is None:
        cut_short |= caption.truncated and chat.options.max_words is not None
        return replies.Answer(caption.model, caption, cut_short)
    values = {field.name: await fill(field, caption, shorten) for field in chat.json_fields}
    return replies.Answer(caption.model, caption, cut_short, json.dumps(values, ensure_ascii=False))


def _event_stream(events: Iterable[str]) -> Response:
    """A beam may change any word until it ends, and only an unsent reply can have a true error
    status. So the events are sent together once the caption is whole.
    """
    return Response("".join(events), media_type="text/event-stream")
