import os
import queue
import subprocess
import sys
from pathlib import Path

import grpc
import pytest
from google.protobuf.descriptor_pool import DescriptorPool
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import (
    ProtoReflectionDescriptorDatabase,
)

from gatecap_protos.messages import caption_from_message
from gatecap_protos.v1 import caption_pb2 as pb
from gatecap_protos.v1.caption_pb2_grpc import CaptionServiceStub
from support.gateway import assert_same, photo, running_gateway
from support.toy_bundle import LABELS

SERVICE = "gatecap.v1.CaptionService"


def test_caption_carries_the_record_and_the_name(stub, library):
    reply = stub.Caption(pb.CaptionRequest(image=photo(), file_name="trip/é.png"))
    assert reply.file_name == "trip/é.png"
    assert reply.HasField("familiarity")
    assert caption_from_message(reply) == library.caption(photo())


@pytest.mark.parametrize(
    ("request_", "code", "words"),
    [
        (pb.CaptionRequest(), "bad_image", "empty"),
        (pb.CaptionRequest(image=photo()[:200]), "bad_image", "cut short"),
        (pb.CaptionRequest(image=photo(), options={"beam_width": 0}), "bad_option", "beam_width"),
        (
            pb.CaptionRequest(image=photo(), options={"prefix": "zebra", "banned": ["zebra"]}),
            "bad_option",
            "zebra",
        ),
        (
            pb.CaptionRequest(
                image=photo(), options={"prefix": "語" * 1000, "banned": ["語" * 1000]}
            ),
            "bad_option",
            "語",
        ),
        (pb.CaptionRequest(image=photo(), file_name="x" * 5000), "bad_request", "file_name"),
    ],
    ids=range(6),
)
def test_bad_input_names_its_cause(stub, request_, code, words):
    with pytest.raises(grpc.RpcError) as caught:
        stub.Caption(request_)
    assert caught.value.code() == grpc.StatusCode.INVALID_ARGUMENT
    assert words in caught.value.details()
    assert dict(caught.value.trailing_metadata())["gatecap-error"] == code


def test_a_message_that_is_not_a_request(channel):
    with pytest.raises(grpc.RpcError, match=r"not a gatecap\.v1\.CaptionRequest"):
        channel.unary_unary(f"/{SERVICE}/Caption")(b"\xff\xff\xff")


def test_a_stream_keeps_its_order_and_a_bad_photo_fails_alone(stub, library):
    requests = [
        pb.CaptionRequest(image=b"junk" if n % 7 == 3 else photo(n), file_name=str(n))
        for n in range(60)
    ]
    for request, reply in zip(requests, stub.CaptionStream(iter(requests)), strict=True):
        if request.image == b"junk":
            assert (reply.error.file_name, reply.error.code) == (request.file_name, "bad_image")
        else:
            assert reply.caption.file_name == request.file_name
            assert_same(caption_from_message(reply.caption), library.caption(request.image))


def test_a_stream_answers_before_the_next_photo_is_sent(stub, library):
    requests = queue.Queue()
    replies = stub.CaptionStream(iter(requests.get, None), timeout=120)
    for seed in range(3):
        requests.put(pb.CaptionRequest(image=photo(seed)))
        assert next(replies).caption.text == library.caption(photo(seed)).text
    requests.put(None)
    assert list(replies) == []


def test_an_open_stream_is_told_of_a_shutdown_and_does_not_delay_it(toy_bundle):
    requests = queue.Queue()
    requests.put(pb.CaptionRequest(image=photo()))
    with (
        running_gateway(toy_bundle, "--drain-timeout", 600) as gateway,
        grpc.insecure_channel(gateway.grpc) as channel,
    ):
        replies = CaptionServiceStub(channel).CaptionStream(iter(requests.get, None), timeout=60)
        assert next(replies).caption.text
        gateway.process.terminate()
        with pytest.raises(grpc.RpcError, match=r"(?s)UNAVAILABLE.*shutting down"):
            next(replies)
        requests.put(None)
        assert gateway.process.wait(60) == 0


def test_more_streams_than_the_queue_could_read_ahead_for_lose_no_photo(stub):
    requests = [pb.CaptionRequest(image=photo(), options={"max_words": 1})] * 18
    streams = [stub.CaptionStream(iter(requests)) for _ in range(32)]
    results = [reply.WhichOneof("result") for stream in streams for reply in stream]
    assert results == ["caption"] * 18 * 32


def test_get_model(stub, library):
    model = stub.GetModel(pb.GetModelRequest())
    assert (model.model, model.gated, model.max_bytes) == (library.model, True, 64 * 2**20)
    assert list(model.labels) == [label.name for label in LABELS]
    assert model.defaults == pb.Options(max_words=20, unique=True, beam_width=1)


@pytest.mark.parametrize("name", ["", SERVICE])
def test_standard_health(channel, name):
    reply = health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest(service=name))
    assert reply.status == reply.SERVING


def test_reflection_describes_the_service(channel):
    database = ProtoReflectionDescriptorDatabase(channel)
    assert {SERVICE, "grpc.health.v1.Health"} <= set(database.get_services())
    methods = DescriptorPool(database).FindServiceByName(SERVICE).methods_by_name
    assert list(methods) == ["Caption", "CaptionStream", "GetModel"]


def test_the_committed_stubs_match_the_proto(tmp_path):
    protos = Path(__file__).parents[2] / "protos"
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    subprocess.run([protos / "generate.sh", tmp_path], env=os.environ | {"PATH": path}, check=True)
    written = list(tmp_path.rglob("*.py*"))
    assert len(written) == 4
    for file in written:
        assert file.read_text() == (protos / file.relative_to(tmp_path)).read_text(), file.name
