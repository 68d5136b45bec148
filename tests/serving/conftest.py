import grpc
import pytest

from gatecap import Captioner
from gatecap_client import Client
from gatecap_protos.v1.caption_pb2_grpc import CaptionServiceStub
from gatecap_serving.triton.launcher import LocalTriton
from support.gateway import running_gateway
from support.toy_bundle import make_toy_bundle


@pytest.fixture(scope="session")
def library(toy_bundle) -> Captioner:
    """What every reply is held to."""
    return Captioner.load(toy_bundle)


@pytest.fixture(scope="session")
def other_bundle(tmp_path_factory):
    """Other weights in graphs of the same shapes, so that mixing the two raises no error."""
    return make_toy_bundle(tmp_path_factory.mktemp("other"), seed=1)


@pytest.fixture(scope="session")
def gateway(toy_bundle):
    """Embedded, with the default settings."""
    with running_gateway(toy_bundle) as running:
        yield running


@pytest.fixture
def client(gateway):
    with Client(gateway.grpc, retries=0) as connected:
        yield connected


@pytest.fixture
def channel(gateway):
    with grpc.insecure_channel(gateway.grpc) as connected:
        yield connected


@pytest.fixture
def stub(channel):
    return CaptionServiceStub(channel)


@pytest.fixture(scope="session")
def triton(triton_installed, toy_bundle):
    with LocalTriton(toy_bundle) as server:
        yield server
