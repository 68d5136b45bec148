"""A caption in the two shapes of OpenAI's replies, whole or as server-sent events."""

import json
import re
import time
import uuid
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from gatecap import Caption
from gatecap.text.pieces import cut

Json = dict[str, Any]

# An answer and not an error, since proxies check a model's health with a chat that has no image.
ASK_FOR_IMAGE = "I caption photos and cannot read text. Please attach an image."


@dataclass(frozen=True)
class Answer:
    """`caption` is None if the request had no image."""

    model: str
    caption: Caption | None = None
    cut_short: bool = False
    json_text: str | None = None  # in place of the caption's text, if the request asked for JSON

    @property
    def text(self) -> str:
        return self.json_text or (self.caption.text if self.caption else ASK_FOR_IMAGE)

    @property
    def pieces(self) -> list[str]:
        """The text, a word to a piece."""
        if self.json_text or not self.caption:
            return re.findall(r"\s*\S+", self.text)
        words = [x.word for x in self.caption.words]
        return [piece.gap + piece.form for piece in cut(self.text, words)[0]]

    @property
    def record(self) -> Json:
        return {"caption": self.caption and self.caption.to_dict()}


def completion(answer: Answer) -> Json:
    message = {"role": "assistant", "content": answer.text}
    return _heading("chat.completion", answer) | {
        "choices": [{"index": 0, "message": message, "finish_reason": _finish_reason(answer)}],
        "usage": _usage(answer),
        **answer.record,
    }


def completion_events(answer: Answer, include_usage: bool) -> Iterator[str]:
    heading = _heading("chat.completion.chunk", answer)

    def chunk(delta: dict[str, str], reason: str | None = None) -> Json:
        return heading | {"choices": [{"index": 0, "delta": delta, "finish_reason": reason}]}

    chunks = [
        chunk({"role": "assistant", "content": ""}),
        *(chunk({"content": piece}) for piece in answer.pieces),
        chunk({}, _finish_reason(answer)) | answer.record,
    ]
    if include_usage:
        chunks.append(heading | {"choices": [], "usage": _usage(answer)})
    for data in (*map(json.dumps, chunks), "[DONE]"):
        yield f"data: {data}\n\n"


def response(answer: Answer) -> Json:
    status, count = "incomplete" if answer.cut_short else "completed", len(answer.pieces)
    message = {
        "id": f"msg_{uuid.uuid4().hex}",
        "type": "message",
        "role": "assistant",
        "status": status,
        "content": [{"type": "output_text", "text": answer.text, "annotations": []}],
    }
    return {
        "id": f"resp_{uuid.uuid4().hex}",
        "object": "response",
        "created_at": int(time.time()),
        "model": answer.model,
        "status": status,
        "error": None,
        "incomplete_details": {"reason": "max_output_tokens"} if answer.cut_short else None,
        "output": [message],
        "tools": [],
        "tool_choice": "none",
        "parallel_tool_calls": False,
        "usage": {
            "input_tokens": 0,
            "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
            "output_tokens": count,
            "output_tokens_details": {"reasoning_tokens": 0},
            "total_tokens": count,
        },
        **answer.record,
    }


def response_events(answer: Answer) -> Iterator[str]:
    """Clients build the reply from the outside in, so each level is opened and then closed."""
    whole = response(answer)
    (message,) = whole["output"]
    (part,) = message["content"]
    begun = {"status": "in_progress"}
    empty: Json = (
        whole | begun | dict.fromkeys(("usage", "incomplete_details", "caption")) | {"output": []}
    )
    in_output: Json = {"output_index": 0}
    in_message = in_output | {"item_id": message["id"], "content_index": 0}
    in_text: Json = in_message | {"logprobs": []}
    events = [
        ("created", {"response": empty}),
        ("in_progress", {"response": empty}),
        ("output_item.added", in_output | {"item": message | begun | {"content": []}}),
        ("content_part.added", in_message | {"part": part | {"text": ""}}),
        *(("output_text.delta", in_text | {"delta": piece}) for piece in answer.pieces),
        ("output_text.done", in_text | {"text": answer.text}),
        ("content_part.done", in_message | {"part": part}),
        ("output_item.done", in_output | {"item": message}),
        (whole["status"], {"response": whole}),
    ]
    for number, (name, fields) in enumerate(events):
        data = {"type": f"response.{name}", "sequence_number": number, **fields}
        yield f"event: {data['type']}\ndata: {json.dumps(data)}\n\n"


def _heading(kind: str, answer: Answer) -> Json:
    identity = f"chatcmpl-{uuid.uuid4().hex}"
    return {"id": identity, "object": kind, "created": int(time.time()), "model": answer.model}


def _finish_reason(answer: Answer) -> str:
    return "length" if answer.cut_short else "stop"


def _usage(answer: Answer) -> dict[str, int]:
    count = len(answer.pieces)
    return {"prompt_tokens": 0, "completion_tokens": count, "total_tokens": count}
