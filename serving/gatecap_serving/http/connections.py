"""Accepting connections, and dropping those that keep the gateway waiting.

Stock uvicorn cannot serve here. It times only the silence after a reply, so a connection that sends
nothing, or trickles its headers, stays for good. asyncio's accept loop under it spins once the
process is out of file descriptors, and resets the connections that are waiting when it stops.
"""

import asyncio
import logging
import math
import selectors
import socket
import ssl
import time
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from gatecap_serving.connection_limits import ConnectionLimits
from gatecap_serving.ops import metrics

# Makes a connection's protocol, which puts the given state in the scope of each request.
ProtocolFactory = Callable[[dict[str, Any]], asyncio.Protocol]

_LOOK_EVERY = 0.25
_log = logging.getLogger(__name__)


@dataclass(eq=False)
class _Connection:
    socket: socket.socket
    # Since when it has been the client's turn. Infinite while the gateway works on its request.
    quiet_since: float
    deadline: float


class Connections:
    def __init__(self, limits: ConnectionLimits) -> None:
        self._limits = limits
        self._open: set[_Connection] = set()
        self._starting: set[asyncio.Task[None]] = set()

    def watching(self, app: ASGIApp) -> ASGIApp:
        """`app`, with each request keeping its connection's clock."""

        async def watched(scope: Scope, receive: Receive, send: Send) -> None:
            connection: _Connection = scope["state"]["connection"]
            # The headers have come. The route that reads a body has its own deadline for that.
            connection.quiet_since, connection.deadline = time.monotonic(), math.inf

            async def timed_receive() -> Message:
                message = await receive()
                if message["type"] == "http.request":
                    connection.quiet_since = time.monotonic() if message["more_body"] else math.inf
                return message

            async def timed_send(message: Message) -> None:
                # Time to take the reply, to idle, and to send the next request's headers.
                connection.quiet_since = now = time.monotonic()
                connection.deadline = now + self._limits.keep_alive + self._limits.header_timeout
                await send(message)

            await app(scope, timed_receive, timed_send)

        return watched

    async def accept(
        self,
        listener: socket.socket,
        factory: ProtocolFactory,
        tls: ssl.SSLContext | None,
        stop: asyncio.Event,
    ) -> None:
        """Accept until `stop`. Past the limit, a newcomer replaces the longest silent."""
        async for accepted in _arrivals(listener, stop):
            now = time.monotonic()
            self._open.add(new := _Connection(accepted, now, now + self._limits.header_timeout))
            task = asyncio.create_task(_start(new, factory, tls))
            self._starting.add(task)
            task.add_done_callback(self._starting.discard)
            if len(self._open) > self._limits.per_port:
                self._forget_closed()
            if len(self._open) > self._limits.per_port:
                self._drop(min(self._open, key=lambda x: x.quiet_since), "crowded")
                await asyncio.sleep(0)  # lets it close, before a flood brings the next

    def any_open(self) -> bool:
        self._forget_closed()
        return bool(self._open)

    async def time_out(self) -> None:
        """Drop each connection at its deadline, until cancelled."""
        while True:
            await asyncio.sleep(_LOOK_EVERY)
            self._forget_closed()
            now = time.monotonic()
            for connection in [x for x in self._open if x.deadline < now]:
                self._drop(connection, "timeout")

    def _forget_closed(self) -> None:
        self._open = {x for x in self._open if x.socket.fileno() >= 0}

    def _drop(self, connection: _Connection, reason: str) -> None:
        """Shut the socket down, so that its transport closes it even within a TLS handshake."""
        self._open.remove(connection)
        metrics.DROPPED_CONNECTIONS.labels(reason).inc()
        with suppress(OSError):  # the client was quicker
            connection.socket.shutdown(socket.SHUT_RDWR)


async def _arrivals(listener: socket.socket, stop: asyncio.Event) -> AsyncIterator[socket.socket]:
    """Closing a listener resets its queue, so after `stop` it is emptied first.

    Not `loop.sock_accept`, which can lose a connection when it is cancelled.
    """
    listener.setblocking(False)
    with ThreadPoolExecutor(1) as thread, selectors.DefaultSelector() as selector, listener:
        selector.register(listener, selectors.EVENT_READ)
        while True:
            try:
                accepted, _ = listener.accept()
            except OSError as error:
                if stop.is_set():
                    return
                if isinstance(error, BlockingIOError):
                    await asyncio.wrap_future(thread.submit(selector.select, _LOOK_EVERY))
                else:
                    _log.warning("cannot accept a connection: %s", error.strerror)
                    await asyncio.sleep(_LOOK_EVERY)
            else:
                accepted.setblocking(False)
                yield accepted


async def _start(
    connection: _Connection, factory: ProtocolFactory, tls: ssl.SSLContext | None
) -> None:
    with suppress(OSError):  # a failed handshake, whose socket asyncio closes
        await asyncio.get_running_loop().connect_accepted_socket(
            lambda: factory({"connection": connection}), connection.socket, ssl=tls
        )
