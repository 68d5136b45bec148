"""The parent serves no request. It starts the workers, replaces any that dies, and drains them."""

import fcntl
import logging
import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, suppress
from dataclasses import replace
from multiprocessing import Pipe
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from gatecap import SetupError
from gatecap.bundle.folder import Bundle
from gatecap.runtime.cores import core_count
from gatecap_serving import gateway
from gatecap_serving.addresses import reserve
from gatecap_serving.ledger import ROW_BYTES, Ledger
from gatecap_serving.ops import logs
from gatecap_serving.processes.link import LEDGER_FILE, News, Orders
from gatecap_serving.processes.tritons import Tritons
from gatecap_serving.settings import Settings

assert sys.platform == "linux"  # `Settings` refuses the others; mypy reads no further there

_POLL_INTERVAL = 0.1
# Before another try at a worker that could not start.
_RESTART_DELAY = 5.0
# Past the drain's own limits, after which a worker counts as stuck.
_EXIT_TIMEOUT = 10.0


class Worker:
    def __init__(self, orders: Orders, tritons: Tritons) -> None:
        self.orders = orders
        self.is_listening = False
        self.problem: str | None = None
        self.began = time.monotonic()
        self._tritons = tritons
        self._connection, theirs = Pipe()
        with theirs:
            # Not a fork, which gRPC does not survive.
            self.process = subprocess.Popen(
                [sys.executable, "-Pm", f"{__package__}.worker", str(theirs.fileno())],
                stdin=subprocess.PIPE,
                pass_fds=[theirs.fileno()],
                env=os.environ | {"PROMETHEUS_MULTIPROC_DIR": str(orders.folder)},
                start_new_session=True,  # Ctrl-C must reach the parent alone
            )
        self._listener = threading.Thread(target=self._listen, daemon=True)
        self._listener.start()

    def end(self) -> None:
        """Kill it if it still runs, and free what it held."""
        with self.process:
            self.process.kill()
        Ledger.shared(self.orders.folder / LEDGER_FILE, self.orders.number).clear()
        self._listener.join()

    def _listen(self) -> None:
        with self._connection, suppress(EOFError, OSError):
            self._connection.send(self.orders)
            while True:
                self._answer(*self._connection.recv())
        self._tritons.close_all(self)

    def _answer(self, news: News, detail: Any) -> None:
        match news:
            case "listening":
                self.is_listening = True
            case "failed":
                self.problem = detail
            case "open":
                reply: str | SetupError
                try:
                    reply = self._tritons.open(self, detail)
                except Exception as error:
                    reply = SetupError(str(error))
                self._connection.send(reply)
            case "restart":
                self._tritons.restart_soon(detail)
            case "close":
                self._tritons.close(self, detail)


def run(settings: Settings) -> None:
    """Serve until SIGTERM or SIGINT."""
    gateway.prepare(settings)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))  # unwinds, so that loading cleans up
    tritons, count = Tritons(settings), settings.processes
    with ExitStack() as stack:
        ports = (
            stack.enter_context(reserve(settings.host, port, option)).getsockname()[1]
            for port, option in settings.ports
        )
        share = max(core_count(settings.threads) // count, 1)
        settings = replace(settings, grpc_port=next(ports), http_port=next(ports), threads=share)
        folder = Path(stack.enter_context(TemporaryDirectory(prefix="gatecap-processes-")))
        stack.callback(os.close, descriptor := os.open(folder, os.O_RDONLY))
        fcntl.flock(descriptor, fcntl.LOCK_SH)  # or after some days systemd clears the folder
        (folder / LEDGER_FILE).write_bytes(bytes(count * ROW_BYTES))
        stack.callback(tritons.close_all, __name__)
        if settings.start_triton:  # on this thread, where a signal can interrupt it
            tritons.open(__name__, Bundle.open(settings.model))

        signals: list[int] = []
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda number, _: signals.append(number))
        workers: list[Worker] = []
        stack.callback(_drain, workers, settings, signals)
        workers.extend(Worker(Orders(settings, number, folder), tritons) for number in range(count))
        while not signals and not _all_listen(workers):
            time.sleep(_POLL_INTERVAL)
        if not signals:
            tritons.close_all(__name__)
            gateway.announce(settings, settings.grpc_port, settings.http_port)
        while not signals:
            _replace_dead(workers, tritons)
            time.sleep(_POLL_INTERVAL)
    if signal.SIGINT in signals[1:]:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        signal.raise_signal(signal.SIGINT)
    logs.event("stopped")


def _all_listen(workers: list[Worker]) -> bool:
    """What keeps one from starting would keep its replacement too."""
    for worker in workers:
        if (status := worker.process.poll()) is not None:
            worker.end()
            raise SetupError(worker.problem or f"a process ended as it started (status {status})")
    return all(worker.is_listening for worker in workers)


def _replace_dead(workers: list[Worker], tritons: Tritons) -> None:
    for number, worker in enumerate(workers):
        if (status := worker.process.poll()) is None:
            continue
        if worker.is_listening or time.monotonic() > worker.began + _RESTART_DELAY:
            worker.end()
            fields = {"process": number, "status": status, "reason": worker.problem}
            logs.event("process died", logging.ERROR, None, **fields)
            workers[number] = Worker(worker.orders._replace(is_replacement=True), tritons)


def _drain(workers: list[Worker], settings: Settings, signals: list[int]) -> None:
    for worker in workers:
        worker.process.terminate()
    deadline = time.monotonic() + settings.drain_delay + settings.drain_timeout + _EXIT_TIMEOUT
    while any(worker.process.poll() is None for worker in workers):
        if time.monotonic() > deadline or signal.SIGINT in signals[1:]:  # Ctrl-C again
            break
        time.sleep(_POLL_INTERVAL)
    for worker in workers:
        worker.end()
