"""A local Triton server, on loopback only."""

import logging
import os
import re
import subprocess
import sys
import threading
import time
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO, Self

from tritonclient.utils import InferenceServerException

from gatecap import SetupError
from gatecap.runtime.cores import onnx_threads
from gatecap_serving.addresses import free_port
from gatecap_serving.ops import logs
from gatecap_serving.triton.backend import connect
from gatecap_serving.triton.install import install

_KEEPER = Path(__file__).with_name("keeper.py")
_ABOUT_NO_GPU = re.compile("cuda|pinned", re.IGNORECASE)
_START_TIMEOUT = 300.0
_POLL_INTERVAL = 0.1


class LocalTriton:
    """A context manager. `start` may be called again after the server has died or been stopped.

    `is_scratch` says that the repository is to be removed if this process is killed.
    """

    def __init__(
        self,
        repository: Path,
        *,
        threads: int = 0,
        port: int = 0,
        flags: Sequence[str] = (),
        is_scratch: bool = False,
    ) -> None:
        installed = install()
        port = port or free_port()
        self.address = f"127.0.0.1:{port}"
        self._arguments = [
            str(repository) if is_scratch else "",
            str(installed.server / "bin" / "tritonserver"),
            f"--model-repository={repository.absolute()}",
            f"--backend-directory={installed.backends}",
            "--disable-auto-complete-config",
            "--allow-http=false",
            "--allow-metrics=false",
            "--grpc-address=127.0.0.1",
            f"--grpc-port={port}",
            "--log-info=false",
            *flags,
        ]
        inherited = {k: v for k, v in os.environ.items() if not k.startswith(("PYTHON", "GATECAP"))}
        self._environment = inherited | {
            # The models' stubs find their Python through PATH, and ignore PYTHONPATH.
            "PATH": f"{installed.folder / 'bin'}:{os.environ.get('PATH', os.defpath)}",
            "LD_LIBRARY_PATH": (
                f"{installed.packages / 'nvidia_pytriton.libs'}:{installed.python_libraries}"
            ),
            "GATECAP_ENCODER_THREADS": str(onnx_threads(threads)),
        }
        self.keeper: subprocess.Popen[str] | None = None
        self._last_lines: deque[str] = deque(maxlen=5)

    @property
    def running(self) -> bool:
        return self.keeper is not None and self.keeper.poll() is None

    def start(self) -> None:
        """Return once every model is loaded."""
        self.stop()
        self._last_lines.clear()
        self.keeper = subprocess.Popen(
            [sys.executable, "-I", _KEEPER, *self._arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env=self._environment,
            errors="replace",
            start_new_session=True,  # Ctrl-C must reach the gateway alone, which drains first
        )
        threading.Thread(target=self._relay, args=[self.keeper.stdout], daemon=True).start()
        try:
            self._wait_until_ready()
        except BaseException:
            self.stop()
            raise
        logs.event("Triton started", address=self.address)

    def stop(self) -> None:
        if self.keeper and self.keeper.stdin:
            with suppress(BrokenPipeError, ValueError), self.keeper.stdin as orders:
                orders.write("stop")
            self.keeper.wait()

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def _wait_until_ready(self) -> None:
        deadline = time.monotonic() + _START_TIMEOUT
        while self.running and time.monotonic() < deadline:
            time.sleep(_POLL_INTERVAL)
            with connect(self.address) as client, suppress(InferenceServerException):
                if client.is_server_ready(client_timeout=_START_TIMEOUT):
                    return
        raise SetupError("\n".join(["Triton did not start. Its last words:", *self._last_lines]))

    def _relay(self, output: IO[str]) -> None:
        with output:
            for line in filter(None, map(str.strip, output)):
                if not _ABOUT_NO_GPU.search(line):
                    self._last_lines.append(line)
                    logs.event("Triton says", logging.WARNING, line=line)
