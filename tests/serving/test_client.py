import asyncio
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import grpc
import numpy as np
import pytest

from gatecap import ImageError, OptionError, Options, SetupError
from gatecap_client import AsyncClient, Client, ServerError, UnavailableError
from gatecap_protos.v1 import caption_pb2 as pb
from gatecap_protos.v1 import caption_pb2_grpc
from support.gateway import assert_same, photo
from support.pictures import picture


def blocking(address, method, *arguments, **settings):
    with Client(address, **settings) as client:
        return client.model if method == "model" else getattr(client, method)(*arguments)


def awaited(address, method, *arguments, **settings):
    client = AsyncClient(address, **settings)  # before there is a loop

    async def call():
        async with client:
            return await getattr(client, method)(*arguments)

    return asyncio.run(call())


@pytest.fixture(params=[blocking, awaited])
def call(request):
    return request.param


@contextmanager
def scripted_server(*script):
    """Gives each call the next status. None never answers."""
    calls, ended = [], threading.Event()

    class Servicer(caption_pb2_grpc.CaptionServiceServicer):
        def Caption(self, request, context):
            status = script[len(calls)]
            calls.append(status)
            if status is None:
                ended.wait()
            elif status != grpc.StatusCode.OK:
                context.abort(status, "as scripted")
            return pb.CaptionResponse(text="at last")

    server = grpc.server(ThreadPoolExecutor(2))
    caption_pb2_grpc.add_CaptionServiceServicer_to_server(Servicer(), server)
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    try:
        yield f"127.0.0.1:{port}", calls
    finally:
        ended.set()
        server.stop(None)


def test_it_takes_whatever_the_library_takes(call, gateway, library, tmp_path):
    (path := tmp_path / "a.png").write_bytes(photo(1))
    images = [
        path,
        str(path),
        photo(2),
        picture(3),
        np.asarray(picture(4)),
        picture(5).convert("L"),
    ]
    images += map(photo, range(6, 20))
    options = Options(max_words=5)
    replies = call(gateway.grpc, "caption_many", iter(images), options)
    for reply, expected in zip(replies, library.caption_many(images, options), strict=True):
        assert_same(reply, expected)
    assert call(gateway.grpc, "model") == library.model


def test_it_raises_what_the_library_raises(call, gateway, library, tmp_path):
    (tmp_path / "cut.png").write_bytes(photo()[:200])
    for arguments in (
        ([photo(), tmp_path / "cut.png", photo()],),
        ([tmp_path / "absent.png"],),
        ([photo()], Options(prefix="zebra", banned=["zebra"])),
        ([42],),
        ("a.png",),
    ):
        with pytest.raises((ImageError, OptionError, TypeError)) as local:
            library.caption_many(*arguments)
        with pytest.raises(local.type) as remote:
            call(gateway.grpc, "caption_many", *arguments)
        assert str(remote.value) == str(local.value)


def test_threads_share_one_client(client, library):
    images = [photo(seed) for seed in range(48)]
    with ThreadPoolExecutor(16) as threads:
        for image, reply in zip(images, threads.map(client.caption, images), strict=True):
            assert_same(reply, library.caption(image))


def test_it_retries_an_outage_and_a_full_queue(call):
    status = grpc.StatusCode
    with scripted_server(status.UNAVAILABLE, status.RESOURCE_EXHAUSTED, status.OK) as (address, _):
        assert call(address, "caption", b"", retries=2).text == "at last"


def test_retries_are_bounded(call):
    with scripted_server(*[grpc.StatusCode.UNAVAILABLE] * 9) as (address, calls):
        with pytest.raises(UnavailableError, match="as scripted"):
            call(address, "caption", b"", retries=1)
        assert len(calls) == 2


def test_other_failures_are_not_retried(call):
    with scripted_server(grpc.StatusCode.INTERNAL, grpc.StatusCode.OK) as (address, _):
        with pytest.raises(ServerError, match="INTERNAL") as caught:
            call(address, "caption", b"")
        assert not isinstance(caught.value, UnavailableError)


def test_the_deadline_covers_all_tries(call):
    silent = scripted_server(None)
    with silent as (address, _), pytest.raises(UnavailableError, match=r"no answer within 0\.3 s"):
        call(address, "caption", b"", timeout=0.3, retries=1000)


def test_an_absent_gateway_is_named(call):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        with pytest.raises(UnavailableError, match=f"cannot reach the gateway at {address}"):
            call(address, "model", retries=0)


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"address": "http://localhost:8080"}, "HOST:PORT"),
        ({"timeout": 0}, "timeout"),
        ({"api_key": "two\nlines"}, "printable"),
        ({"ca_file": __file__}, "PEM certificates"),
    ],
)
def test_bad_settings(settings, words):
    with pytest.raises(SetupError, match=words):
        Client(**{"address": "localhost:50051"} | settings)


def test_the_command_starts_without_grpc():
    check = "import sys, gatecap_client.cli; sys.exit('grpc' in sys.modules)"
    subprocess.run([sys.executable, "-c", check], check=True)
