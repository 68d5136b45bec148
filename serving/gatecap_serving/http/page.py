"""The web page: its files, and a preview of photos that a browser cannot decode."""

import mimetypes
from io import BytesIO
from pathlib import Path

from fastapi import APIRouter, HTTPException, Request, Response

from gatecap import Limits, display
from gatecap.images import read_thumbnail
from gatecap_serving.http.uploads import received, unless_hung_up
from gatecap_serving.inference.workers import Workers
from gatecap_serving.service import Service

PREVIEW_ROUTE = "/v1/preview"
_PREVIEW_SIDE = 640
_FOLDER = Path(__file__).parents[1] / "page"
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; img-src 'self' blob: data:; base-uri 'none'; frame-ancestors 'none'"
    ),
    "Cache-Control": "no-cache",  # or after an upgrade, old and new scripts could meet
}


def router(service: Service) -> APIRouter:
    routes = APIRouter(include_in_schema=False)
    files = {x.name: x.read_text("utf-8") for x in _FOLDER.glob("[a-z]*.*")}
    files |= {"words.js": display.script(), "words.css": display.style()}
    previewer = Workers("preview", 1)

    @routes.get("/")
    async def index() -> Response:
        return await page_file("index.html")

    @routes.get("/page/{name}")
    async def page_file(name: str) -> Response:
        if name not in files:
            raise HTTPException(404)
        return Response(files[name], headers=_HEADERS, media_type=mimetypes.guess_type(name)[0])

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
