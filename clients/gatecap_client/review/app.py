"""The page and its routes. They are private to the page, and may change."""

import secrets
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from importlib.resources import files
from io import BytesIO
from typing import Annotated, Literal

from fastapi import APIRouter, FastAPI, Path, Query, Request, Response
from pydantic import BaseModel, Field

from gatecap import GatecapError, ImageError, display
from gatecap.images import LOCAL_LIMITS, open_file, read_thumbnail
from gatecap_client.escaping import json_line, printable
from gatecap_client.job.state import StateInUseError
from gatecap_client.review.alternatives import Alternatives
from gatecap_client.review.captions import PAGE_SIZE, Captions, ChangedElsewhereError, Json
from gatecap_client.review.session import Session

MAX_CAPTION_LENGTH = 2000
_SIDES = {"screen": 1400, "large": 4096}
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
_IN_USE = "A job is writing this output just now. Try again when it has finished."

Id = Annotated[int, Path(ge=0, lt=2**63)]
Text = Annotated[str, Field(max_length=MAX_CAPTION_LENGTH)]
Status = Literal["all", "open", "accepted", "corrected", "rejected", "failed"]


class Decision(BaseModel):
    text: Text
    seen: str  # the text that the page showed


class Replacement(BaseModel):
    find: Text
    replacement: Text
    seen_count: int = 0  # from the preview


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
        if isinstance(error, StateInUseError):
            return _json({"error": _IN_USE}, 503)
        return _json(
            {"error": str(error)}, 409 if isinstance(error, ChangedElsewhereError) else 400
        )

    app.include_router(_page_routes(), prefix=f"/{key}")
    app.include_router(_caption_routes(session), prefix=f"/{key}")
    app.include_router(_photo_routes(session, alternatives), prefix=f"/{key}")
    return app


def _page_routes() -> APIRouter:
    router, folder = APIRouter(), files(__package__) / "page"
    # The types are stated, since Windows may have registered others.
    served = {
        "": ("text/html", (folder / "index.html").read_text("utf-8")),
        "review.css": ("text/css", display.style() + (folder / "review.css").read_text("utf-8")),
        "words.js": ("text/javascript", display.script()),
    }
    for name in ("review.js", "server.js", "replace.js"):
        served[name] = ("text/javascript", (folder / name).read_text("utf-8"))

    def route(media_type: str, text: str) -> Callable[[], Response]:
        return lambda: Response(text, media_type=media_type)

    for name, file in served.items():
        router.get(f"/{name}")(route(*file))
    return router


def _caption_routes(session: Session) -> APIRouter:
    router = APIRouter()

    @contextmanager
    def transaction(reply: Json, *, changes: bool = False) -> Iterator[Captions]:
        """Adds to `reply` how the job stands afterwards."""
        with session.output() as output:
            yield (captions := Captions(output))
            reply |= {"counts": captions.counts(), "can_undo": captions.can_undo()}
            changes |= not session.is_behind and output.is_behind
        if changes:
            session.write_soon()
        reply |= {"job": str(session.job), "behind": session.is_behind, "problem": session.problem}

    @router.get("/progress")
    def progress() -> Response:
        with transaction(reply := Json()):
            pass
        return _json(reply)

    @router.get("/captions")
    def page(
        status: Status = "open",
        search: Annotated[str, Query(max_length=200)] = "",
        after: Annotated[int | None, Query(ge=0, lt=2**63)] = None,
    ) -> Response:
        with transaction(reply := Json()) as captions:
            reply |= captions.page(status, search, after)
        return _json(reply)

    @router.get("/captions/{id}")
    def one(id: Id) -> Response:
        with transaction(reply := Json()) as captions:
            reply["items"] = [captions.describe(captions.get(id))]
        return _json(reply)

    @router.post("/captions/{id}")
    def decide(id: Id, decision: Decision) -> Response:
        with transaction(reply := Json(), changes=True) as captions:
            reply["items"] = [captions.describe(captions.decide(id, decision.text, decision.seen))]
        return _json(reply)

    @router.post("/preview")
    def preview(asked: Replacement) -> Response:
        with transaction(reply := Json()) as captions:
            reply |= captions.preview(asked.find, asked.replacement)
        return _json(reply)

    @router.post("/replace")
    def replace(asked: Replacement) -> Response:
        with transaction(reply := Json(), changes=True) as captions:
            reply["count"] = captions.replace(asked.find, asked.replacement, asked.seen_count)
        return _json(reply)

    @router.post("/undo")
    def undo() -> Response:
        with transaction(reply := Json(), changes=True) as captions:
            entries = captions.undo()
            reply["count"] = len(entries)
            reply["items"] = list(map(captions.describe, entries[:PAGE_SIZE]))
        return _json(reply)

    @router.get("/reviewed.txt")
    def sentences() -> Response:
        with session.output() as output:
            text = "".join(f"{sentence}\n" for sentence in Captions(output).sentences())
        return Response(text.encode(errors="replace"), media_type="text/plain")

    return router


def _photo_routes(session: Session, alternatives: Alternatives) -> APIRouter:
    router = APIRouter()

    @router.get("/photos/{id}/{size}")
    def photo(id: Id, size: Literal["screen", "large"]) -> Response:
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
    def suggest(id: Id) -> Response:
        with session.output() as output:
            entry = (captions := Captions(output)).get(id)
            photo = output.locate(entry)
        known = {captions.text(entry), captions.models_text(entry)}
        return _json({"alternatives": alternatives.suggest(photo, known, output.has_sentence)})

    return router


def _json(value: Json, status: int = 200) -> Response:
    return Response(json_line(value), status, media_type="application/json")
