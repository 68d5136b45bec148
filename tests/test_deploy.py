"""deploy/, against its schemas and the real programs. No container or GPU takes part."""

import asyncio
import json
import operator
import re
import subprocess
import sys
import tomllib
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

import grpc
import httpx
import kubernetes_validate
import psutil
import pytest
import typer
import yaml

from gatecap import Captioner, Options, SetupError
from gatecap.backend import GPU_MAX_PHOTOS
from gatecap.bundle.triton_configs import TENSORRT_CACHE
from gatecap_client import AsyncClient, Client
from gatecap_protos.v1 import caption_pb2 as pb
from gatecap_protos.v1.caption_pb2_grpc import CaptionServiceStub
from gatecap_serving import command as serve_command
from gatecap_serving.addresses import free_port
from gatecap_serving.settings import Settings
from gatecap_serving.triton.install import install
from gatecap_serving.triton.launcher import LocalTriton
from support.commands import gatecap
from support.gateway import lacking, photo, running_gateway, wait_until
from support.gpu_export import moved_to_cpu
from support.triton import Tap

ROOT = Path(__file__).parents[1]
DEPLOY = ROOT / "deploy"


def read(name):
    return yaml.safe_load((DEPLOY / name).read_text())


DOCKERFILE = (DEPLOY / "Dockerfile").read_text()
SERVICES = read("compose.yaml")["services"]
MANIFESTS = read("kubernetes/kustomization.yaml")["resources"]
TEMPLATE = read("kubernetes/deployment.yaml")["spec"]["template"]
POD = TEMPLATE["spec"]
CONTAINERS = {x["name"]: x for x in POD["initContainers"] + POD["containers"]}


def probes(container):
    return [probe for key, probe in CONTAINERS[container].items() if key.endswith("Probe")]


@pytest.fixture(scope="module")
def exported(toy_bundle, tmp_path_factory):
    """The deployments' own export command, on the toy bundle."""
    name, _, *flags = CONTAINERS["export"]["args"]
    folder = tmp_path_factory.mktemp("repository")
    gatecap(name, toy_bundle, *(x.replace("=/repository", f"={folder}") for x in flags))
    return folder / "bundle"


@pytest.fixture(scope="module")
def triton(exported, tmp_path_factory):
    """The pod's flags, but for the repository and the ports."""
    try:
        install()
    except SetupError as error:
        lacking(str(error))
    repository, port = moved_to_cpu(exported, tmp_path_factory.mktemp("cpu") / "copy"), free_port()
    flags = [x for x in CONTAINERS["triton"]["args"][1:] if "--model-repository=" not in x]
    assert "--http-address=127.0.0.1" in flags
    with LocalTriton(repository, flags=[*flags, "--allow-http=1", f"--http-port={port}"]) as server:
        server.http = f"http://127.0.0.1:{port}"
        yield server


@pytest.fixture(scope="module")
def tap(triton):
    tap = Tap(triton.address)
    yield tap
    tap.close()


@pytest.fixture(scope="module")
def gateway(toy_bundle, tap):
    """As in the deployments, it has the bundle from before the export."""
    with running_gateway(toy_bundle, "--triton", tap.address) as running:
        yield running


def test_the_compose_file_fits_its_schema():
    check = [sys.executable, "-m", "check_jsonschema", "--builtin-schema=vendor.compose-spec"]
    subprocess.run([*check, DEPLOY / "compose.yaml"], check=True)


@pytest.mark.parametrize("name", MANIFESTS)
def test_each_manifest_fits_its_schema(name):
    kubernetes_validate.validate(read(f"kubernetes/{name}"), "1.29", strict=True)


def test_the_manifests_fit_each_other():
    present = {path.name for path in (DEPLOY / "kubernetes").iterdir()}
    assert present == {*MANIFESTS, "kustomization.yaml"}
    service = read("kubernetes/service.yaml")["spec"]
    budget = read("kubernetes/disruption-budget.yaml")["spec"]
    assert (
        service["selector"] == budget["selector"]["matchLabels"] == TEMPLATE["metadata"]["labels"]
    )
    ports = {x["name"]: x["containerPort"] for x in CONTAINERS["gateway"]["ports"]}
    assert ports == {"http": Settings.http_port, "grpc": Settings.grpc_port}
    assert {x["targetPort"] for x in service["ports"]} == set(ports)
    mounts = {
        x["name"]: x["mountPath"] for each in CONTAINERS.values() for x in each["volumeMounts"]
    }
    assert set(mounts) == {x["name"] for x in POD["volumes"]}
    assert mounts["tensorrt"] == TENSORRT_CACHE


def test_compose_runs_what_the_pod_runs():
    assert SERVICES["export"]["command"] == CONTAINERS["export"]["args"]
    assert set(SERVICES["triton"]["command"]) <= set(CONTAINERS["triton"]["args"])
    assert SERVICES["triton"]["image"] == CONTAINERS["triton"]["image"]
    assert f"tensorrt:{TENSORRT_CACHE}" in SERVICES["triton"]["volumes"]


def test_each_deployment_requires_a_key():
    assert SERVICES["gateway"]["environment"]["GATECAP_API_KEY"].startswith("${GATECAP_API_KEY:?")
    (variable,) = CONTAINERS["gateway"]["env"]
    assert variable["name"] == "GATECAP_API_KEY"
    assert "optional" not in variable["valueFrom"]["secretKeyRef"]


