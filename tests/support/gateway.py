"""Running a real `gatecap serve`, and sending it photos."""

import json
import os
import select
import shutil
import socket
import ssl
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import astuple, replace
from functools import cache
from pathlib import Path

import httpx
import numpy as np
import pytest
from PIL import Image
from prometheus_client.parser import text_string_to_metric_families

from gatecap import Caption
from gatecap.files import atomic_folder
from support.commands import GATECAP
from support.pictures import encoded, picture


def wait_until(condition, what, timeout=120):
    """Poll `condition` until it gives something true, and return that."""
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, f"waited {timeout} s for {what}"
        time.sleep(0.05)
    return result


def connect(address) -> socket.socket:
    """To a URL or HOST:PORT."""
    host, port = address.split("//")[-1].rsplit(":", 1)
    return socket.create_connection((host, int(port)), timeout=120)


def is_closed(connection) -> bool:
    """Whether the other side has closed it. What it sent is thrown away."""
    try:
        return bool(select.select([connection], [], [], 0)[0]) and not connection.recv(2**16)
    except ConnectionError:
        return True


def site_with(code, folder) -> dict[str, str]:
    """The environment of a Python that runs `code` as it starts."""
    (folder / "sitecustomize.py").write_text(code)
    return {"PYTHONPATH": os.pathsep.join(filter(None, [str(folder), os.getenv("PYTHONPATH")]))}


def _no_certificates():
    """Loading the usual ones takes longer than most tests."""
    return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


class Gateway:
    """`grpc` is HOST:PORT, and `http` a URL with no slash at its end."""

    def __init__(self, process: subprocess.Popen, log_file: Path):
        self.process = process
        self._log_file = log_file
        self.grpc = self.http = ""
        self.web = httpx.Client(
            timeout=120, limits=httpx.Limits(max_connections=None), verify=_no_certificates()
        )

    def get(self, path, **options) -> httpx.Response:
        return self.web.get(self.http + path, **options)

    def post(self, content=None, path="/v1/caption", **options) -> httpx.Response:
        return self.web.post(self.http + path, content=content, **options)

    def begin_post(self, length, content=b"", path="/v1/caption") -> socket.socket:
        """Send the start of a request by hand. A `length` of None makes it chunked."""
        connection = connect(self.http)
        framing = "Transfer-Encoding: chunked" if length is None else f"Content-Length: {length}"
        connection.sendall(f"POST {path} HTTP/1.1\r\nHost: x\r\n{framing}\r\n\r\n".encode())
        connection.sendall(content)
        return connection

    def metric(self, name, **labels) -> float:
        """The sum of the samples that have these labels."""
        families = text_string_to_metric_families(self.get("/metrics").text)
        samples = (sample for family in families for sample in family.samples)
        return sum(
            x.value for x in samples if x.name == name and labels.items() <= x.labels.items()
        )

    def wait_for_queue(self, photos):
        wait_until(lambda: self.metric("gatecap_queue_photos") == photos, f"{photos} in the queue")

    def wait_for_readiness(self, status) -> dict:
        wait_until(lambda: self.get("/readyz").status_code == status, f"/readyz to be {status}")
        return self.get("/readyz").json()

    @property
    def log(self) -> str:
        return self._log_file.read_text()

    def events(self, message) -> list[dict]:
        lines = self.log.split("\n")[:-1]
        events = [json.loads(line) for line in lines if line.startswith("{")]
        return [event for event in events if event["message"] == message]

    def wait_for_event(self, message, timeout=120) -> dict:
        def found():
            ended = self.process.poll() is not None
            events = self.events(message)
            assert events or not ended, f"the gateway exited:\n{self.log}"
            return events

        return wait_until(found, f"the event {message!r}", timeout)[-1]


@contextmanager
def running_gateway(bundle, *flags, env=None) -> Iterator[Gateway]:
    """Serve `bundle` on free loopback ports. On the way out, end it and all that it started."""
    command = [GATECAP, "serve", "--model", bundle, "--grpc-port", 0, "--http-port", 0, *flags]
    with tempfile.NamedTemporaryFile(suffix=".log") as log:
        process = subprocess.Popen(
            list(map(str, command)), stdout=log, stderr=log, env=os.environ | (env or {})
        )
        gateway = Gateway(process, Path(log.name))
        try:
            listening = gateway.wait_for_event("listening", timeout=500)
            gateway.grpc, gateway.http = listening["grpc"], listening["http"]
            yield gateway
        except BaseException:
            print(gateway.log[-5000:])
            raise
        finally:
            gateway.web.close()
            has_children = any(str(x).startswith(("--start-triton", "--processes")) for x in flags)
            process.terminate() if has_children else process.kill()  # A drain takes a second.
            try:
                process.wait(60)
            finally:
                process.kill()


def publish(bundle, folder):
    """As `gatecap export` replaces its output."""
    with atomic_folder(folder) as draft:
        shutil.copytree(bundle, draft, dirs_exist_ok=True, copy_function=shutil.copyfile)


def needs(program) -> str:
    """The path of a program. Without it a test is skipped, but in CI it fails."""
    path = shutil.which(program) or shutil.which(program, path="/usr/sbin")
    return path or lacking(f"{program} is not installed")


def lacking(reason):
    (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)


def photo(seed=0) -> bytes:
    return encoded(picture(seed))


@cache
def large_photo() -> bytes:
    """A real JPEG of over 20 MB."""
    noise = np.random.default_rng(0).integers(0, 256, (2400, 3200, 3), np.uint8)
    data = encoded(Image.fromarray(noise), "JPEG", quality=100, subsampling=0)
    assert len(data) > 20 * 2**20
    return data


def assert_same(actual: Caption | dict, expected: Caption):
    """Equal, but for the last rounded digit, which the size of a batch can move."""
    actual = Caption.from_dict(actual) if isinstance(actual, dict) else actual

    def flat(caption):
        parts = (*caption.words, *caption.objects)
        fields = [value for part in parts for value in astuple(replace(part, box=None))]
        edges = [edge for part in parts for edge in part.box or (None,)]
        whole = [
            caption.text,
            caption.sentence,
            caption.model,
            caption.familiarity,
            caption.confidence,
        ]
        return [*whole, *caption.warnings, *fields, *edges]

    assert flat(actual) == pytest.approx(flat(expected), abs=2e-4)


class Traffic:
    """A context manager in which threads repeat `send(number)`, up to a bound."""

    def __init__(self, send, clients=4, most=20_000):
        self.results, self.errors = [], []
        self._send, self._numbers = send, iter(range(most))
        self._stop = threading.Event()
        self._threads = [threading.Thread(target=self._run) for _ in range(clients)]

    def wait_for_more(self, count=20):
        goal = len(self.results) + count
        wait_until(lambda: len(self.results) >= goal or self.errors, f"{count} more replies")

    def _run(self):
        while not self._stop.wait(0.01) and (number := next(self._numbers, None)) is not None:
            try:
                self.results.append((number, self._send(number)))
            except Exception as error:
                self.errors.append(error)

    def __enter__(self):
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *_):
        self._stop.set()
        for thread in self._threads:
            thread.join()
