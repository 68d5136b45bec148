"""Fetching weights from a hub of our own, through the real hub client."""

import hashlib
import os
import re
import ssl
import sys
import threading
import time
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
import trustme
from huggingface_hub import close_session, constants
from safetensors import safe_open
from safetensors.numpy import save

from gatecap import SetupError
from gatecap.bundle.manifest import WeightSource
from gatecap.encoder.download import fetch_weights

VISION = np.arange(100, dtype=np.float32)
FILE = save({"text": np.ones(50_000, np.float32), "vision": VISION})
HEADER = 8 + int.from_bytes(FILE[:8], "little")
SOURCE = WeightSource(
    "maker/model",
    "0" * 40,
    "model.safetensors",
    hashlib.sha256(FILE).hexdigest(),
    [[0, HEADER], [len(FILE) - VISION.nbytes, len(FILE)]],
    hashlib.sha256(FILE[:HEADER] + VISION.tobytes()).hexdigest(),
)
both_ways = pytest.mark.parametrize(
    "source", [SOURCE, replace(SOURCE, ranges=[])], ids=["parts", "whole"]
)


class Hub(BaseHTTPRequestHandler):
    def do_HEAD(self):
        if self.server.statuses:
            self.send_response(self.server.statuses.pop(0))
            self.send_header("Retry-After", 3)
            self.send_header("Content-Length", 0)
            self.end_headers()
            return b""
        body = self.server.content if self.path.endswith(SOURCE.file_name) else b""
        wanted = self.server.has_ranges and re.search(r"(\d+)-(\d+)", self.headers["Range"] or "")
        self.send_response(206 if wanted else 200)
        if wanted:
            self.send_header("Content-Range", f"bytes {wanted[0]}/{len(body)}")
            body = body[int(wanted[1]) : int(wanted[2]) + 1]
        self.send_header("Content-Length", len(body))
        self.send_header("ETag", SOURCE.sha256)
        self.send_header("X-Repo-Commit", SOURCE.revision)
        self.end_headers()
        return body

    def do_CONNECT(self):
        self.send_error(407)

    def do_GET(self):
        body = self.do_HEAD()[
            : min(self.server.at_a_time, self.server.allowance - self.server.sent)
        ]
        self.server.sent += len(body)
        self.wfile.write(body)


def point_at(endpoint, monkeypatch):
    template = endpoint + "/{repo_id}/resolve/{revision}/{filename}"
    monkeypatch.setattr(constants, "ENDPOINT", endpoint)
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
    close_session()  # which has read the environment