def test_the_image_is_given_all_that_the_wheel_needs():
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text())
    packages = settings["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]
    needed = {"pyproject.toml", settings["project"]["readme"], *(x.split("/")[0] for x in packages)}
    copied = set(" ".join(re.findall(r"^COPY (?!--)(.+) \S+$", DOCKERFILE, re.MULTILINE)).split())
    allowed = re.findall(r"^!(.+)", (DEPLOY / "Dockerfile.dockerignore").read_text(), re.MULTILINE)
    assert needed <= copied
    assert all((ROOT / x).exists() and x.split("/")[0] in allowed for x in copied)


@pytest.mark.parametrize(
    ("arguments", "grace"),
    [
        (json.loads(re.search(r"^CMD (.+)", DOCKERFILE, re.MULTILINE)[1]), None),
        (SERVICES["gateway"]["command"], int(SERVICES["gateway"]["stop_grace_period"][:-1])),
        (CONTAINERS["gateway"]["args"], POD["terminationGracePeriodSeconds"]),
    ],
)
def test_the_gateway_takes_its_flags_and_has_time_to_drain(arguments, grace, monkeypatch):
    started = []
    monkeypatch.setattr("gatecap_serving.gateway.run", started.append)
    monkeypatch.setattr("gatecap_serving.processes.run", started.append)
    assert arguments[0] == "serve"
    serve = partial(typer.main.get_command(serve_command.app).main, standalone_mode=False)
    monkeypatch.delenv("GATECAP_API_KEY", raising=False)
    with pytest.raises(SetupError, match=r"GATECAP_API_KEY.*--no-auth"):
        serve(arguments[1:])
    serve([*arguments[1:], "--no-auth"])
    assert started.pop().api_key is None
    monkeypatch.setenv("GATECAP_API_KEY", "key")
    serve(arguments[1:])
    (settings,) = started
    assert settings.host == "0.0.0.0"
    assert grace is None or settings.drain_delay + settings.drain_timeout < grace


def test_every_probe_is_answered(gateway, triton):
    paths = [probe["httpGet"]["path"] for probe in probes("gateway")]
    assert [gateway.get(path).status_code for path in paths] == [200] * 3
    _, *check = json.loads(re.search(r"^ +CMD (.+)", DOCKERFILE, re.MULTILINE)[1])
    for port, status in ((urlsplit(gateway.http).port, 0), (free_port(), 1)):
        assert subprocess.run([sys.executable, *check, str(port)]).returncode == status
    commands = [probe["exec"]["command"] for probe in probes("triton")]
    commands.append(SERVICES["triton"]["healthcheck"]["test"])
    urls = [triton.http + urlsplit(command[-1]).path for command in commands]
    assert [httpx.get(url).status_code for url in urls] == [200] * 3


def test_triton_keeps_to_its_share_of_the_host_and_can_be_scraped(triton):
    for name in ("encoder", "decoder_step"):
        parameters = httpx.get(f"{triton.http}/v2/models/{name}/config").json()["parameters"]
        assert parameters["intra_op_thread_count"]["string_value"] == "1"
    # The server above took this flag, though with its metrics off.
    assert "--metrics-address=0.0.0.0" in CONTAINERS["triton"]["args"]


def test_waiting_photos_fill_tritons_batch_and_keep_their_options(toy_bundle, gateway, tap):
    asked = [(photo(seed), 1 + seed % 5) for seed in range(4 * GPU_MAX_PHOTOS)]
    read = partial(gateway.metric, "gatecap_stage_seconds_count", stage="read_image")
    with ThreadPoolExecutor(len(asked)) as pool:
        before = read()
        tap.hold("perception")
        try:
            replies = pool.map(lambda x: gateway.post(x[0], params={"max_words": x[1]}), asked)
            wait_until(lambda: read() == before + len(asked), "every photo to be read")
            assert tap.holding <= 2
        finally:
            tap.hold(None)
        texts = [reply.json()["text"] for reply in replies]
    assert max(size for name, size in tap.calls if name == "perception") == GPU_MAX_PHOTOS
    library = Captioner.load(toy_bundle, precision="fp32")
    expected = [library.caption(image, Options(max_words=most)).text for image, most in asked]
    assert sum(map(operator.eq, texts, expected)) >= 0.9 * len(asked)  # Triton has FP16


@pytest.mark.parametrize("kind", ["Client", "AsyncClient", "stream", "command"])
def test_one_client_keeps_two_batches_in_flight(gateway, tap, kind, tmp_path):
    photos = [photo(seed) for seed in range(2 * GPU_MAX_PHOTOS + 4)]

    async def awaited():
        async with AsyncClient(gateway.grpc) as client:
            return await client.caption_many(photos)

    def send():
        if kind == "AsyncClient":
            return asyncio.run(awaited())
        if kind == "command":
            for number, image in enumerate(photos):
                (tmp_path / f"{number}.png").write_bytes(image)
            flags = ("--server", gateway.grpc, "--format=jsonl")
            return gatecap("caption", tmp_path, *flags).stdout.splitlines()
        if kind == "stream":
            with grpc.insecure_channel(gateway.grpc) as channel:
                requests = (pb.CaptionRequest(image=image) for image in photos)
                return list(CaptionServiceStub(channel).CaptionStream(requests))
        with Client(gateway.grpc) as client:
            return client.caption_many(photos)

    with ThreadPoolExecutor(1) as thread:
        tap.hold("perception")
        try:
            sending = thread.submit(send)
            gateway.wait_for_queue(2 * GPU_MAX_PHOTOS)
            port = int(gateway.grpc.rpartition(":")[2])
            connections = psutil.Process(gateway.process.pid).net_connections()
            count = sum(x.laddr.port == port and x.status == "ESTABLISHED" for x in connections)
            assert count == (1 if kind == "stream" else 8)  # which several processes would share
        finally:
            tap.hold(None)
    assert len(sending.result()) == len(photos)


def test_a_triton_without_a_gpu_refuses_the_repository(exported, triton):
    with pytest.raises(SetupError, match="did not start"), LocalTriton(exported):
        pass
