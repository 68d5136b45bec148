"""Running a real `gatecap serve`."""

import json
import os
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from support.commands import GATECAP


def wait_until(condition, what, timeout=120):
    """Poll `condition` until it gives something true, and return that."""
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, f"waited {timeout} s for {what}"
        time.sleep(0.05)
    return result


class Gateway:
    """`grpc` is HOST:PORT, and `http` a URL with no slash at its end."""

    def __init__(self, process: subprocess.Popen, log_file: Path):
        self.process = process
        self._log_file = log_file
        self.grpc = self.http = ""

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
    """Serve `bundle` on free loopback ports. On the way out, stop it with SIGTERM."""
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
            process.terminate()
            try:
                process.wait(60)
            finally:
                process.kill()