@pytest.fixture
def hub(tmp_path, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.content, server.has_ranges, server.sent = FILE, True, 0
        server.statuses, server.at_a_time, server.allowance, server.pauses = [], 2**30, 2**30, []
        monkeypatch.setattr(time, "sleep", server.pauses.append)
        server.address = f"127.0.0.1:{server.server_port}"
        point_at(f"http://{server.address}", monkeypatch)
        for name in [x for x in os.environ if x.lower().endswith("_proxy")]:
            monkeypatch.delenv(name)
        monkeypatch.setitem(sys.modules, "socksio", None)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.setenv("GATECAP_CACHE", str(tmp_path / "cache"))
        monkeypatch.delenv("GATECAP_ENCODER_DIR", raising=False)
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()
        close_session()


def fetched(source=SOURCE):
    with fetch_weights(source) as path, safe_open(path, "numpy") as file:
        return file.get_tensor("vision").tolist()


def test_only_the_needed_part_is_fetched_and_nothing_is_left(hub, tmp_path):
    assert fetched() == VISION.tolist()
    assert hub.sent == HEADER + VISION.nbytes
    assert not any(path.stat().st_size for path in tmp_path.rglob("*") if path.is_file())


def test_a_busy_server_and_dropped_connections_cost_no_byte(hub):
    hub.statuses, hub.at_a_time = [429, 503], 30
    assert fetched() == VISION.tolist()
    assert hub.sent == HEADER + VISION.nbytes
    assert len(hub.pauses) == 2


@pytest.mark.parametrize("damaged", [False, True])
def test_a_later_run_goes_on_from_what_is_there(hub, tmp_path, damaged):
    hub.allowance = HEADER + 300
    with pytest.raises(SetupError, match="Connect to the network"):
        fetched()
    if damaged:
        with next(tmp_path.rglob("*.part")).open("r+b") as part:
            part.write(bytes(20))
    hub.sent, hub.allowance = 0, 2**30
    assert fetched() == VISION.tolist()
    assert hub.sent == 1 + VISION.nbytes - 300 + damaged * (HEADER + VISION.nbytes)


@both_ways
@pytest.mark.parametrize(
    ("status", "cause"), [(401, "refused access.*HF_TOKEN"), (404, "HF_ENDPOINT"), (429, "Wait")]
)
def test_a_refusal_is_not_blamed_on_the_network(hub, source, status, cause):
    hub.statuses = [status] * 99
    with pytest.raises(SetupError, match=cause) as refusal, fetch_weights(source):
        pass
    assert "network" not in str(refusal.value)


@both_ways
@pytest.mark.parametrize("socks", ["socks", "socks5"])
@pytest.mark.parametrize("way", ["http_proxy", "no_proxy"])
def test_an_unusable_proxy_that_is_not_needed_is_no_obstacle(hub, monkeypatch, source, socks, way):
    monkeypatch.setenv("ALL_PROXY", unusable := f"{socks}://{hub.address}")
    monkeypatch.setenv(way, f"http://{hub.address}" if way == "http_proxy" else "127.0.0.1")
    if way == "http_proxy":  # The hub stands in for the proxy, so this name is never looked up.
        point_at("http://hub.invalid", monkeypatch)
    assert fetched(source) == VISION.tolist()
    assert os.environ["ALL_PROXY"] == unusable


@both_ways
@pytest.mark.parametrize(
    ("name", "value", "cause"),
    [
        ("ALL_PROXY", "socks5://me:secret@{}", "all_proxy names a SOCKS.*pip install socksio"),
        ("ALL_PROXY", "socks://me:secret@{}", "must start with"),
        ("https_proxy", "http://me:secret@{}", "the proxy in https_proxy failed.*407"),
        ("SSL_CERT_FILE", "absent.pem", "SSL_CERT_FILE is no file"),
        ("SSL_CERT_FILE", __file__, "SSL_CERT_FILE is no file"),
    ],
    ids=range(5),
)
def test_a_setting_in_the_way_is_named(hub, monkeypatch, source, name, value, cause):
    point_at(f"https://{hub.address}", monkeypatch)
    monkeypatch.setenv(name, value.format(hub.address))
    with pytest.raises(SetupError, match=cause) as failure:
        fetched(source)
    assert not re.search("secret|Connect to the network", str(failure.value))


@both_ways
def test_an_untrusted_certificate_is_named_and_the_advice_works(hub, monkeypatch, tmp_path, source):
    authority, tls = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    accept = hub.socket.accept
    hub.get_request = lambda: (tls.wrap_socket(accept()[0], server_side=True), ("127.0.0.1", 0))
    point_at(f"https://{hub.address}", monkeypatch)
    with pytest.raises(SetupError, match=r"certificate is not trusted.*SSL_CERT_FILE"):
        fetched(source)
    authority.cert_pem.write_to_path(tmp_path / "authority.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "authority.pem"))
    close_session()
    assert fetched(source) == VISION.tolist()


def test_a_missing_package_is_named(hub, monkeypatch):
    monkeypatch.setitem(sys.modules, "httpcore2", None)
    with pytest.raises(SetupError, match=r"a package is missing.*httpcore2"):
        fetched()
    assert hub.pauses == []


def test_a_mirror_without_ranges_gives_the_whole_file_once(hub, caplog):
    hub.has_ranges = False
    assert fetched() == VISION.tolist()
    assert "all of it is fetched" in caplog.text
    hub.sent = 0
    assert fetched() == VISION.tolist()
    assert hub.sent == 0


def test_changed_weights_are_refused(hub):
    hub.content = FILE[:-1] + b"\0"
    with pytest.raises(SetupError, match="SHA-256"):
        fetched()
