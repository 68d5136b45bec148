"""The web page: its one file, and its own route for a caption with the picture that was seen."""

import base64
from pathlib import Path

from fastapi import APIRouter, Request, Response
from fastapi.responses import HTMLResponse, JSONResponse

from gatecap import Limits, display
from gatecap.images import encode_thumbnail
from gatecap_serving.http.options import parse_options
from gatecap_serving.http.uploads import received, unless_hung_up
from gatecap_serving.inference.stages import FixedCapacity, Stage, Stages
from gatecap_serving.service import Service

ROUTE = "/v1/caption-with-picture"
_PREVIEW_SIDE = 800
_FOLDER = Path(__file__).parents[1] / "page"
_MODULES = ("gateway.js", "store.js", "options.js", "export.js", "uploads.js")
_HEADERS = {"Content-Security-Policy": "frame-ancestors 'none'", "Cache-Control": "no-cache"}


def router(service: Service) -> APIRouter:
    routes = APIRouter(include_in_schema=False)
    header, *modules = ((_FOLDER / name).read_text("utf-8") for name in ("header.html", *_MODULES))
    page = display.list_page("uploads", "gatecap", header, modules)
    limits = service.settings.limits
    stages = Stages(preview=Stage(lambda jobs: [_preview(jobs[0], limits)], FixedCapacity(1)))

    @routes.get("/")
    async def index() -> Response:
        return HTMLResponse(page, headers=_HEADERS)

    @routes.post(ROUTE)
    async def caption_with_picture(request: Request) -> Response:
        async with received(request, service, limits.max_bytes) as image:
            options = parse_options(request.query_params.multi_items())
            caption = await unless_hung_up(request, service.caption(image, options))
            with service.admission.photos.hold(1):
                jpeg = await unless_hung_up(request, stages.run("preview", image))
        return JSONResponse(caption.to_dict() | {"picture": base64.b64encode(jpeg).decode()})

    return routes


def _preview(image: bytes, limits: Limits) -> bytes:
    return encode_thumbnail(image, _PREVIEW_SIDE, limits, "JPEG", quality=85)
