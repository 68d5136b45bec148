"""Fetching weights from a hub of our own, through the real hub client."""

import hashlib
import re
import threading
import time
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
from huggingface_hub import constants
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

    def do_GET(self):
        body = self.do_HEAD()[
            : min(self.server.at_a_time, self.server.allowance - self.server.sent)
        ]
        self.server.sent += len(body)
        self.wfile.write(body)


@pytest.fixture
def hub(tmp_path, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.content, server.has_ranges, server.sent = FILE, True, 0
        server.statuses, server.at_a_time, server.allowance, server.pauses = [], 2**30, 2**30, []
        monkeypatch.setattr(time, "sleep", server.pauses.append)
        endpoint = f"http://127.0.0.1:{server.server_port}"
        template = endpoint + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(constants, "ENDPOINT", endpoint)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.setenv("GATECAP_CACHE", str(tmp_path / "cache"))
        monkeypatch.delenv("GATECAP_ENCODER_DIR", raising=False)
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def fetched():
    with fetch_weights(SOURCE) as path, safe_open(path, "numpy") as file:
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


@pytest.mark.parametrize("source", [SOURCE, replace(SOURCE, ranges=[])], ids=["parts", "whole"])
@pytest.mark.parametrize(
    ("status", "cause"), [(401, "refused access.*HF_TOKEN"), (404, "HF_ENDPOINT"), (429, "Wait")]
)
def test_a_refusal_is_not_blamed_on_the_network(hub, source, status, cause):
    hub.statuses = [status] * 99
    with pytest.raises(SetupError, match=cause) as refusal, fetch_weights(source):
        pass
    assert "network" not in str(refusal.value)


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
