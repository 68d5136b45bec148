"""What is too large or too slow is refused early, and alone."""

import re
import threading
from contextlib import ExitStack
from pathlib import Path

import grpc
import pytest

from gatecap import OptionError, Options
from gatecap.errors import ImageTooLargeError
from gatecap_client import Client
from gatecap_protos.v1 import caption_pb2 as pb
from gatecap_protos.v1.caption_pb2_grpc import CaptionServiceStub
from support.gateway import assert_same, photo, running_gateway, wait_until
from support.pictures import encoded, picture

MOST = 2**20


@pytest.fixture(scope="module")
def strict(toy_bundle):
    limits = ("--max-bytes", MOST, "--max-pixels", 10_000, "--max-queue-bytes", 2 * MOST)
    with running_gateway(toy_bundle, *limits, "--max-queue", 4) as running:
        yield running


def status_of(connection):
    return int(connection.recv(4096).split()[1])


def peak_memory(gateway):
    status = Path(f"/proc/{gateway.process.pid}/status").read_text()
    return 1024 * int(re.search(r"VmHWM:\s*(\d+)", status)[1])


def test_the_limit_on_bytes_is_exact(strict, library):
    full = photo().ljust(MOST, b"\0")
    with Client(strict.grpc) as client:
        assert_same(client.caption(full), library.caption(photo()))
        with pytest.raises(ImageTooLargeError, match="--max-bytes"):
            client.caption(full + b"\0")
    for image, status in ((full, 200), (full + b"\0", 413)):
        assert strict.post(image).status_code == status
        assert strict.post(files={"image": image}).status_code == status


@pytest.mark.parametrize("path", ["/v1/caption", "/v1/chat/completions"])
def test_a_declared_length_is_refused_with_no_body_sent(strict, path):
    with strict.begin_post(10 * MOST, path=path) as connection:
        assert status_of(connection) == 413


def test_a_chunked_body_is_refused_before_its_end(strict):
    chunk = b"10000\r\n" + bytes(0x10000) + b"\r\n"
    with strict.begin_post(None, chunk * 17) as connection:
        assert status_of(connection) == 413


def test_a_huge_grpc_message_is_never_held(strict):
    before = peak_memory(strict)
    with Client(strict.grpc) as client, pytest.raises(ImageTooLargeError, match="--max-bytes"):
        client.caption(bytes(100 * MOST))
    assert peak_memory(strict) - before < 30 * MOST


def test_too_many_pixels_are_refused_from_the_header(strict):
    header_only = encoded(picture(size=(200, 200)))[:100]
    reply = strict.post(header_only)
    assert (reply.status_code, reply.json()["code"]) == (413, "too_large")
    assert "200 by 200" in reply.json()["error"]


def test_the_limits_on_text_are_exact():
    assert Options(prefix="a" * 1000, banned=iter(["b" * 100] * 1000)).banned[-1] == "b" * 100
    for fields, words in (
        ({"prefix": "a" * 1001}, "prefix is over the limit of 1,000 characters"),
        ({"banned": "a" * 1001}, "an entry of banned is over the limit of 1,000 characters"),
        ({"banned": ["a"] * 1001}, "1,000 entries"),
        ({"banned": ["a" * 1000] * 100 + ["a"]}, "100,000 characters in all"),
    ):
        with pytest.raises(OptionError, match=words):
            Options(**fields)


@pytest.mark.parametrize("length", [2000, 3 * MOST])
@pytest.mark.parametrize("name", ["prefix", "banned"])
def test_long_text_is_refused_before_the_image_is_read(gateway, stub, name, length):
    text = "a" * length
    fields = {name: [text] if name == "banned" else text}
    content = [{"type": "image_url", "image_url": "junk"}]
    replies = [
        gateway.post(files={"image": b"junk"}, data=fields),
        gateway.post(
            path="/v1/chat/completions",
            json={"messages": [{"role": "user", "content": content}], **fields},
        ),
        *([gateway.post(b"junk", params=fields)] if length < MOST else []),
    ]
    for reply in replies:
        assert "bad_option" in reply.text and "1,000 characters" in reply.text
    request = pb.CaptionRequest(image=b"junk", options=pb.Options(**fields))
    with pytest.raises(grpc.RpcError, match="1,000 characters"):
        stub.Caption(request)
    assert next(stub.CaptionStream(iter([request]))).error.code == "bad_option"


def test_slow_uploads_take_no_place_in_the_queue(strict, library):
    image = photo()
    with ExitStack() as stack:
        slow = [stack.enter_context(strict.begin_post(len(image), image[:9])) for _ in range(20)]
        wait_until(lambda: strict.metric("gatecap_queue_bytes") == 20 * 9, "the uploads")
        assert_same(strict.post(image).json(), library.caption(image))
        slow[0].sendall(image[9:])
        assert status_of(slow[0]) == 200
    wait_until(lambda: strict.metric("gatecap_queue_bytes") == 0, "the hang-ups")


def test_the_bytes_held_are_bounded(strict):
    with strict.begin_post(MOST, bytes(MOST - 1)), strict.begin_post(MOST, bytes(MOST - 1)):
        wait_until(lambda: strict.metric("gatecap_queue_bytes") == 2 * MOST - 2, "the uploads")
        assert strict.post(photo()).status_code == 429
        assert strict.post(iter([photo()])).status_code == 429  # with no declared length
    wait_until(lambda: strict.post(photo()).status_code == 200, "room again")


def test_an_upload_that_stalls_is_timed_out(toy_bundle):
    never = threading.Event()
    with running_gateway(toy_bundle, "--upload-timeout", 0.3) as gateway:
        with gateway.begin_post(100, b"a start") as connection:
            assert status_of(connection) == 408
        with grpc.insecure_channel(gateway.grpc) as channel:
            stalled = channel.stream_unary("/gatecap.v1.CaptionService/Caption")
            with pytest.raises(grpc.RpcError, match="did not arrive"):
                stalled(iter(never.wait, True))
            never.set()
            assert CaptionServiceStub(channel).GetModel(pb.GetModelRequest()).model
