"""The API key and TLS, on both protocols."""

import ssl

import grpc
import httpx
import openai
import pytest
import trustme
from grpc_health.v1 import health_pb2, health_pb2_grpc

from gatecap_client import Client, ServerError, UnavailableError
from gatecap_protos.v1 import caption_pb2 as pb
from gatecap_protos.v1.caption_pb2_grpc import CaptionServiceStub
from gatecap_serving.ops.healthcheck import is_ready
from support.gateway import assert_same, connect, is_closed, photo, running_gateway, wait_until

KEY = "s3cret-key"
ORIGINS = ("--cors-origin", "HTTPS://Photos.example:443/", "--cors-origin", "http://localhost:3000")


@pytest.fixture(scope="module")
def pem(tmp_path_factory):
    folder, authority = tmp_path_factory.mktemp("tls"), trustme.CA()
    certificate = authority.issue_cert("127.0.0.1")
    authority.cert_pem.write_to_path(folder / "ca")
    certificate.cert_chain_pems[0].write_to_path(folder / "cert")
    certificate.private_key_pem.write_to_path(folder / "key")
    return folder


@pytest.fixture(scope="module")
def locked(toy_bundle, pem):
    tls = ("--tls-cert", pem / "cert", "--tls-key", pem / "key")
    with running_gateway(
        toy_bundle, *tls, *ORIGINS, "--upload-timeout", 3, env={"GATECAP_API_KEY": KEY}
    ) as running:
        running.web = httpx.Client(verify=ssl.create_default_context(cafile=pem / "ca"), timeout=60)
        yield running
        assert KEY not in running.log


def test_the_right_key_over_tls(locked, pem, library):
    assert locked.http.startswith("https://")
    reply = locked.post(photo(), headers={"Authorization": f"Bearer {KEY}"})
    assert_same(reply.json(), library.caption(photo()))
    with Client(locked.grpc, api_key=KEY, ca_file=pem / "ca") as client:
        assert_same(client.caption(photo()), library.caption(photo()))


@pytest.mark.parametrize("header", [b"", b"Bearer", b"Bearer s3cret", b"Bearer \xe9", KEY.encode()])
@pytest.mark.parametrize("path", ["/v1/caption", "/v1/responses", "/v1/models/gatecap"])
def test_http_refuses_a_missing_or_wrong_key(locked, path, header):
    reply = locked.post(photo(), path, headers={"Authorization": header})
    assert (reply.status_code, reply.headers["WWW-Authenticate"]) == (401, "Bearer")


def test_the_openai_client_sends_the_key(locked, pem):
    def models(key):
        web = openai.DefaultHttpxClient(verify=ssl.create_default_context(cafile=pem / "ca"))
        with openai.OpenAI(base_url=f"{locked.http}/v1", api_key=key, http_client=web) as api:
            return api.models.list().data

    assert models(KEY)
    with pytest.raises(openai.AuthenticationError):
        models("wrong")


def test_only_the_origins_named_may_call_from_a_browser(locked, gateway):
    def allowed(server, origin):
        asking = {
            "Origin": origin,
            "Access-Control-Request-Method": "POST",
            "Access-Control-Request-Headers": "authorization, x-stainless-os",
        }
        reply = server.web.options(f"{server.http}/v1/responses", headers=asking)
        return reply.is_success and reply.headers["Access-Control-Allow-Origin"] == origin

    assert allowed(locked, "https://photos.example") and allowed(locked, "http://localhost:3000")
    assert not allowed(locked, "https://photos.example.net")
    assert not allowed(gateway, "http://localhost:3000")
    refusal = locked.post(photo(), headers={"Origin": "http://localhost:3000"})
    assert refusal.status_code == 401
    assert refusal.headers["Access-Control-Allow-Origin"] == "http://localhost:3000"


def test_grpc_wants_the_key_on_every_method_but_health(locked, pem):
    credentials = grpc.ssl_channel_credentials((pem / "ca").read_bytes())
    with grpc.secure_channel(locked.grpc, credentials) as channel:
        stub, request = CaptionServiceStub(channel), pb.CaptionRequest(image=photo())
        for call in (
            lambda: stub.Caption(request),
            lambda: list(stub.CaptionStream(iter([request]))),
            lambda: stub.GetModel(pb.GetModelRequest()),
        ):
            with pytest.raises(grpc.RpcError, match="UNAUTHENTICATED"):
                call()
        health = health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest())
        assert health.status == health.SERVING
    wrong = Client(locked.grpc, api_key="wrong", ca_file=pem / "ca")
    with wrong, pytest.raises(ServerError, match="the API key is wrong"):
        wrong.caption(photo())


@pytest.mark.parametrize("path", ["/", "/docs", "/healthz", "/readyz", "/metrics"])
def test_probes_and_pages_need_no_key(locked, path):
    assert locked.get(path).status_code == 200


def test_the_images_health_check_works_under_tls(locked):
    assert is_ready(httpx.URL(locked.http).port)


def test_a_handshake_that_stalls_or_is_junk_is_closed_without_a_log(locked):
    lines = locked.log.count("\n")
    connections = [connect(port) for port in (locked.http, locked.grpc) * 40]
    for connection in connections[2:]:
        connection.sendall(b"junk, not TLS\r\n\r\n")
    wait_until(lambda: all(map(is_closed, connections)), "the time-outs", 30)
    for connection in connections:
        connection.close()
    assert locked.log.count("\n") - lines < 5


@pytest.mark.parametrize("tls", [False, True], ids=["plain", "untrusted"])
def test_a_client_must_trust_the_certificate(locked, tls):
    client = Client(locked.grpc, api_key=KEY, tls=tls, retries=0)
    with client, pytest.raises(UnavailableError, match="TLS"):
        client.caption(photo())
