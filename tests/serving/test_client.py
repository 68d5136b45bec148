import asyncio
import gc
import io
import select
import socket
import subprocess
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial

import grpc
import numpy as np
import pytest

from gatecap import ImageError, OptionError, Options, SetupError
from gatecap_client import AsyncClient, Client, ServerError, UnavailableError
from gatecap_client.remote.calls import _is_this_machine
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


@pytest.fixture(params=["library", blocking, awaited])
def caption_many(request, gateway, library):
    if request.param == "library":
        return library.caption_many
    return partial(request.param, gateway.grpc, "caption_many")


def test_a_failure_names_its_image(caption_many):
    with pytest.raises(ImageError, match=r"^image at index 1: .*not an image") as caught:
        caption_many([photo(), b"junk", photo(), b""])
    assert caught.value.index == 1


def test_failures_can_stand_in_for_their_captions(caption_many, library):
    images = [b"junk" if seed in (0, 7, 8, 39) else photo(seed) for seed in range(40)]
    *results, wrong_type = caption_many(iter([*images, 42]), None, True)
    assert isinstance(wrong_type, TypeError) and "index 40" in wrong_type.__notes__[0]
    for index, (image, result) in enumerate(zip(images, results, strict=True)):
        if image == b"junk":
            assert isinstance(result, ImageError) and result.index == index
        else:
            assert_same(result, library.caption(image))
    with pytest.raises(OptionError):
        caption_many(images[1:3], Options(prefix="zebra", banned=["zebra"]), True)


def test_a_kept_failure_keeps_no_image(caption_many):
    class Damaged(io.BytesIO):
        def __init__(self):
            super().__init__(photo()[:200])
            alive.add(self)

    alive = weakref.WeakSet()
    failures = caption_many((Damaged() for _ in range(20)), None, True)
    gc.collect()
    assert len(failures) == 20 and len(alive) <= 1


def test_it_tells_whether_a_limit_cut_the_caption(client):
    assert client.caption(photo(), Options(max_words=2)).truncated
    assert not client.caption(photo()).truncated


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


@pytest.fixture
def proxy(monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(60)
        for name in ("no_proxy", "no_grpc_proxy", "grpc_proxy"):
            monkeypatch.delenv(name, raising=False)
        for name in ("http_proxy", "https_proxy"):
            monkeypatch.setenv(name, f"http://127.0.0.1:{server.getsockname()[1]}")
        yield server


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost", "dns:///localhost"])
def test_loopback_is_reached_directly_and_in_clear(call, gateway, proxy, host):
    address = gateway.grpc.replace("127.0.0.1", host)
    assert call(address, "caption", photo(), api_key="key", timeout=30).text
    assert not select.select([proxy], [], [], 0)[0]


@pytest.mark.parametrize(
    ("settings", "encrypted"),
    [({"api_key": "key"}, True), ({"api_key": "key", "tls": False}, False), ({}, False)],
)
def test_a_key_goes_to_another_host_only_under_tls(call, proxy, settings, encrypted):
    """The proxy stands in for that host, whose name is never looked up."""
    with ThreadPoolExecutor(1) as thread:
        calling = thread.submit(call, "gateway.invalid:50051", "model", retries=0, **settings)
        with proxy.accept()[0] as tunnel:
            assert tunnel.recv(1000).startswith(b"CONNECT gateway.invalid:50051")
            tunnel.sendall(b"HTTP/1.0 200 OK\r\n\r\n")
            assert tunnel.recv(2) == (b"\x16\x03" if encrypted else b"PR")
        assert ("--no-tls" in str(calling.exception())) == encrypted


def test_which_addresses_are_this_machine():
    here = ["127.8.0.1:1", "[::1]:1", "[::ffff:127.0.0.1]:1", "LocalHost:1", "0.0.0.0:1", "unix:/a"]
    away = ["localhost.example:1", "127.0.0.1.example:1", "192.0.2.1:1", "[2001:db8::1]:1"]
    away += ["unix:50051", "dns:50051", "dns://127.0.0.1/example:1"]
    assert [x for x in here + away if _is_this_machine(x)] == here


def test_the_command_starts_without_grpc():
    check = "import sys, gatecap_client.cli; sys.exit('grpc' in sys.modules)"
    subprocess.run([sys.executable, "-c", check], check=True)
