"""Triton dies, stalls, stops or has the wrong bundle."""

import shutil
import time
from contextlib import closing, suppress
from pathlib import Path

import grpc
import numpy as np
import psutil
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc

from gatecap import SetupError
from gatecap.bundle.folder import Bundle
from gatecap_client import Client, UnavailableError
from gatecap_serving.failures import NotReadyError
from gatecap_serving.triton import install
from gatecap_serving.triton.backend import TritonBackend
from gatecap_serving.triton.launcher import LocalTriton
from support.gateway import assert_same, photo, running_gateway, site_with, wait_until
from support.triton import triton_processes

pytestmark = pytest.mark.usefixtures("triton_installed")


def test_kill_triton_and_bring_it_back(toy_bundle, triton, library, record_property):
    with (
        running_gateway(toy_bundle, "--triton", triton.address) as gateway,
        Client(gateway.grpc, retries=0) as client,
        grpc.insecure_channel(gateway.grpc) as channel,
    ):
        health = health_pb2_grpc.HealthStub(channel).Watch(health_pb2.HealthCheckRequest())
        statuses = health_pb2.HealthCheckResponse
        assert next(health).status == statuses.SERVING

        triton_processes(triton.keeper.pid)[0].kill()
        wait_until(lambda: not triton.running, "Triton to die")
        reply = gateway.post(photo())
        assert (reply.status_code, reply.json()["code"]) == (503, "unavailable")
        with pytest.raises(UnavailableError, match=f"Triton at {triton.address}"):
            client.caption(photo())
        assert triton.address in gateway.wait_for_readiness(503)["reason"]
        assert next(health).status == statuses.NOT_SERVING
        assert gateway.get("/healthz").status_code == 200

        triton.start()
        returned = time.monotonic()
        wait_until(lambda: gateway.post(photo()).status_code == 200, "service")
        record_property("seconds_to_recover", recovery := time.monotonic() - returned)
        assert recovery < 5
        assert next(health).status == statuses.SERVING
        assert_same(client.caption(photo()), library.caption(photo()))

        gateway.process.terminate()  # the open health watch must not hold up the drain
        assert next(health).status == statuses.NOT_SERVING
        assert gateway.process.wait(20) == 0


def test_a_triton_that_stalls_fails_its_requests_and_survives(
    toy_bundle, triton, library, tmp_path
):
    hasty = "from gatecap_serving.triton import backend; backend.TritonBackend.probe_timeout = 3"
    env = site_with(hasty, tmp_path)
    server = triton_processes(triton.keeper.pid)[0]
    with running_gateway(toy_bundle, "--triton", triton.address, env=env) as gateway:
        server.suspend()
        try:
            wait_until(lambda: server.status() == psutil.STATUS_STOPPED, "Triton to stall")
            reply = gateway.post(photo())
            assert (reply.status_code, gateway.get("/readyz").status_code) == (503, 503)
            assert "no answer" in reply.json()["error"]
        finally:
            server.resume()
        gateway.wait_for_readiness(200)
        assert_same(gateway.post(photo()).json(), library.caption(photo()))


def test_a_gateway_with_another_bundle_is_not_ready_and_says_why(other_bundle, triton, library):
    with running_gateway(other_bundle, "--triton", triton.address) as gateway:
        reason = gateway.wait_for_readiness(503)["reason"]
        assert library.model in reason
        assert Bundle.open(other_bundle).manifest.model_id in reason
        reply = gateway.post(photo())
        assert (reply.status_code, reply.json()["error"]) == (503, reason)


def test_a_model_that_triton_does_not_have_is_an_outage(triton, toy_bundle):
    """NOT_FOUND is also what it says while it shuts down."""
    backend = TritonBackend(triton.address, Bundle.open(toy_bundle).manifest)
    with closing(backend), pytest.raises(NotReadyError, match="unknown model"):
        backend._infer("absent", pixels=np.zeros((1, 1), np.uint8))


def test_a_triton_that_calls_itself_ready_but_cannot_run(toy_bundle, tmp_path):
    shutil.copytree(toy_bundle, tmp_path, dirs_exist_ok=True)
    # Only the file that `default_model_filename` names is spoilt.
    shutil.copy(tmp_path / "detector/1/model.onnx", tmp_path / "encoder/1/model.int8.onnx")
    with (
        LocalTriton(tmp_path) as broken,
        running_gateway(toy_bundle, "--triton", broken.address) as gateway,
    ):
        assert "missing from input feed" in gateway.wait_for_readiness(503)["reason"]


def test_a_triton_that_cannot_start_says_why(tmp_path):
    with pytest.raises(SetupError, match=r"(?s)Triton did not start.*absent"):
        LocalTriton(tmp_path / "absent").start()


def test_an_install_with_no_network_says_what_to_supply(tmp_path, monkeypatch):
    monkeypatch.setenv("GATECAP_CACHE", str(tmp_path))
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.delenv("PIP_FIND_LINKS", raising=False)
    with pytest.raises(SetupError, match=r"(?s)nvidia-pytriton.*PIP_FIND_LINKS"):
        install.install()
    assert not list(tmp_path.glob("triton/*/installed.json"))


def leftovers(gateway):
    """A function that lists what remains of the gateway's present Triton."""
    processes = psutil.Process(gateway.process.pid).children(recursive=True)
    arguments = dict(
        x.rpartition("=")[::2] for x in triton_processes(gateway.process.pid)[0].cmdline()
    )
    memory = arguments["--backend-config=python,shm-region-prefix-name"]
    files = [Path(arguments["--model-repository"]), *Path("/dev/shm").glob(f"{memory}*")]
    assert len(files) > 1

    def alive(process):
        with suppress(psutil.NoSuchProcess):
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE

    return lambda: [*filter(alive, processes), *filter(Path.exists, files)]


def test_its_own_triton_is_restarted_and_goes_with_it(toy_bundle, library):
    with running_gateway(toy_bundle, "--start-triton") as gateway:
        server, *stubs = triton_processes(gateway.process.pid)
        hosts = {x.laddr.ip for x in server.net_connections() if x.status == "LISTEN"}
        assert {host.removeprefix("::ffff:") for host in hosts} == {"127.0.0.1"}

        for starts, victim in enumerate((0, -1), start=2):  # the server, then one model's process
            triton_processes(gateway.process.pid)[victim].kill()
            wait_until(lambda: gateway.post(photo()).status_code == 503, "the outage")
            wait_until(lambda n=starts: len(gateway.events("Triton started")) == n, "the restart")
            gateway.wait_for_readiness(200)
            assert_same(gateway.post(photo()).json(), library.caption(photo()))
        assert not any(stub.is_running() for stub in stubs)

        remaining = leftovers(gateway)
        gateway.process.terminate()
        assert gateway.process.wait(60) == 0
        assert remaining() == []


def test_a_killed_gateway_leaves_no_triton(toy_bundle):
    with running_gateway(toy_bundle, "--start-triton") as gateway:
        remaining = leftovers(gateway)
        gateway.process.kill()
        wait_until(lambda: not remaining(), "Triton and its files to go")
