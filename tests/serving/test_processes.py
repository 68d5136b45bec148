"""`--processes`: to a client and an operator, several are one gateway."""

import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path
from urllib.parse import urlsplit

import httpx
import psutil
import pytest

from gatecap import Captioner, SetupError
from gatecap_client import Client
from gatecap_serving.addresses import listen, reserve
from gatecap_serving.settings import Settings
from support.commands import gatecap
from support.gateway import Traffic, assert_same, photo, publish, running_gateway, wait_until
from support.triton import Tap

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="--processes needs Linux")

# Linux picks a process for each connection. So many miss one of two once in 500 million runs.
ENOUGH = 30
QUEUE = 40


def workers(gateway):
    children = psutil.Process(gateway.process.pid).children()
    return [x for x in children if "--multiprocessing-fork" in x.cmdline()]


def is_gone(process):
    return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE


def by_http(gateway, seed):
    return gateway.post(photo(seed), headers={"Connection": "close"}).raise_for_status().json()


def by_grpc(gateway, seed):
    with Client(gateway.grpc, retries=0) as client:
        return client.caption(photo(seed))


def answering(gateway, route, since=0):
    return {x["process"] for x in gateway.events("request")[since:] if x["route"] == route}


@pytest.fixture(scope="module")
def tap(triton):
    with closing(Tap(triton.address)) as started:
        yield started


@pytest.fixture(scope="module")
def gateway(toy_bundle, tap):
    flags = ("--processes=2", "--triton", tap.address, "--max-queue", QUEUE)
    with running_gateway(toy_bundle, *flags) as running:
        running.web.headers["Connection"] = "close"  # so that any process may give the metrics
        yield running


@pytest.mark.parametrize(("send", "route"), [(by_http, "/v1/caption"), (by_grpc, "Caption")])
def test_both_serve_each_port_and_the_metrics_add_up(gateway, library, send, route):
    for seed in range(ENOUGH):
        assert_same(send(gateway, seed), library.caption(photo(seed)))
    wait_until(lambda: answering(gateway, route) == {0, 1}, "both to log a request", 10)
    for _ in range(4):
        assert gateway.metric("gatecap_requests_total", route=route, code="ok") == ENOUGH
        assert gateway.metric("gatecap_request_seconds_count", route=route) == ENOUGH
    assert gateway.metric("gatecap_ready") == 1
    assert gateway.metric("gatecap_model_info", id=library.model) == 1
    assert len(gateway.events("listening")) == 1


def test_the_queue_is_shared_and_a_dead_process_gives_its_places_back(gateway, tap):
    with ExitStack() as stack:
        stack.callback(tap.hold, None)
        tap.hold("perception")
        for _ in range(QUEUE):
            stack.enter_context(gateway.begin_post(len(photo()), photo()))
        gateway.wait_for_queue(QUEUE)
        assert gateway.metric("gatecap_queue_bytes") == QUEUE * len(photo())
        assert {gateway.post(photo()).status_code for _ in range(8)} == {429}

        counted = gateway.metric("gatecap_requests_total")
        workers(gateway)[0].kill()
        died = gateway.wait_for_event("process died")
        assert died["status"] == -signal.SIGKILL
        assert 0 < gateway.metric("gatecap_queue_photos") < QUEUE
        assert gateway.metric("gatecap_requests_total") == counted
    gateway.wait_for_queue(0)

    since = len(gateway.events("request"))
    wait_until(
        lambda: by_http(gateway, 0) and died["process"] in answering(gateway, "/v1/caption", since),
        "the new process to serve",
    )
    assert gateway.metric("gatecap_process_restarts_total") == 1


def test_no_second_gateway_joins_the_ports(gateway, toy_bundle):
    ports = ("--grpc-port", gateway.grpc.rpartition(":")[2], "--http-port", 0)
    done = gatecap("serve", "--model", toy_bundle, "--processes=2", *ports, expect=2)
    assert "Choose another --grpc-port" in done.stderr
    with reserve("127.0.0.1", 0, "--http-port") as loading, pytest.raises(SetupError):
        listen(*loading.getsockname(), "--http-port")


def test_sigterm_finishes_what_is_in_flight(gateway, tap, library):
    """The last test of this gateway."""
    processes = workers(gateway)
    folder = Path(processes[0].environ()["PROMETHEUS_MULTIPROC_DIR"])
    tap.hold("perception")
    with ThreadPoolExecutor(ENOUGH) as threads:
        sent = [threads.submit((by_http, by_grpc)[x % 2], gateway, x) for x in range(ENOUGH)]
        try:
            gateway.wait_for_queue(ENOUGH)
            gateway.process.terminate()
            wait_until(lambda: len(gateway.events("draining")) == 2, "both to drain")
        finally:
            tap.hold(None)
    for seed, reply in enumerate(sent):
        assert_same(reply.result(), library.caption(photo(seed)))
    assert gateway.process.wait(60) == 0
    assert all(map(is_gone, processes))
    assert not folder.exists()
    listen("127.0.0.1", urlsplit(gateway.http).port, "--http-port").close()


def test_they_all_reload_and_go_with_a_killed_parent(toy_bundle, other_bundle, tmp_path):
    libraries = {x.model: x for x in map(Captioner.load, (toy_bundle, other_bundle))}
    publish(toy_bundle, served := tmp_path / "served")
    with running_gateway(served, "--processes=2") as gateway:
        with Traffic(lambda number: by_grpc(gateway, number % 4), clients=1) as traffic:
            traffic.wait_for_more(4)
            publish(other_bundle, served)
            wait_until(lambda: len(gateway.events("new bundle loaded")) == 2, "both to reload")
            traffic.wait_for_more(4)
        assert traffic.errors == []
        for number, caption in traffic.results:
            assert_same(caption, libraries[caption.model].caption(photo(number % 4)))
        family = psutil.Process(gateway.process.pid).children(recursive=True)
        folder = Path(workers(gateway)[0].environ()["PROMETHEUS_MULTIPROC_DIR"])
        gateway.process.kill()
        wait_until(lambda: all(map(is_gone, family)), "all to go with the parent")
        assert not folder.exists()


def test_embedded_processes_do_not_wait_after_a_second_interrupt(toy_bundle, library):
    with running_gateway(toy_bundle, "--processes=2", "--drain-delay=600") as gateway:
        processes = workers(gateway)
        gateway.process.send_signal(signal.SIGINT)
        wait_until(lambda: httpx.get(f"{gateway.http}/readyz").status_code == 503, "not ready")
        assert_same(by_grpc(gateway, 1), library.caption(photo(1)))
        gateway.process.send_signal(signal.SIGINT)
        assert gateway.process.wait(60) == 128 + signal.SIGINT
        assert all(map(is_gone, processes))


def test_what_keeps_them_from_starting_is_said_once(tmp_path):
    ports = ("--grpc-port", 0, "--http-port", 0)
    done = gatecap("serve", "--model", tmp_path / "absent", "--processes=2", *ports, expect=2)
    assert done.stderr.count("no such folder") == 1
    assert "Traceback" not in done.stderr


@pytest.mark.parametrize("platform", ["darwin", "win32"])
def test_other_systems_refuse(monkeypatch, platform):
    monkeypatch.setattr(sys, "platform", platform)
    with pytest.raises(SetupError, match="--processes needs Linux"):
        Settings(processes=2)
