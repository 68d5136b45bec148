"""The HTTP application."""

import mimetypes
from importlib.metadata import version
from pathlib import Path

from fastapi import APIRouter, Depends, FastAPI, Response
from fastapi.middleware.cors import CORSMiddleware
from fastapi.responses import HTMLResponse, JSONResponse
from fastapi.security import HTTPBearer
from fastapi_offline import FastAPIOffline
from prometheus_client import CONTENT_TYPE_LATEST, REGISTRY, generate_latest
from starlette.exceptions import HTTPException

from gatecap_serving.http import caption_api, openai_api, page
from gatecap_serving.http.guard import Guard, answer_unknown_route
from gatecap_serving.ops.metrics import AllProcesses
from gatecap_serving.ops.request_log import REQUEST_ID_KEY
from gatecap_serving.service import Service


def create_app(service: Service) -> FastAPI:
    # Windows' registry may say text/plain, and a browser then refuses the script or the style.
    for suffix, kind in ((".js", "javascript"), (".css", "css"), (".html", "html")):
        mimetypes.add_type(f"text/{kind}", suffix)
    # Swagger UI comes from a package, so /docs works offline and runs no third party's script.
    app = FastAPIOffline(
        title="gatecap",
        summary="Caption photos, with a gate on every word.",
        version=version("gatecap"),
        docs_url=None,
        redoc_url=None,
        # Relative, since a proxy may serve the gateway under any path.
        servers=[{"url": ".", "description": "This gateway"}],
    )
    docs = Path(__file__).with_name("docs.html").read_text("utf-8")
    app.add_route("/docs", lambda _: HTMLResponse(docs), include_in_schema=False)
    # The guard checks the key. This only gives /docs its Authorize button.
    key = [Depends(HTTPBearer(auto_error=False))] if service.settings.api_key else []
    app.include_router(caption_api.router(service), dependencies=key)
    app.include_router(openai_api.router(service), dependencies=key)
    app.include_router(_operations(service))
    app.include_router(page.router(service))
    app.add_exception_handler(HTTPException, answer_unknown_route)
    app.add_middleware(Guard, service, (caption_api.ROUTE, page.ROUTE, *openai_api.ROUTES))
    if origins := service.settings.cors_origins:
        # Outside the guard: a preflight has no key, and a page must be able to read an error.
        app.add_middleware(
            CORSMiddleware,
            allow_origins=origins,
            allow_methods=("GET", "POST"),
            allow_headers=("*",),
            expose_headers=(REQUEST_ID_KEY, "Retry-After"),
        )
    app.openapi()["components"]["schemas"] |= openai_api.SCHEMAS
    return app


def _operations(service: Service) -> APIRouter:
    routes = APIRouter(tags=["Operations"])

    @routes.get("/healthz")
    async def health() -> dict[str, str]:
        """Answers while the process is alive."""
        return {"status": "ok"}

    @routes.get("/readyz", responses={503: {"description": "Not ready. `reason` says why."}})
    async def readiness() -> JSONResponse:
        """Whether a request would get a caption."""
        model = service.manifest.model_id
        if reason := service.problem:
            return JSONResponse({"ready": False, "model": model, "reason": reason}, 503)
        return JSONResponse({"ready": True, "model": model})

    @routes.get("/metrics", response_class=Response)
    async def metrics() -> Response:
        """Prometheus metrics."""
        source = AllProcesses() if service.settings.processes > 1 else REGISTRY
        return Response(generate_latest(source), media_type=CONTENT_TYPE_LATEST)

    return routes
