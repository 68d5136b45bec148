"""`--processes`: a parent that starts several gateways behind the same two ports. Linux only.

uvicorn's workers cannot serve: each runs uvicorn's own server alone, with no gRPC beside it. The
limits are counted together and not divided: a quarter of `--max-memory` would refuse a phone's
48-megapixel HEIC, and a connection stays with one process, however much room the others have.
"""

import fcntl
import logging
import multiprocessing
import os
import shutil
import signal
import sys
import threading
import time
from collections.abc import MutableSequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from multiprocessing.connection import Connection, wait
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import cast

from filelock import FileLock

from gatecap import SetupError
from gatecap.images.budget import BUDGET
from gatecap.runtime.cores import core_count
from gatecap.runtime.counter import SharedCounter
from gatecap_serving import gateway
from gatecap_serving.addresses import reserve
from gatecap_serving.admission import Admission
from gatecap_serving.ops import logs, metrics
from gatecap_serving.settings import Settings

assert sys.platform == "linux"  # `Settings` refuses the others; mypy reads no further there

_SPAWN = multiprocessing.get_context("spawn")  # gRPC does not survive a fork
_FOLDER_VARIABLE = "PROMETHEUS_MULTIPROC_DIR"
_COUNTERS = ("small images", "large images", "photos", "bytes", "gRPC uploads")
_RESTART_DELAY = 5.0  # before another try at a worker that failed by itself
_EXIT_TIMEOUT = 10.0  # past the drain's own limits, after which a worker counts as stuck

_Cells = list[MutableSequence[int]]  # for each counter, one for each worker


class _Worker:
    def __init__(self, settings: Settings, number: int, cells: _Cells, is_restart: bool) -> None:
        self._report, theirs = _SPAWN.Pipe(duplex=False)
        arguments = settings, number, cells, is_restart, theirs
        self.process = _SPAWN.Process(target=_work, args=arguments, daemon=True)
        with theirs:
            self.process.start()

    def problem(self) -> str | None:
        """Wait until it listens, or give the reason that it never will."""
        try:
            return cast(str | None, self._report.recv())
        except EOFError:
            return "a process ended as it started"


def run(settings: Settings) -> None:
    """Serve until SIGTERM or SIGINT."""
    gateway.prepare(settings)
    with suppress(SystemExit), ExitStack() as stack:
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda *_: sys.exit())
        grpc_port, http_port = (
            stack.enter_context(reserve(settings.host, port, option)).getsockname()[1]
            for port, option in settings.ports
        )
        threads = max(core_count(settings.threads) // settings.processes, 1)
        settings = replace(settings, grpc_port=grpc_port, http_port=http_port, threads=threads)
        folder = stack.enter_context(TemporaryDirectory(prefix="gatecap-processes-"))
        stack.callback(os.close, descriptor := os.open(folder, os.O_RDONLY))
        fcntl.flock(descriptor, fcntl.LOCK_SH)  # or after some days systemd clears the folder
        os.environ[_FOLDER_VARIABLE] = folder
        workers: list[_Worker] = []
        stack.callback(_drain, workers, settings)
        _supervise(workers, settings)
    logs.event("stopped")


def _supervise(workers: list[_Worker], settings: Settings) -> None:
    """Start the workers, and replace any that dies."""
    cells = cast(_Cells, [_SPAWN.RawArray("q", settings.processes) for _ in _COUNTERS])
    workers.extend(_Worker(settings, x, cells, False) for x in range(settings.processes))
    for problem in filter(None, map(_Worker.problem, workers)):
        raise SetupError(problem)
    gateway.announce(settings, settings.grpc_port, settings.http_port)
    announced = set(workers)
    while wait([worker.process.sentinel for worker in workers]):
        for number, worker in enumerate(workers):
            if (status := worker.process.exitcode) is None:
                continue
            for counter in cells:
                counter[number] = 0
            reason = None if worker in announced else worker.problem()
            logs.event("process died", logging.ERROR, process=number, status=status, reason=reason)
            time.sleep(_RESTART_DELAY if status > 0 else 0)
            workers[number] = _Worker(settings, number, cells, True)


def _drain(workers: list[_Worker], settings: Settings) -> None:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    signal.signal(signal.SIGINT, signal.default_int_handler)  # Ctrl-C again does not wait
    deadline = time.monotonic() + settings.drain_delay + settings.drain_timeout + _EXIT_TIMEOUT
    try:
        for worker in workers:
            worker.process.terminate()
        for worker in workers:
            worker.process.join(deadline - time.monotonic())
    finally:
        for worker in workers:
            worker.process.kill()
            worker.process.join()


def _work(
    settings: Settings, number: int, cells: _Cells, is_restart: bool, report: Connection
) -> None:
    """A worker's life. It reports None once it listens, or else why it cannot."""
    os.setsid()  # Ctrl-C must reach the parent alone
    logs.configure(process=number)
    metrics.PROCESS_RESTARTS.inc(is_restart)
    folder, parent = Path(os.environ[_FOLDER_VARIABLE]), multiprocessing.parent_process()
    assert parent
    BUDGET.small, BUDGET.large, *queue = (SharedCounter(x, number) for x in cells)
    BUDGET.turn = FileLock(folder / "images.lock")  # which the system frees if its holder dies

    def leave_with_parent() -> None:
        parent.join()
        os.kill(os.getpid(), signal.SIGTERM)

    threading.Thread(target=leave_with_parent, daemon=True).start()
    try:
        gateway.serve(settings, Admission(settings, queue), lambda *_: report.send(None))
    except SetupError as error:
        report.send(str(error))
        sys.exit(2)
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)  # it would raise inside the exit handlers
        if not parent.is_alive():
            shutil.rmtree(folder, ignore_errors=True)
