"""Connections that send nothing, or trickle, are closed and keep nobody else out."""

import asyncio
import json
import logging
import queue
from contextlib import ExitStack, suppress
from types import SimpleNamespace

import grpc
import httpx
import pytest
from starlette.responses import Response

from gatecap_client import Client
from gatecap_protos.v1 import caption_pb2 as pb
from gatecap_protos.v1.caption_pb2_grpc import CaptionServiceStub
from gatecap_serving.connection_limits import ConnectionLimits
from gatecap_serving.http.server import HttpServer
from gatecap_serving.ops import logs
from gatecap_serving.settings import Settings
from support.gateway import connect, is_closed, photo, running_gateway, site_with, wait_until

FILES = 192
FEW_FILES = f"import resource; resource.setrlimit(resource.RLIMIT_NOFILE, (64, {FILES}))"
GET = b"GET /healthz HTTP/1.1\r\nHost: x\r\n\r\n"


@pytest.fixture(scope="module")
def impatient(toy_bundle, tmp_path_factory):
    env = site_with(FEW_FILES, tmp_path_factory.mktemp("site"))
    with running_gateway(toy_bundle, "--upload-timeout", 1, "--max-queue", 4, env=env) as running:
        yield running


def test_silent_and_trickling_connections_are_closed(impatient):
    before = impatient.metric("gatecap_dropped_connections_total", reason="timeout")
    with ExitStack() as stack:
        ports = (impatient.http, impatient.grpc) * 2
        *silent, web, rpc = (stack.enter_context(connect(port)) for port in ports)
        web.sendall(b"GET /healthz HTTP/1.1\r\nHost: ")
        rpc.sendall(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\x30\0\x04\0\0\0\0\0")  # 12 kB of settings

        def closed_while_trickling():
            for connection in (web, rpc):
                with suppress(OSError):
                    connection.sendall(b"x")
            return all(map(is_closed, (*silent, web, rpc)))

        wait_until(closed_while_trickling, "the time-outs", 30)
    assert impatient.metric("gatecap_dropped_connections_total", reason="timeout") == before + 2


def test_more_connections_than_files_keep_nobody_out(toy_bundle, tmp_path):
    with running_gateway(toy_bundle, env=site_with(FEW_FILES, tmp_path)) as gateway:
        log = gateway.log
        with ExitStack() as stack:
            for port in (gateway.grpc, gateway.http) * FILES:
                stack.enter_context(connect(port))
            assert httpx.get(f"{gateway.http}/healthz", timeout=60).is_success
            assert gateway.metric("gatecap_dropped_connections_total", reason="crowded") > 0
            assert gateway.log == log
            assert gateway.post(photo()).is_success
        with Client(gateway.grpc, retries=8) as client:
            assert client.caption(photo()).text


def test_junk_fills_no_log(impatient):
    for _ in range(60):
        with connect(impatient.http) as connection:
            connection.sendall(b"junk\r\n\r\n")
            assert b" 400 " in connection.recv(100)
    lines = [json.loads(line) for line in impatient.log.splitlines() if "Invalid HTTP" in line]
    assert 10 <= len(lines) <= 20
    assert any("muted" in line.get("repeats", "") for line in lines)


def test_a_muted_warning_is_heard_again_the_next_minute(capsys):
    handler = logs._LibraryLogs()
    for second in range(120):
        handler.emit(logging.makeLogRecord({"levelno": logging.WARNING, "created": second}))
    assert capsys.readouterr().err.count("\n") == 20


def test_a_quiet_stream_ends_only_when_its_place_is_needed(impatient):
    requests = queue.SimpleQueue()
    with grpc.insecure_channel(impatient.grpc) as channel:
        stub = CaptionServiceStub(channel)
        streams = [stub.CaptionStream(iter(requests.get, None)) for _ in range(4)]
        try:
            wait_until(lambda: sum(x.done() for x in streams) >= 3, "the time-outs", 30)
            assert all("sent no photo" in x.details() for x in streams if x.done())
        finally:
            for _ in streams:
                requests.put(None)
        wait_until(lambda: all(x.done() for x in streams), "the last stream")

        def late():
            with connect(impatient.http) as clock:  # closed after the same time-out
                wait_until(lambda: is_closed(clock), "the time-out", 30)
            yield pb.CaptionRequest(image=photo())

        assert [bool(x.caption.text) for x in stub.CaptionStream(late())] == [True]


def serve_during(scenario, monkeypatch, limits, before=None):
    """Run `scenario(url)` against the listener alone, since the real keep-alive is 75 s."""

    async def app(scope, receive, send):
        if scope["path"] == "/slow":
            await receive()
            await asyncio.sleep(2 * (limits.header_timeout + limits.keep_alive))
        await Response(bytes(2**25 if scope["path"] == "/large" else 0))(scope, receive, send)

    async def main():
        service = SimpleNamespace(settings=Settings(http_port=0), draining=asyncio.Event())
        server = HttpServer(service, limits)
        if before:
            before(f"http://127.0.0.1:{server.port}", service.draining)
        serving = asyncio.create_task(server.serve())
        try:
            await asyncio.to_thread(scenario, f"http://127.0.0.1:{server.port}")
        finally:
            service.draining.set()
            await serving

    monkeypatch.setattr("gatecap_serving.http.server.create_app", lambda _: app)
    asyncio.run(main())


@pytest.mark.parametrize(
    "start",
    [
        GET + b"GET / HTTP/1.1\r\nHost: ",
        b"POST / HTTP/1.1\r\nHost: x\r\nContent-Length: 99999\r\n\r\n",
        GET.replace(b"healthz", b"large"),
    ],
    ids=["the next request", "a body that is not wanted", "a reply that is not read"],
)
def test_a_client_cannot_linger_after_a_reply(monkeypatch, start):
    def scenario(url):
        with connect(url) as connection:
            connection.sendall(start)
            assert b" 200 " in connection.recv(20)
            with pytest.raises(ConnectionError):
                wait_until(lambda: connection.sendall(b"x"), "the time-out", 30)

    serve_during(scenario, monkeypatch, ConnectionLimits(10, 0.5, 0.1))


def test_a_request_in_hand_is_neither_timed_out_nor_pushed_out(monkeypatch):
    def scenario(url):
        with connect(url) as slow, ExitStack() as stack:
            slow.sendall(GET.replace(b"healthz", b"slow"))
            with connect(url) as later:
                later.sendall(GET)
                assert b" 200 " in later.recv(100)
            for _ in range(10):
                stack.enter_context(connect(url))
            assert b" 200 " in slow.recv(100)

    serve_during(scenario, monkeypatch, ConnectionLimits(3, 0.5, 0.1))


def test_stopping_resets_no_connection(monkeypatch, caplog):
    """Those that wait to be accepted are answered, even if their requests are yet to come."""
    monkeypatch.setattr("gatecap_serving.http.server._LAST_CALL", 2)
    waiting = []

    def before(url, draining):
        waiting.extend(connect(url) for _ in range(20))
        for connection in waiting[::2]:
            connection.sendall(GET)
        draining.set()

    def scenario(url):
        assert b" 200 " in waiting[0].recv(1000)
        with pytest.raises(ConnectionRefusedError):
            connect(url)
        for connection in waiting[1::2]:
            connection.sendall(GET)
        for connection in waiting[1:]:
            assert b" 200 " in connection.recv(1000)
        for connection in waiting:
            connection.close()

    serve_during(scenario, monkeypatch, ConnectionLimits(100, 60), before)
    assert caplog.text == ""
