"""One of the gateway's processes: `python -m gatecap_serving.processes.worker DESCRIPTOR`."""

import os
import shutil
import signal
import sys
import threading
from contextlib import suppress
from functools import partial
from multiprocessing.connection import Connection

from gatecap import SetupError
from gatecap.images.budget import BUDGET
from gatecap_serving import gateway
from gatecap_serving.inference.backends import open_backend
from gatecap_serving.ledger import Ledger
from gatecap_serving.ops import logs, metrics
from gatecap_serving.processes.budget import SharedBudget
from gatecap_serving.processes.link import LEDGER_FILE, BorrowedTriton, Link, Orders


def main(descriptor: int) -> None:
    link = Link(Connection(descriptor))
    orders: Orders = link.connection.recv()
    logs.configure(process=orders.number)
    if orders.is_replacement:
        metrics.PROCESS_RESTARTS.inc()
    ledger = Ledger.shared(orders.folder / LEDGER_FILE, orders.number)
    BUDGET.between_processes = SharedBudget(ledger, orders.folder / "images.lock").hold
    orphaned = threading.Event()
    threading.Thread(target=_leave_with_parent, args=[orphaned], daemon=True).start()
    try:
        gateway.serve(
            orders.settings,
            ledger,
            partial(open_backend, start_triton=partial(BorrowedTriton, link)),
            announce=lambda *_: link.tell("listening"),
        )
    except SetupError as error:
        link.tell("failed", str(error))
        sys.exit(2)
    finally:
        if orphaned.is_set():
            shutil.rmtree(orders.folder, ignore_errors=True)


def _leave_with_parent(orphaned: threading.Event) -> None:
    """Standard input ends only when the parent has been killed."""
    with suppress(OSError):
        os.read(sys.stdin.fileno(), 1)
    orphaned.set()
    os.kill(os.getpid(), signal.SIGTERM)


if __name__ == "__main__":
    main(int(sys.argv[1]))
