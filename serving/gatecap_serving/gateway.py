"""The gateway's life: start, serve, drain."""

import asyncio
import gc
import logging
import signal
import ssl
import sys
from collections.abc import Callable

from gatecap import SetupError
from gatecap.bundle.folder import Bundle
from gatecap_serving.addresses import join_address, listen
from gatecap_serving.admission import Admission
from gatecap_serving.connection_limits import claim_limits
from gatecap_serving.grpc.server import GrpcServer
from gatecap_serving.http.server import HttpServer
from gatecap_serving.inference.reloading import BundleWatcher
from gatecap_serving.inference.supervisor import Supervisor
from gatecap_serving.ops import logs, memory
from gatecap_serving.service import Service
from gatecap_serving.settings import Settings

# Windows has no SIGTERM to catch. Its service managers send Ctrl-Break or Ctrl-C.
_TERMINATE = getattr(signal, "SIGBREAK", signal.SIGTERM)

_Announce = Callable[[Settings, int, int], None]


def run(settings: Settings) -> None:
    """Serve until SIGTERM or SIGINT."""
    prepare(settings)
    serve(settings, Admission(settings), announce)
    logs.event("stopped")


def prepare(settings: Settings) -> None:
    """Loading may take minutes, so first find what would fail after it."""
    logs.configure()
    _check_tls(settings)
    for port, option in settings.ports:
        listen(settings.host, port, option).close()
    if settings.no_auth:
        logs.event("no API key: anyone who can reach this host may use it", logging.WARNING)


def announce(settings: Settings, grpc_port: int, http_port: int) -> None:
    scheme = "https" if settings.tls_cert else "http"
    grpc, http = (join_address(settings.host, port) for port in (grpc_port, http_port))
    logs.event("listening", grpc=grpc, http=f"{scheme}://{http}")


def serve(settings: Settings, admission: Admission, announce: _Announce) -> None:
    """Load the model and serve it in this process."""
    memory.return_large_blocks()
    signal.signal(_TERMINATE, lambda *_: sys.exit(0))  # unwinds, so that loading cleans up
    gc.freeze()  # Modules are never garbage. A model may be, after a reload.
    watcher = BundleWatcher(settings)
    supervisor = Supervisor(watcher.load(Bundle.open(settings.model)))
    service = Service(settings, supervisor, admission)
    with asyncio.Runner() as runner:
        loop = runner.get_loop()
        for number in (_TERMINATE, signal.SIGINT):  # Windows lacks `loop.add_signal_handler`
            signal.signal(number, lambda *_: loop.call_soon_threadsafe(service.leaving.set))
        try:
            runner.run(_serve_until_drained(service, supervisor, watcher, announce))
        finally:
            runner.run(supervisor.close())
            for number in (_TERMINATE, signal.SIGINT):
                signal.signal(number, signal.SIG_DFL)


async def _serve_until_drained(
    service: Service, supervisor: Supervisor, watcher: BundleWatcher, announce: _Announce
) -> None:
    settings = service.settings
    await supervisor.probe()
    if supervisor.problem and settings.triton is None:  # only another's Triton may come later
        raise SetupError(supervisor.problem)
    limits = claim_limits(settings)
    grpc_server, http_server = GrpcServer(service, limits), HttpServer(service, limits)
    async with asyncio.TaskGroup() as tasks:
        serving = [tasks.create_task(server.serve()) for server in (grpc_server, http_server)]
        chores = [
            tasks.create_task(supervisor.watch()),
            tasks.create_task(memory.trim_while(lambda: not service.admission.bytes.used.own)),
        ]
        tasks.create_task(watcher.watch(supervisor.offer, stop=service.leaving))
        announce(settings, grpc_server.port, http_server.port)
        await service.leaving.wait()
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # Ctrl-C again does not wait
        await asyncio.sleep(settings.drain_delay)
        service.draining.set()
        logs.event("draining", photos=service.admission.photos.used.own)
        await asyncio.wait(serving)
        for chore in chores:
            chore.cancel()


def _check_tls(settings: Settings) -> None:
    if settings.tls_cert is None:
        return
    try:
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        context.load_cert_chain(settings.tls_cert, settings.tls_key, password="")
    except OSError as error:
        raise SetupError(
            f"cannot use {settings.tls_cert} and {settings.tls_key} for TLS: {error.strerror}. "
            "They must be a PEM certificate and its key, with no passphrase."
        ) from error
