"""The model that ships, through the gateway and a real Triton."""

from pathlib import Path

import pytest
from skimage import data

from gatecap import Captioner
from gatecap.bundle.folder import DEFAULT_BUNDLE
from gatecap_client import Client
from support.gateway import assert_same, running_gateway
from support.triton import triton_processes

SAMPLES = Path(data.__file__).parent


@pytest.mark.usefixtures("triton_installed")
def test_triton_gives_what_the_library_gives():
    photos = [SAMPLES / name for name in ("chelsea.png", "motorcycle_left.png", "rocket.jpg")]
    expected = Captioner.load().caption_many(photos)
    assert "cat" in expected[0].text.split()
    with (
        running_gateway(DEFAULT_BUNDLE, "--start-triton") as gateway,
        Client(gateway.grpc, retries=0) as client,
    ):
        assert triton_processes(gateway.process.pid)
        for served, caption in zip(client.caption_many(photos), expected, strict=True):
            assert_same(served, caption)
        assert_same(gateway.post(photos[0].read_bytes()).raise_for_status().json(), expected[0])
