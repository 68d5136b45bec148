"""OpenAI's chat completions and model list, so that existing front ends can caption."""

import asyncio
import json
import time
import uuid
from collections.abc import Iterator
from typing import Any

from fastapi import APIRouter, Request, Response
from fastapi.responses import JSONResponse

from gatecap import Caption
from gatecap_serving.http.chat_request import ChatBody, ChatRequest, parse_chat
from gatecap_serving.http.uploads import received, unless_hung_up
from gatecap_serving.service import ENVELOPE_BYTES, Service

_CHAT, _MODELS = ROUTES = ("/v1/chat/completions", "/v1/models")

_BODY_SCHEMA = ChatBody.model_json_schema(ref_template="#/components/schemas/{model}")
# The schemas that the body refers to, for the OpenAPI document.
SCHEMAS: dict[str, Any] = _BODY_SCHEMA.pop("$defs")
_REQUEST = {
    "requestBody": {"required": True, "content": {"application/json": {"schema": _BODY_SCHEMA}}}
}


def router(service: Service) -> APIRouter:
    routes = APIRouter(tags=["OpenAI"])
    started = int(time.time())

    @routes.get(_MODELS)
    async def models() -> dict[str, Any]:
        """List the one model that is being served."""
        name = service.manifest.model_id
        model = {"id": name, "object": "model", "created": started, "owned_by": "gatecap"}
        return {"object": "list", "data": [model]}

    @routes.post(_CHAT, openapi_extra=_REQUEST)
    async def chat_completions(request: Request) -> Response:
        """Caption the latest image in the messages. Their text is not read.

        The reply also has `caption`: the whole record, with a gate on every word.
        """
        most = service.settings.limits.max_bytes * 4 // 3 + ENVELOPE_BYTES
        usual_words = service.manifest.decoder.max_words
        async with received(request, service, most) as body:
            chat = await asyncio.to_thread(parse_chat, body, usual_words)
            caption = await unless_hung_up(request, service.caption(chat.image, chat.options))
        reason = (
            "length" if len(caption.words) >= (chat.options.max_words or usual_words) else "stop"
        )
        if not chat.stream:
            return JSONResponse(_completion(caption, reason))
        # A beam may change any word until it ends, and only an unsent reply can have a true
        # error status. So the events are sent together once the caption is whole.
        events = [*map(json.dumps, _chunks(caption, reason, chat)), "[DONE]"]
        text = "".join(f"data: {event}\n\n" for event in events)
        return Response(text, media_type="text/event-stream")

    return routes


def error_body(status: int, code: str, message: str) -> dict[str, object]:
    kind = "invalid_request_error" if status < 500 else "server_error"
    return {"error": {"message": message, "type": kind, "param": None, "code": code}}


def _completion(caption: Caption, finish_reason: str) -> dict[str, Any]:
    message = {"role": "assistant", "content": caption.text}
    return _heading("chat.completion", caption) | {
        "choices": [{"index": 0, "message": message, "finish_reason": finish_reason}],
        "usage": _usage(caption),
        "caption": caption.to_dict(),
    }


def _chunks(caption: Caption, finish_reason: str, chat: ChatRequest) -> Iterator[dict[str, Any]]:
    heading = _heading("chat.completion.chunk", caption)

    def chunk(delta: dict[str, str], reason: str | None = None) -> dict[str, Any]:
        return heading | {"choices": [{"index": 0, "delta": delta, "finish_reason": reason}]}

    yield chunk({"role": "assistant", "content": ""})
    for position, word in enumerate(caption.words):
        yield chunk({"content": f" {word.word}" if position else word.word})
    yield chunk({}, finish_reason) | {"caption": caption.to_dict()}
    if chat.include_usage:
        yield heading | {"choices": [], "usage": _usage(caption)}


def _heading(kind: str, caption: Caption) -> dict[str, Any]:
    identity = f"chatcmpl-{uuid.uuid4().hex}"
    return {"id": identity, "object": kind, "created": int(time.time()), "model": caption.model}


def _usage(caption: Caption) -> dict[str, int]:
    count = len(caption.words)
    return {"prompt_tokens": 0, "completion_tokens": count, "total_tokens": count}
