"""The HTTP listener."""

import asyncio
import math
from collections.abc import Iterator
from contextlib import contextmanager

import uvicorn

from gatecap_serving.addresses import join_address, listen
from gatecap_serving.http.app import create_app
from gatecap_serving.service import Service

# Longer than the 60 s of common proxies, or they would reuse a connection as we close it.
_KEEP_ALIVE = 75


class _Uvicorn(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """The gateway takes the signals, since it has a second server to stop."""
        yield


class HttpServer:
    def __init__(self, service: Service) -> None:
        settings = service.settings
        self._draining = service.draining
        self._socket = listen(settings.host, settings.http_port, "--http-port")
        address = join_address(settings.host, self._socket.getsockname()[1])
        self.url = f"{'https' if settings.tls_cert else 'http'}://{address}"
        config = uvicorn.Config(
            create_app(service),
            lifespan="off",
            ws="none",
            log_config=None,
            access_log=False,
            server_header=False,
            timeout_keep_alive=_KEEP_ALIVE,
            timeout_graceful_shutdown=math.ceil(settings.drain_timeout),
            ssl_certfile=settings.tls_cert,
            ssl_keyfile=settings.tls_key,
        )
        self._server = _Uvicorn(config)

    async def serve(self) -> None:
        """Until the service drains and the requests under way have ended."""
        await asyncio.gather(self._server.serve([self._socket]), self._stop_on_drain())

    async def _stop_on_drain(self) -> None:
        await self._draining.wait()
        self._server.should_exit = True
