"""A new bundle loads under traffic, with no failed request and no caption that mixes the two."""

import shutil
from contextlib import ExitStack

import pytest

from gatecap import Captioner
from gatecap_client import Client
from gatecap_serving.triton.launcher import LocalTriton
from support.gateway import Traffic, assert_same, photo, publish, running_gateway, wait_until
from support.triton import triton_processes

PHOTOS = [photo(seed) for seed in range(8)]


@pytest.mark.parametrize("mode", ["embedded", "own Triton", "another's Triton"])
def test_a_new_bundle_loads_under_traffic(mode, toy_bundle, other_bundle, tmp_path, request):
    old, new = Captioner.load(toy_bundle), Captioner.load(other_bundle)
    served, repository = tmp_path / "served", tmp_path / "repository"
    publish(toy_bundle, served)
    with ExitStack() as stack:
        flags = []
        if mode != "embedded":
            request.getfixturevalue("triton_installed")
            flags = ["--start-triton"]
        if mode == "another's Triton":
            publish(toy_bundle, repository)
            polling = ["--model-control-mode=poll", "--repository-poll-secs=1"]
            flags = [
                "--triton",
                stack.enter_context(LocalTriton(repository, flags=polling)).address,
            ]
        gateway = stack.enter_context(running_gateway(served, *flags))
        client = stack.enter_context(Client(gateway.grpc, retries=0))
        old_processes = triton_processes(gateway.process.pid)

        with Traffic(lambda number: client.caption(PHOTOS[number % 8])) as traffic:
            traffic.wait_for_more()
            publish(other_bundle, served)
            if mode == "another's Triton":
                gateway.wait_for_event("new bundle found")
                traffic.wait_for_more()
                assert client.model == old.model  # it waits for Triton
                publish(other_bundle, repository)
            assert gateway.wait_for_event("new bundle loaded")["model"] == new.model
            traffic.wait_for_more()

        assert traffic.errors == []
        expected = {library.model: library.caption_many(PHOTOS) for library in (old, new)}
        for number, caption in traffic.results:
            assert_same(caption, expected[caption.model][number % 8])
        assert {caption.model for _, caption in traffic.results} == set(expected)
        assert gateway.get("/readyz").json() == {"ready": True, "model": new.model}
        wait_until(lambda: not any(x.is_running() for x in old_processes), "the old Triton to go")


def test_a_broken_bundle_is_not_loaded_until_it_is_whole(
    toy_bundle, other_bundle, tmp_path, library
):
    served, graph = tmp_path / "served", "decoder_step/1/model.onnx"
    publish(toy_bundle, served)
    with running_gateway(served) as gateway:
        shutil.copytree(other_bundle, tmp_path / "half")
        (tmp_path / "half" / graph).write_bytes(b"half copied")
        publish(tmp_path / "half", served)
        wait_until(lambda: "does not match its checksum" in gateway.log, "the refusal")
        assert_same(gateway.post(photo()).json(), library.caption(photo()))
        assert gateway.metric("gatecap_reloads_total", result="failed") >= 1

        shutil.copyfile(other_bundle / graph, served / graph)
        gateway.wait_for_event("new bundle loaded")
        assert_same(gateway.post(photo()).json(), Captioner.load(other_bundle).caption(photo()))
