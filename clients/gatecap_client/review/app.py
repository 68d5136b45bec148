"""The page and its routes. They are private to the page, and may change."""

import html
import secrets
from collections.abc import Awaitable, Callable
from importlib.resources import files
from io import BytesIO
from typing import Annotated, Literal

from fastapi import APIRouter, Body, FastAPI, Request, Response
from fastapi.responses import HTMLResponse

from gatecap import GatecapError, ImageError, display
from gatecap.images import LOCAL_LIMITS, open_file, read_thumbnail
from gatecap_client.escaping import json_line, printable
from gatecap_client.job.state import StateInUseError
from gatecap_client.review.alternatives import Alternatives
from gatecap_client.review.captions import Captions, Change, Json
from gatecap_client.review.session import Session

_SIDES = {"card": 800, "large": 4096}
_HEADERS = {
    "Content-Security-Policy": "frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
_IN_USE = "A job is writing this output just now."
_HEADER = """<header>
  <h1>Review</h1>
  <p id="job">{job}</p>
  <a href="reviewed.txt" download>Download reviewed captions as text</a>
</header>"""


def make_app(session: Session, alternatives: Alternatives, key: str) -> FastAPI:
    """Every address starts with `key`, which other sites and other users here cannot know."""
    app = FastAPI(openapi_url=None)

    @app.middleware("http")
    async def guard(request: Request, go_on: Callable[[Request], Awaitable[Response]]) -> Response:
        host = request.headers.get("host", "")
        given = request.scope["path"].removeprefix("/").partition("/")[0]
        if (
            host.partition(":")[0] not in ("127.0.0.1", "localhost")
            or request.headers.get("origin", f"http://{host}") != f"http://{host}"
            or not secrets.compare_digest(given.encode(), key.encode())
        ):
            return _json({"error": "Open the address that `gatecap review` printed."}, 403)
        response = await go_on(request)
        response.headers.update(_HEADERS)
        response.headers.setdefault("Cache-Control", "no-store")
        return response

    @app.exception_handler(GatecapError)
    def explain(_: Request, error: GatecapError) -> Response:
        is_in_use = isinstance(error, StateInUseError)
        return _json({"error": _IN_USE}, 503) if is_in_use else _json({"error": str(error)}, 400)

    app.include_router(_caption_routes(session), prefix=f"/{key}")
    app.include_router(_photo_routes(session, alternatives), prefix=f"/{key}")
    return app


def _caption_routes(session: Session) -> APIRouter:
    router = APIRouter()

    def answer(ask: Callable[[Captions], Json], *, changes: bool = False) -> Response:
        """One transaction, and how the output stands after it."""
        with session.output() as output:
            reply = ask(Captions(output))
            changes |= not session.is_behind and output.is_behind
        if changes:
            session.write_soon()
        return _json(reply | {"behind": session.is_behind, "problem": session.problem})

    @router.get("/")
    def page() -> Response:
        header = _HEADER.format(job=html.escape(str(session.job)))
        source = files(__package__).joinpath("job.js").read_text("utf-8")
        return HTMLResponse(display.list_page("job", "Review captions", header, [source]))

    @router.post("/order")
    def order() -> Response:
        return answer(lambda captions: {"ids": captions.order()})

    @router.post("/photos")
    def photos(ids: list[int], brief: Annotated[bool, Body()] = False) -> Response:
        return answer(lambda captions: {"photos": captions.describe(ids, brief=brief)})

    @router.post("/changes")
    def change(changes: list[Change]) -> Response:
        ids = [change.id for change in changes]
        return answer(
            lambda captions: {"refused": captions.apply(changes), "photos": captions.describe(ids)},
            changes=True,
        )

    @router.get("/reviewed.txt")
    def sentences() -> Response:
        with session.output() as output:
            text = "".join(f"{sentence}\n" for sentence in Captions(output).sentences())
        return Response(text.encode(errors="replace"), media_type="text/plain")

    return router


def _photo_routes(session: Session, alternatives: Alternatives) -> APIRouter:
    router = APIRouter()

    @router.get("/photos/{id}/{size}")
    def photo(id: int, size: Literal["card", "large"]) -> Response:
        with session.output() as output:
            path = output.locate(Captions(output).get(id)).path
        try:
            with open_file(path, LOCAL_LIMITS) as file:
                picture = read_thumbnail(file, _SIDES[size], LOCAL_LIMITS)
        except ImageError as error:
            return _json({"error": printable(f"{path}: {error}")}, 404)
        picture.save(encoded := BytesIO(), "JPEG", quality=88)
        headers = {"Cache-Control": "private, max-age=600"}
        return Response(encoded.getvalue(), media_type="image/jpeg", headers=headers)

    @router.post("/alternatives/{id}")
    def suggest(id: int) -> Response:
        with session.output() as output:
            entry = (captions := Captions(output)).get(id)
            photo = output.locate(entry)
        known = {captions.text(entry), captions.models_text(entry)}
        return _json({"alternatives": alternatives.suggest(photo, known, output.has_sentence)})

    return router


def _json(value: Json, status: int = 200) -> Response:
    return Response(json_line(value), status, media_type="application/json")
