"""Every interface gives what the library gives."""

import base64
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict

import pytest
from PIL import Image

from gatecap import Captioner, Options
from gatecap_client import Client
from support.gateway import assert_same, large_photo, photo, running_gateway
from support.pictures import encoded
from support.toy_bundle import make_toy_bundle


def given(options):
    return {name: value for name, value in asdict(options).items() if value not in (None, "", ())}


def by_grpc(gateway, image, options):
    with Client(gateway.grpc, retries=0) as client:
        return client.caption(image, options)


def by_body(gateway, image, options):
    return gateway.post(image, params=given(options)).raise_for_status().json()


def by_form(gateway, image, options):
    reply = gateway.post(files={"image": ("a.png", image)}, data=given(options))
    return reply.raise_for_status().json()


def by_chat(gateway, image, options):
    url = f"data:image/png;base64,{base64.b64encode(image).decode()}"
    messages = [{"role": "user", "content": [{"type": "image_url", "image_url": {"url": url}}]}]
    reply = gateway.post(path="/v1/chat/completions", json={"messages": messages, **given(options)})
    return reply.raise_for_status().json()["caption"]


INTERFACES = [by_grpc, by_body, by_form, by_chat]
every_interface = pytest.mark.parametrize("send", INTERFACES)


@every_interface
@pytest.mark.parametrize(
    "options",
    [
        Options(max_words=2),
        Options(unique=False),
        Options(banned=["dog", "small red"]),
        Options(prefix="the café"),
        Options(beam_width=4),
    ],
    ids=lambda options: next(iter(given(options))),
)
def test_each_option_acts_as_in_the_library(gateway, library, send, options):
    changed = (
        image
        for image in map(photo, range(50))
        if library.caption(image, options).text != library.caption(image).text
    )
    image = next(changed)
    assert_same(send(gateway, image, options), library.caption(image, options))


def test_a_photo_of_20_megabytes(gateway, library):
    expected = library.caption(large_photo())
    for send in INTERFACES:
        assert_same(send(gateway, large_photo(), Options()), expected)


@every_interface
def test_a_blank_picture_gets_its_warning(gateway, library, send):
    blank = encoded(Image.new("RGB", (40, 40), "white"))
    assert library.caption(blank).warnings
    assert_same(send(gateway, blank, Options()), library.caption(blank))


def test_a_model_with_no_gate_gives_null_gates(tmp_path):
    bundle = make_toy_bundle(tmp_path, gated=False)
    expected = Captioner.load(bundle).caption(photo())
    assert expected.words[0].gate is None
    with running_gateway(bundle) as gateway:
        for send in INTERFACES:
            assert_same(send(gateway, photo(), Options()), expected)


def test_64_clients_at_once_each_get_their_own_caption(gateway, library):
    def ask(number):
        options = Options(beam_width=1 + number % 3, max_words=3 + number % 11)
        reply = INTERFACES[number % 4](gateway, photo(number), options)
        assert_same(reply, library.caption(photo(number), options))

    with ThreadPoolExecutor(64) as clients:
        list(clients.map(ask, range(192)))
