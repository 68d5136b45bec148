"""What every request under /v1/ goes through: its id, the API key, and errors as JSON."""

import asyncio
from collections.abc import Collection

from starlette.datastructures import Headers, MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from gatecap_serving.failures import SHUTTING_DOWN, NotReadyError
from gatecap_serving.http import caption_api, openai_api, page
from gatecap_serving.ops.request_log import REQUEST_ID_KEY, RequestLog
from gatecap_serving.service import Service

_HEADERS_BY_STATUS = {
    401: {"WWW-Authenticate": "Bearer"},
    408: {"Connection": "close"},
    429: {"Retry-After": "1"},
    503: {"Retry-After": "1"},
}


class Guard:
    def __init__(self, app: ASGIApp, service: Service, routes: Collection[str]) -> None:
        self._app = app
        self._service = service
        self._routes = routes

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        path, headers = scope["path"], Headers(scope=scope)
        if not path.startswith("/v1/"):
            return await self._app(scope, receive, send)
        # A caller must not be able to make up metric labels.
        route = path if path in self._routes else "other"
        with RequestLog(route, headers.get(REQUEST_ID_KEY)) as request_log:
            started = False

            async def send_with_id(message: Message) -> None:
                nonlocal started
                if message["type"] == "http.response.start":
                    started = True
                    MutableHeaders(scope=message)[REQUEST_ID_KEY] = request_log.id
                    if message["status"] >= 400 and request_log.code == "ok":
                        request_log.code = "bad_request"
                await send(message)

            try:
                self._service.authenticate(headers.get("authorization"))
                await self._app(scope, receive, send_with_id)
            except (Exception, asyncio.CancelledError) as error:
                # uvicorn cancels a request only when the drain's time is up.
                cause = error if isinstance(error, Exception) else NotReadyError(SHUTTING_DOWN)
                code, status, _, message = request_log.fail(cause)
                del cause  # or the error and this frame would keep each other, and the image, alive
                if not started:
                    body = _error_body(path, status, code, message)
                    response = JSONResponse(body, status, _HEADERS_BY_STATUS.get(status))
                    await response(scope, receive, send_with_id)


async def answer_unknown_route(request: Request, error: Exception) -> JSONResponse:
    assert isinstance(error, HTTPException)
    message = f"{error.detail.lower()}. /docs lists the routes and their methods."
    body = _error_body(request.scope["path"], error.status_code, "bad_request", message)
    return JSONResponse(body, error.status_code, error.headers)


def _error_body(path: str, status: int, code: str, message: str) -> dict[str, object]:
    """Whoever asks for a route that we lack is most likely a client of OpenAI's."""
    if f"{path}/".startswith("/v1/") and path not in (caption_api.ROUTE, page.ROUTE):
        return openai_api.error_body(status, code, message)
    return {"error": message, "code": code}
