"""`gatecap serve` starts and stops, and says what is wrong with its set-up."""

import re
import signal
import socket

import psutil
import pytest

from gatecap import Limits, SetupError
from gatecap_serving.ops.healthcheck import is_ready
from gatecap_serving.settings import Settings
from support.commands import gatecap
from support.gateway import photo, running_gateway, wait_until

ANY_PORTS = ("--grpc-port", 0, "--http-port", 0)


def test_it_listens_on_loopback_only(gateway):
    connections = psutil.Process(gateway.process.pid).net_connections()
    hosts = [x.laddr.ip.removeprefix("::ffff:") for x in connections if x.status == "LISTEN"]
    assert hosts == ["127.0.0.1"] * 2


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"triton": "localhost:8001", "start_triton": True}, "not both"),
        ({"triton": "http://localhost:8001"}, "HOST:PORT"),
        ({"tls_cert": "cert.pem"}, "both --tls-cert and --tls-key"),
        ({"cors_origins": ["example.com"]}, "takes an origin"),
        ({"cors_origins": ["https://example.com/app"]}, "no path"),
        ({"cors_origins": ["https://*.example.com"]}, "takes an origin"),
        *(({"host": x}, "--no-auth") for x in ("0.0.0.0", "::", "0", "192.0.2.1")),
        ({"host": ""}, "no address"),
        ({"api_key": "key", "no_auth": True}, "contradicts"),
        ({"grpc_port": 8080}, "both 8080"),
        ({"limits": Limits(max_bytes=10), "max_queue_bytes": 10}, "--max-queue-bytes"),
    ],
)
def test_settings_that_cannot_work(settings, words):
    with pytest.raises(SetupError, match=words):
        Settings(**settings)


@pytest.mark.parametrize("host", ["127.0.0.2", "::1", "localhost"])
def test_loopback_needs_no_key(host):
    assert Settings(host=host).api_key is None


@pytest.mark.parametrize("command", [(), ("serve",), ("caption",)])
def test_help_shows_what_to_type_and_no_python_type(command):
    shown = gatecap(*command, "--help", env={"COLUMNS": "200"}).stdout
    assert re.search(r"--help +Show this", shown)
    assert not re.search(r"<[a-z]|LIST|BOOL", shown)
    assert not command or (re.search(r"--threads +N ", shown) and "cpu|cuda" in shown)


@pytest.mark.parametrize("option", ["--grpc-port", "--http-port"])
def test_a_port_that_is_taken(toy_bundle, option):
    with socket.create_server(("127.0.0.1", 0), reuse_port=True) as taken:
        port = taken.getsockname()[1]
        done = gatecap("serve", "--model", toy_bundle, *ANY_PORTS, option, port, expect=2)
    assert f"{port}: address already in use. Choose another {option}" in done.stderr


def test_a_missing_model(tmp_path):
    done = gatecap("serve", "--model", tmp_path / "absent", *ANY_PORTS, expect=2)
    assert "no such folder" in done.stderr


def test_an_unusable_certificate():
    done = gatecap("serve", "--tls-cert", __file__, "--tls-key", __file__, *ANY_PORTS, expect=2)
    assert "PEM certificate" in done.stderr


def test_an_empty_key_does_not_open_the_gateway():
    done = gatecap("serve", *ANY_PORTS, env={"GATECAP_API_KEY": ""}, expect=2, timeout=120)
    assert "not empty" in done.stderr


def test_a_drain_has_its_limit(toy_bundle):
    flags = ("--drain-timeout", 0.2, "--upload-timeout", 600)
    with (
        running_gateway(toy_bundle, *flags) as gateway,
        gateway.begin_post(100, b"a") as unfinished,
    ):
        wait_until(lambda: gateway.metric("gatecap_queue_bytes"), "the upload")
        gateway.process.terminate()
        assert b" 503 " in unfinished.recv(100)
        assert gateway.process.wait(60) == 0


def test_it_serves_through_the_drain_delay_until_a_second_interrupt(toy_bundle):
    with running_gateway(toy_bundle, "--drain-delay", 600) as gateway:
        gateway.process.send_signal(signal.SIGINT)
        assert "shutting down" in gateway.wait_for_readiness(503)["reason"]
        assert not is_ready(int(gateway.http.rpartition(":")[2]))
        assert gateway.post(photo()).status_code == 200
        gateway.process.send_signal(signal.SIGINT)
        assert gateway.process.wait(60) == -signal.SIGINT
