"""The gRPC listener, with standard health and reflection."""

import asyncio

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from gatecap import SetupError
from gatecap_serving.addresses import join_address
from gatecap_serving.connection_limits import ConnectionLimits
from gatecap_serving.grpc.api import SERVICE_NAME, CaptionApi
from gatecap_serving.service import ENVELOPE_BYTES, Service

_LOOK_EVERY = 0.1


class GrpcServer:
    def __init__(self, service: Service, limits: ConnectionLimits) -> None:
        self._service = service
        settings = service.settings
        self._server = grpc.aio.server(
            options=[
                ("grpc.max_receive_message_length", settings.limits.max_bytes + ENVELOPE_BYTES),
                # Left on, a second gateway on the same port would silently take half the calls.
                ("grpc.so_reuseport", int(settings.processes > 1)),
                # With probing, gRPC buffers megabytes of each message that we have not asked for.
                ("grpc.http2.bdp_probe", 0),
                ("grpc.max_allowed_incoming_connections", limits.per_port),
                ("grpc.server_handshake_timeout_ms", round(1000 * limits.header_timeout)),
                ("grpc.max_connection_idle_ms", round(1000 * limits.keep_alive)),
                # Pings find a client that vanished with a stream open.
                ("grpc.keepalive_time_ms", round(1000 * limits.keep_alive)),
            ]
        )
        self._api = CaptionApi(service)
        self._server.add_generic_rpc_handlers([self._api.handler()])
        self._health = health.aio.HealthServicer()
        self._published: int | None = None
        health_pb2_grpc.add_HealthServicer_to_server(self._health, self._server)
        names = (SERVICE_NAME, health.SERVICE_NAME, reflection.SERVICE_NAME)
        reflection.enable_server_reflection(names, self._server)
        self.port = self._bind()

    async def serve(self) -> None:
        """Serve until the service drains and the calls under way have ended."""
        await self._publish_health()
        await self._server.start()
        while not self._service.draining.is_set():
            await self._publish_health()
            await asyncio.sleep(_LOOK_EVERY)
        await self._health.enter_graceful_shutdown()
        stopping = asyncio.create_task(self._server.stop(self._service.settings.drain_timeout))
        # A health watcher never hangs up, so wait for the caption calls only.
        while not stopping.done() and self._api.calls:
            await asyncio.sleep(_LOOK_EVERY)
        await asyncio.gather(self._server.stop(1.0), stopping)

    async def _publish_health(self) -> None:
        statuses = health_pb2.HealthCheckResponse
        status = statuses.NOT_SERVING if self._service.problem else statuses.SERVING
        if status != self._published:
            self._published = status
            for name in ("", SERVICE_NAME):
                await self._health.set(name, status)

    def _bind(self) -> int:
        settings = self._service.settings
        address = join_address(settings.host, settings.grpc_port)
        try:
            if settings.tls_cert is None or settings.tls_key is None:
                return self._server.add_insecure_port(address)
            pair = (settings.tls_key.read_bytes(), settings.tls_cert.read_bytes())
            return self._server.add_secure_port(address, grpc.ssl_server_credentials([pair]))
        except RuntimeError as error:
            raise SetupError(f"cannot listen on {address}. Choose another --grpc-port.") from error
