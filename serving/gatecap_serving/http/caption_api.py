"""POST /v1/caption."""

from typing import Any

from fastapi import APIRouter, Request
from fastapi.responses import JSONResponse
from pydantic import BaseModel

from gatecap import Caption
from gatecap_serving.failures import BadRequestError
from gatecap_serving.http.multipart import Form, parse_form
from gatecap_serving.http.options import OptionFields, parse_options
from gatecap_serving.http.uploads import received, unless_hung_up
from gatecap_serving.service import ENVELOPE_BYTES, Service

ROUTE = "/v1/caption"


class Error(BaseModel):
    error: str
    code: str


_ERRORS: dict[int | str, dict[str, Any]] = {
    status: {"model": Error, "description": description}
    for status, description in {
        400: "bad_image, bad_option or bad_request",
        401: "unauthenticated: the API key is missing or wrong",
        408: "slow_upload: the body did not arrive in time",
        413: "too_large: the image has too many bytes or pixels",
        429: "overloaded: the queue is full",
        503: "unavailable: the model cannot run now",
    }.items()
}
_BINARY = {"type": "string", "format": "binary"}
# Described by hand, because FastAPI would read a declared body whole before we could refuse it.
_REQUEST = {
    "parameters": [
        {"name": name, "in": "query", "description": schema["description"], "schema": schema}
        for name, schema in OptionFields.model_json_schema()["properties"].items()
    ],
    "requestBody": {
        "required": True,
        "content": {
            "multipart/form-data": {
                "schema": {
                    "type": "object",
                    "properties": {"image": _BINARY},
                    "required": ["image"],
                }
            },
            "application/octet-stream": {"schema": _BINARY},
        },
    },
}


def router(service: Service) -> APIRouter:
    routes = APIRouter(tags=["Captions"])

    @routes.post(ROUTE, response_model=Caption, responses=_ERRORS, openapi_extra=_REQUEST)
    async def caption(request: Request) -> JSONResponse:
        """Caption one image, sent as the body or as the one file of a multipart form.

        A form may hold the options as fields, and its reply also has `file_name`.
        """
        content_type = request.headers.get("content-type", "")
        is_form = content_type.lower().startswith("multipart/form-data")
        most = service.settings.limits.max_bytes + (ENVELOPE_BYTES if is_form else 0)
        async with received(request, service, most) as body:
            if content_type.lower().startswith("application/json"):
                raise BadRequestError("send the image's bytes as the body or in a form, not JSON")
            form = Form(body, "", [])
            if is_form:
                form = await parse_form(content_type, body)
            options = parse_options([*request.query_params.multi_items(), *form.fields])
            caption = await unless_hung_up(request, service.caption(form.image, options))
        named = {"file_name": form.file_name} if is_form else {}
        return JSONResponse(named | caption.to_dict())

    return routes
