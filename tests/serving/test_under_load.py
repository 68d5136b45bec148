"""A real Triton behind a tap, which holds calls back so that no test depends on timing."""

import json
import math
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import grpc
import pytest

from gatecap import Options
from gatecap_client import Client, UnavailableError
from gatecap_protos.messages import caption_from_message
from gatecap_protos.v1 import caption_pb2 as pb
from gatecap_protos.v1.caption_pb2_grpc import CaptionServiceStub
from support.gateway import assert_same, photo, running_gateway, wait_until
from support.triton import Tap

QUEUE = 80


@pytest.fixture(scope="module")
def shared_tap(triton):
    with closing(Tap(triton.address)) as started:
        yield started


@pytest.fixture(scope="module")
def gateway(toy_bundle, shared_tap):
    flags = ("--triton", shared_tap.address, "--max-queue", QUEUE)
    with running_gateway(toy_bundle, *flags) as running:
        yield running


@pytest.fixture
def tap(shared_tap, gateway):
    shared_tap.calls.clear()
    yield shared_tap
    shared_tap.hold(None)
    gateway.wait_for_queue(0)


def send(stub, seed, **options):
    return stub.Caption.future(pb.CaptionRequest(image=photo(seed), options=options))


def batches(tap, model):
    return [size for name, size in tap.calls if name == model]


def encoded(gateway):
    return gateway.metric("gatecap_stage_seconds_count", stage="encoder")


@pytest.mark.parametrize("options", [Options(), Options(beam_width=3, prefix="a", banned=["cat"])])
def test_triton_gives_the_in_process_captions(client, library, options):
    images = [photo(seed) for seed in range(12)]
    replies = client.caption_many(images, options)
    for reply, expected in zip(replies, library.caption_many(images, options), strict=True):
        assert_same(reply, expected)


@pytest.mark.parametrize(("count", "beam_width"), [(32, 1), (72, 16)])
def test_waiting_requests_share_their_steps(gateway, tap, stub, library, count, beam_width):
    """With wide beams, the rows are more than Triton takes in one call."""
    before = encoded(gateway)
    tap.hold("decoder_step")
    calls = [send(stub, seed, max_words=6, beam_width=beam_width) for seed in range(count)]
    wait_until(lambda: encoded(gateway) == before + count, "the encoder")
    tap.hold(None)
    options = Options(max_words=6, beam_width=beam_width)
    for seed, call in enumerate(calls):
        assert_same(caption_from_message(call.result()), library.caption(photo(seed), options))
    assert batches(tap, "perception") == [1] * count
    steps = batches(tap, "decoder_step")
    # Two batches may have begun before the rest came, and one takes 64 photos at most.
    assert max(steps) >= count * beam_width / 4
    assert len(steps) <= 6 * (2 + math.ceil(count / 64))


def test_past_the_queue_the_answer_is_a_refusal(gateway, tap, stub, client, library):
    tap.hold("perception")
    calls = [send(stub, seed, max_words=2) for seed in range(QUEUE)]
    gateway.wait_for_queue(QUEUE)
    held = gateway.metric("gatecap_queue_bytes")

    reply = gateway.post(photo())
    assert (reply.status_code, reply.headers["Retry-After"]) == (429, "1")
    with gateway.begin_post(2**20) as unsent:
        assert b" 429 " in unsent.recv(100)
    assert send(stub, 0).exception().code() == grpc.StatusCode.RESOURCE_EXHAUSTED
    assert stub.CaptionStream(iter([])).exception().code() == grpc.StatusCode.RESOURCE_EXHAUSTED
    with pytest.raises(UnavailableError, match="queue is at its limit of 80 photos"):
        client.caption(photo())
    assert gateway.metric("gatecap_queue_bytes") == held
    assert gateway.get("/readyz").status_code == 200
    assert tap.holding <= 4  # the cap on calls in flight

    tap.hold(None)
    for seed, call in enumerate(calls):
        assert call.result().text == library.caption(photo(seed), Options(max_words=2)).text


def test_a_bad_image_never_reaches_triton(gateway, tap):
    assert gateway.post(photo()[:200]).status_code == 400
    assert batches(tap, "perception") == []


@pytest.mark.parametrize("model", ["perception", "decoder_step"])
def test_those_who_leave_harm_nobody_and_cancel_nothing(gateway, tap, stub, library, model):
    tap.hold(model)
    cancelled = send(stub, 1)
    stream = stub.CaptionStream(iter([pb.CaptionRequest(image=photo(2))]))
    hung_up = gateway.begin_post(len(photo(3)), photo(3))
    staying = send(stub, 4)
    gateway.wait_for_queue(4)
    wait_until(lambda: tap.holding, "a call to be in Triton")

    late = stub.Caption.future(pb.CaptionRequest(image=photo(5)), timeout=0.3)
    assert late.exception().code() == grpc.StatusCode.DEADLINE_EXCEEDED
    cancelled.cancel()
    stream.cancel()
    hung_up.close()
    gateway.wait_for_queue(1)

    tap.hold(None)
    assert_same(caption_from_message(staying.result()), library.caption(photo(4)))
    wait_until(lambda: not tap.holding, "the calls to end")
    assert tap.cancelled == 0


def test_an_abandoned_photo_that_is_still_waiting_is_dropped(gateway, tap, stub):
    tap.hold("perception")
    calls = [send(stub, seed) for seed in range(20)]
    gateway.wait_for_queue(20)
    for call in calls:
        call.cancel()
    gateway.wait_for_queue(0)
    tap.hold(None)
    send(stub, 0).result()
    assert len(batches(tap, "perception")) <= 4 + 1


def test_sigterm_finishes_what_is_in_flight(toy_bundle, tap, library):
    with (
        running_gateway(toy_bundle, "--triton", tap.address) as leaving,
        grpc.insecure_channel(leaving.grpc) as channel,
        ThreadPoolExecutor() as threads,
    ):
        tap.hold("perception")
        stub = CaptionServiceStub(channel)
        by_grpc, by_http = send(stub, 1), threads.submit(leaving.post, photo(2))
        by_stream = stub.CaptionStream(iter([pb.CaptionRequest(image=photo(3))]))
        uploading = leaving.begin_post(len(photo(4)), photo(4)[:9])
        leaving.wait_for_queue(3)
        leaving.process.terminate()
        leaving.wait_for_event("draining")

        def refused():
            with Client(leaving.grpc, retries=0) as newcomer:
                try:
                    return not newcomer.model
                except UnavailableError:
                    return True

        wait_until(refused, "the gateway to take no new calls")
        uploading.sendall(photo(4)[9:])
        tap.hold(None)
        assert by_grpc.result().text == library.caption(photo(1)).text
        assert by_http.result().json()["text"] == library.caption(photo(2)).text
        assert next(by_stream).caption.text == library.caption(photo(3)).text
        with uploading, uploading.makefile("rb") as reply:
            assert json.loads(reply.readlines()[-1])["text"] == library.caption(photo(4)).text
        assert leaving.process.wait(60) == 0
        assert tap.cancelled == 0
