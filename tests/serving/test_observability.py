import json
import re

import pytest

from gatecap import OptionError, Options
from gatecap_protos.v1 import caption_pb2 as pb
from support.gateway import photo, wait_until


def logged(gateway, request_id):
    def lines():
        return [x for x in gateway.events("request") if x["request_id"] == request_id]

    return wait_until(lines, "the log line")[0]


def test_a_callers_request_id_is_returned_and_logged(gateway, stub):
    reply = gateway.post(b"junk", headers={"X-Request-Id": "web-1"})
    assert reply.headers["X-Request-Id"] == "web-1"
    assert logged(gateway, "web-1").items() >= {"route": "/v1/caption", "code": "bad_image"}.items()

    request = pb.CaptionRequest(image=photo())
    _, call = stub.Caption.with_call(request, metadata=[("x-request-id", "rpc-1")])
    assert dict(call.trailing_metadata())["x-request-id"] == "rpc-1"
    assert logged(gateway, "rpc-1").items() >= {"route": "Caption", "code": "ok"}.items()


@pytest.mark.parametrize("given", ["", 'x" forged="1', "x" * 500], ids=len)
def test_an_unusable_request_id_is_replaced(gateway, given):
    made = gateway.post(photo(), headers={"X-Request-Id": given}).headers["X-Request-Id"]
    assert re.fullmatch("[0-9a-f]{32}", made)
    assert logged(gateway, made)["code"] == "ok"


def test_the_log_is_json_and_has_nothing_of_a_photo(gateway, client):
    with pytest.raises(OptionError, match="private"):
        client.caption(photo(), Options(prefix="private", banned=["private"]))
    gateway.post(b"private bytes")
    gateway.post(b"private", headers={"Content-Type": "multipart/form-data; boundary=b"})
    gateway.get("/v1/private")
    reply = gateway.post(files={"image": ("private.png", photo())}, params={"banned": "private"})
    logged(gateway, reply.headers["X-Request-Id"])
    assert "private" not in gateway.log
    assert reply.json()["text"] not in gateway.log
    for line in gateway.log.splitlines():
        assert {"time", "level", "message"} <= set(json.loads(line))


def test_metrics_count_what_happened(gateway, client, library):
    def counts():
        return [
            gateway.metric("gatecap_requests_total", route="Caption", code="ok"),
            gateway.metric("gatecap_requests_total", route="/v1/caption", code="bad_image"),
            gateway.metric("gatecap_requests_total", route="other"),
            gateway.metric("gatecap_request_seconds_count", route="Caption"),
            gateway.metric("gatecap_stage_seconds_count", stage="encoder"),
        ]

    before = counts()
    client.caption(photo())
    gateway.post(b"junk")
    gateway.get("/v1/made-up")
    assert counts() == [count + 1 for count in before]
    assert gateway.metric("gatecap_ready") == 1
    assert gateway.metric("gatecap_model_info", id=library.model) == 1
