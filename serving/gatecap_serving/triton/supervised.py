"""A Triton of the gateway's own, for one bundle."""

import logging
import threading
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

from gatecap import SetupError
from gatecap.bundle.folder import Bundle
from gatecap.encoder.cache import Precision
from gatecap.repository import write_repository
from gatecap_serving.ops import logs
from gatecap_serving.triton.backend import TritonBackend
from gatecap_serving.triton.launcher import LocalTriton

_POLL_INTERVAL = 0.5
_RESTART_DELAY = 5.0


class SupervisedTriton(TritonBackend):
    """Starts its own server, and starts it again at the same address if it dies."""

    def __init__(self, bundle: Bundle, precision: Precision, threads: int) -> None:
        self._closing, self._broken = threading.Event(), threading.Event()
        with ExitStack() as undo:
            # A copy, so that the bundle's folder is free to change under a running server.
            folder = Path(undo.enter_context(TemporaryDirectory(prefix="gatecap-triton-")))
            write_repository(bundle, folder, precision)
            self._server = undo.enter_context(LocalTriton(folder, threads=threads, is_scratch=True))
            super().__init__(self._server.address, bundle.manifest)
            self._restarter = threading.Thread(target=self._keep_running, daemon=True)
            self._restarter.start()
            self._undo = undo.pop_all()

    def close(self) -> None:
        super().close()
        self._closing.set()
        self._restarter.join()
        self._undo.close()

    def _notice(self, cause: str) -> None:
        if "is not healthy" in cause:  # a model's process has died, and Triton starts no other
            self._broken.set()

    def _keep_running(self) -> None:
        while not self._closing.wait(_POLL_INTERVAL):
            if self._broken.is_set() or not self._server.running:
                logs.event("Triton died", logging.ERROR)
                try:
                    self._server.start()
                    self._broken.clear()
                except SetupError as error:
                    logs.event("Triton not restarted", logging.ERROR, reason=str(error))
                    self._closing.wait(_RESTART_DELAY)
