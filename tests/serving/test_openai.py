"""With the real `openai` client."""

import base64
import select
import socket

import openai
import pytest

from gatecap import Options
from support.gateway import assert_same, photo


@pytest.fixture
def api(gateway):
    with openai.OpenAI(base_url=f"{gateway.http}/v1", api_key="unused", max_retries=0) as client:
        yield client


def message(*images):
    urls = [
        x if isinstance(x, str) else f"data:image/png;base64,{base64.b64encode(x).decode()}"
        for x in images
    ]
    parts = [{"type": "image_url", "image_url": {"url": url, "detail": "low"}} for url in urls]
    return {"role": "user", "content": [{"type": "text", "text": "Describe this."}, *parts]}


def ask(api, *messages, **options):
    return api.chat.completions.create(model="any", messages=messages, **options)


def test_models(api, library):
    assert [model.id for model in api.models.list()] == [library.model]


def test_a_completion_captions_the_latest_image(api, library):
    history = [{"role": "system", "content": "Be brief."}, message(photo(1))]
    history.append({"role": "assistant", "content": "a cat"})
    reply = ask(api, *history, message(photo()), temperature=0.7, max_tokens=300)
    expected = library.caption(photo())
    assert (reply.choices[0].message.content, reply.model) == (expected.text, expected.model)
    assert reply.choices[0].finish_reason == "stop"
    assert reply.usage.completion_tokens == len(expected.words)
    assert_same(reply.caption, expected)
    type(reply).model_validate(reply.to_dict())  # the client itself does not check


def test_a_stream_has_a_chunk_for_each_word(api, library):
    *chunks, usage = ask(api, message(photo()), stream=True, stream_options={"include_usage": True})
    expected = library.caption(photo())
    pieces = [chunk.choices[0].delta.content for chunk in chunks[1:-1]]
    assert "".join(pieces) == expected.text
    assert len(pieces) == usage.usage.completion_tokens == len(expected.words)
    assert chunks[-1].choices[0].finish_reason == "stop"
    assert_same(chunks[-1].caption, expected)


def test_the_clients_stream_helper_rebuilds_the_reply(api, library):
    with api.chat.completions.stream(model="any", messages=[message(photo())]) as stream:
        reply = stream.get_final_completion()
    assert reply.choices[0].message.content == library.caption(photo()).text


@pytest.mark.parametrize("name", ["max_tokens", "max_completion_tokens"])
def test_a_token_limit_caps_the_words(api, library, name):
    choice = ask(api, message(photo()), **{name: 2}).choices[0]
    assert choice.message.content == library.caption(photo(), Options(max_words=2)).text
    assert choice.finish_reason == "length"


def test_any_other_url_is_refused_and_never_fetched(api, tmp_path):
    (tmp_path / "a.png").write_bytes(photo())
    with socket.create_server(("127.0.0.1", 0)) as server:
        own = f"http://127.0.0.1:{server.getsockname()[1]}/a.png"
        for url in (own, (tmp_path / "a.png").as_uri(), str(tmp_path / "a.png")):
            with pytest.raises(openai.BadRequestError, match=r"must be a data URL.*never fetches"):
                ask(api, message(url))
        assert not select.select([server], [], [], 0)[0]


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    ("message_", "options", "code", "words"),
    [
        ({"role": "user", "content": "Hello"}, {}, "bad_request", "no message has an image"),
        (message(photo(), photo()), {}, "bad_request", "2 images"),
        (message("data:image/png;base64,$$$$"), {}, "bad_request", "not valid base64"),
        ({"role": "user", "content": [{}]}, {}, "bad_request", "messages.0.content.0.type"),
        (message(b"junk"), {}, "bad_image", "not an image"),
        (message(photo()), {"n": 2}, "bad_request", "n must be 1"),
        (message(photo()), {"extra_body": {"beam_width": 99}}, "bad_option", "beam_width"),
    ],
    ids=range(7),
)
def test_errors_have_openais_shape(api, message_, options, code, words, stream):
    with pytest.raises(openai.BadRequestError) as caught:
        ask(api, message_, stream=stream, **options)
    assert caught.value.code == code
    assert words in caught.value.body["message"]
