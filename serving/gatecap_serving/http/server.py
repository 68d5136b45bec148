"""The HTTP listener."""

import asyncio
import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import uvicorn

from gatecap_serving.addresses import listen
from gatecap_serving.connection_limits import ConnectionLimits
from gatecap_serving.http.app import create_app
from gatecap_serving.http.connections import Connections
from gatecap_serving.service import Service

_LAST_CALL = 1  # seconds


class _Uvicorn(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """The gateway takes the signals, since it has a second server to stop."""
        yield

    def create_protocol(self, state: dict[str, Any]) -> asyncio.Protocol:
        create: Any = self.config.http_protocol_class
        protocol: asyncio.Protocol = create(self.config, self.server_state, state)
        return protocol


class HttpServer:
    def __init__(self, service: Service, limits: ConnectionLimits) -> None:
        settings = service.settings
        self._draining = service.draining
        shared = settings.processes > 1
        self._socket = listen(settings.host, settings.http_port, "--http-port", shared=shared)
        self.port: int = self._socket.getsockname()[1]
        self._connections = Connections(limits)
        config = uvicorn.Config(
            self._connections.watching(create_app(service)),
            lifespan="off",
            ws="none",
            log_config=None,
            access_log=False,
            server_header=False,
            timeout_keep_alive=math.ceil(limits.keep_alive),
            timeout_graceful_shutdown=math.ceil(settings.drain_timeout),
            ssl_certfile=settings.tls_cert,
            ssl_keyfile=settings.tls_key,
        )
        config.load()
        self._server = _Uvicorn(config)

    async def serve(self) -> None:
        """Serve until the service drains and the requests under way have ended."""
        server, connections = self._server, self._connections
        async with asyncio.TaskGroup() as tasks:
            serving = tasks.create_task(server.serve(sockets=[]))
            timing = tasks.create_task(connections.time_out())
            factory, tls = server.create_protocol, server.config.ssl
            await connections.accept(self._socket, factory, tls, stop=self._draining)
            # A request may be on its way over an open connection, which closing would reset.
            server.config.timeout_lame_duck = _LAST_CALL if connections.any_open() else 0
            server.should_exit = True
            await serving
            timing.cancel()
