"""The web page: its one file, and the picture of a photo as the model sees it."""

from io import BytesIO
from pathlib import Path

from fastapi import APIRouter, Request, Response
from fastapi.responses import HTMLResponse

from gatecap import Limits, display
from gatecap.images import read_thumbnail
from gatecap_serving.http.uploads import received, unless_hung_up
from gatecap_serving.inference.workers import Workers
from gatecap_serving.service import Service

PREVIEW_ROUTE = "/v1/preview"
_PREVIEW_SIDE = 800
_FOLDER = Path(__file__).parents[1] / "page"
_MODULES = ("gateway.js", "store.js", "options.js", "export.js", "uploads.js")
_HEADERS = {"Content-Security-Policy": "frame-ancestors 'none'", "Cache-Control": "no-cache"}


def router(service: Service) -> APIRouter:
    routes = APIRouter(include_in_schema=False)
    header, *modules = ((_FOLDER / name).read_text("utf-8") for name in ("header.html", *_MODULES))
    page = display.list_page("uploads", "gatecap", header, modules)
    previewer = Workers("preview", 1)

    @routes.get("/")
    async def index() -> Response:
        return HTMLResponse(page, headers=_HEADERS)

    @routes.post(PREVIEW_ROUTE)
    async def preview(request: Request) -> Response:
        limits = service.settings.limits
        async with received(request, service, limits.max_bytes) as image:
            with service.admission.photos.hold(1):
                jpeg = await unless_hung_up(request, previewer.run(_preview, image, limits))
        return Response(jpeg, media_type="image/jpeg")

    return routes


def _preview(image: bytes, limits: Limits) -> bytes:
    jpeg = BytesIO()
    read_thumbnail(image, _PREVIEW_SIDE, limits).save(jpeg, "JPEG", quality=85)
    return jpeg.getvalue()
