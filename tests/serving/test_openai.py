"""With the real `openai` client."""

import base64
import json
import select
import socket

import openai
import pytest
from pydantic import BaseModel, Field

from gatecap import Caption, Options, Word
from gatecap_serving.http.chat_request import ChatBody, ResponsesBody, parse_chat
from gatecap_serving.http.openai_replies import Answer, completion
from support.gateway import assert_same, photo

STRING = {"type": "string"}


@pytest.fixture(scope="module")
def api(gateway):
    with openai.OpenAI(base_url=f"{gateway.http}/v1", api_key="unused", max_retries=0) as client:
        yield client


def data_url(image):
    return f"data:image/png;base64,{base64.b64encode(image).decode()}"


def message(*images):
    urls = [x if isinstance(x, str) else data_url(x) for x in images]
    parts = [{"type": "image_url", "image_url": {"url": url, "detail": "low"}} for url in urls]
    return {"role": "user", "content": [{"type": "text", "text": "Describe this."}, *parts]}


def ask(api, *messages, **options):
    return api.chat.completions.create(model="any", messages=messages, **options)


def respond(api, image, **options):
    """As PhotoPrism asks."""
    url = data_url(image)
    system = {"role": "system", "content": [{"type": "input_text", "text": "Be brief."}]}
    user = {"role": "user", "content": [{"type": "input_image", "image_url": url, "detail": "low"}]}
    call = api.responses.stream if options.pop("helper", False) else api.responses.create
    return call(model="any", input=[system, user], reasoning={"effort": "low"}, **options)


def checked(reply):
    """The client itself does not hold a reply to its types."""
    return type(reply).model_validate(reply.to_dict())


def test_models(api, library):
    (listed,) = api.models.list()
    assert listed.id == library.model
    for name in (library.model, library.model.split("@")[0], "gatecap"):
        assert api.models.retrieve(name) == listed
    with pytest.raises(openai.NotFoundError, match=library.model):
        api.models.retrieve("other/model")


def test_a_route_that_is_missing_answers_in_openais_shape(api):
    with pytest.raises(openai.NotFoundError) as caught:
        api.embeddings.create(model="any", input="a cat")
    assert (caught.value.code, caught.value.type) == ("bad_request", "invalid_request_error")
    assert "/docs lists the routes" in caught.value.body["message"]


def test_a_chat_with_no_image_is_asked_for_one(api):
    hello = {"role": "user", "content": [{"type": "text", "text": "Hello"}]}
    reply = checked(ask(api, hello, max_tokens=10))
    text = reply.choices[0].message.content
    assert "attach an image" in text
    assert (reply.choices[0].finish_reason, reply.caption) == ("stop", None)
    assert "".join(x.choices[0].delta.content or "" for x in ask(api, hello, stream=True)) == text
    assert checked(api.responses.create(model="any", input="Hello")).output_text == text


def test_minus_one_and_null_mean_no_wish(api, library):
    expected = library.caption(photo())
    names = ("max_words", "unique", "banned", "prefix", "beam_width", "n", "stream", "stop")
    nulls = dict.fromkeys(names) | {"stream_options": {"include_usage": None}}
    for limits in ({"max_tokens": -1}, {"max_tokens": None, "max_completion_tokens": -1}):
        assert_same(ask(api, message(photo()), **limits, extra_body=nulls).caption, expected)
    assert_same(respond(api, photo(), max_output_tokens=-1, extra_body=nulls).caption, expected)


def test_a_response_has_what_a_completion_has(api, library):
    reply = checked(respond(api, photo(), max_output_tokens=512))
    assert reply.output_text == ask(api, message(photo())).choices[0].message.content
    assert (reply.status, reply.model) == ("completed", library.model)
    assert_same(reply.caption, library.caption(photo()))
    short = checked(respond(api, photo(), max_output_tokens=2))
    assert (short.status, short.incomplete_details.reason) == ("incomplete", "max_output_tokens")
    assert_same(short.caption, library.caption(photo(), Options(max_words=2)))
    with pytest.raises(openai.BadRequestError, match="not an image"):
        respond(api, b"junk", stream=True)


def test_a_response_is_streamed(api):
    text = respond(api, photo()).output_text
    events = list(map(checked, respond(api, photo(), stream=True)))
    assert [event.sequence_number for event in events] == list(range(len(events)))
    assert "".join(x.delta for x in events if x.type == "response.output_text.delta") == text
    with respond(api, photo(), helper=True) as stream:
        assert stream.get_final_response().output_text == text


def test_a_completion_captions_the_latest_image(api, library):
    history = [{"role": "system", "content": "Be brief."}, message(photo(1))]
    history.append({"role": "assistant", "content": "a cat"})
    reply = ask(api, *history, message(photo()), temperature=0.7, max_tokens=300)
    expected = library.caption(photo())
    assert (reply.choices[0].message.content, reply.model) == (expected.text, expected.model)
    assert reply.choices[0].finish_reason == "stop"
    assert reply.usage.completion_tokens == len(expected.words)
    assert_same(reply.caption, expected)
    checked(reply)


def test_a_stream_has_a_chunk_for_each_word(api, library):
    *chunks, usage = ask(api, message(photo()), stream=True, stream_options={"include_usage": True})
    expected = library.caption(photo())
    pieces = [chunk.choices[0].delta.content for chunk in chunks[1:-1]]
    assert "".join(pieces) == expected.text
    assert len(pieces) == usage.usage.completion_tokens == len(expected.words)
    assert chunks[-1].choices[0].finish_reason == "stop"
    assert_same(chunks[-1].caption, expected)


def test_a_warned_captions_reply_is_its_plain_text_and_its_record_has_the_warning():
    words = (Word("a", None, 1.0, False), Word("cat", None, 1.0, True))
    warned = Caption("a cat", words, (), ("a guess",), "model")
    answer = Answer("model", warned)
    reply = completion(answer)
    assert reply["choices"][0]["message"]["content"] == "".join(answer.pieces) == "a cat"
    assert reply["caption"]["warnings"] == ["a guess"]


def test_the_clients_stream_helper_rebuilds_the_reply(api, library):
    with api.chat.completions.stream(model="any", messages=[message(photo())]) as stream:
        reply = stream.get_final_completion()
    assert reply.choices[0].message.content == library.caption(photo()).text


@pytest.mark.parametrize("name", ["max_tokens", "max_completion_tokens"])
def test_a_token_limit_caps_the_words(api, library, name):
    choice = ask(api, message(photo()), **{name: 2}).choices[0]
    assert choice.message.content == library.caption(photo(), Options(max_words=2)).text
    assert choice.finish_reason == "length"


def test_only_a_limit_that_cut_the_caption_is_reported(api, library):
    whole = library.caption(photo())
    for options, reason in (
        ({"max_tokens": len(whole.words)}, "stop"),
        ({"max_tokens": len(whole.words) - 1}, "length"),
        ({"extra_body": {"max_words": 2}}, "length"),
        ({"extra_body": {"max_words": 60}}, "stop"),
    ):
        assert ask(api, message(photo()), **options).choices[0].finish_reason == reason


def test_verbosity_sets_the_detail():
    def detail(shape, **fields):
        return parse_chat(json.dumps({"messages": [], "input": "", **fields}).encode(), shape)

    assert detail(ChatBody, verbosity="low").options.detail == "short"
    assert detail(ChatBody, verbosity="low", detail="full").options.detail == "full"
    assert detail(ResponsesBody, text={"verbosity": "high"}).options.detail == "full"


def test_a_json_object_whole_or_streamed(api, library):
    expected, wish = library.caption(photo()), {"type": "json_object"}
    text = ask(api, message(photo()), response_format=wish).choices[0].message.content
    reply = json.loads(text)
    assert set(reply) == {"caption", "title", "alt_text", "keywords"}
    assert reply["caption"] == expected.text
    assert reply["keywords"] == [x.label for x in expected.objects] != []
    chunks = ask(api, message(photo()), response_format=wish, stream=True)
    assert "".join(x.choices[0].delta.content or "" for x in chunks) == text
    assert checked(respond(api, photo(), text={"format": wish})).output_text == text
    assert respond(api, photo(), text={"format": {"type": "text"}}).output_text == expected.text


class Described(BaseModel):
    title: str
    image_description: str | None
    altText: str = Field(max_length=12)
    tags: list[str] = Field(max_length=1)


def test_the_clients_parse_helpers_get_their_model(api, library):
    seed = next(x for x in range(99) if len(library.caption(photo(x)).words) > 7)
    image, expected = photo(seed), library.caption(photo(seed))
    reply = api.chat.completions.parse(
        model="", messages=[message(image)], response_format=Described
    )
    parsed = reply.choices[0].message.parsed
    assert parsed.title == library.caption(image, Options(max_words=7)).text
    assert parsed.image_description == expected.text
    assert parsed.altText and f"{expected.text} ".startswith(f"{parsed.altText} ")
    assert parsed.tags == [expected.objects[0].label]
    part = {"type": "input_image", "image_url": data_url(image)}
    history = [{"role": "user", "content": [part]}]
    assert (
        api.responses.parse(model="", input=history, text_format=Described).output_parsed == parsed
    )


def schema(required, **properties):
    described = {"type": "object", "properties": properties, "required": required}
    return {"response_format": {"type": "json_schema", "json_schema": {"schema": described}}}


def test_an_optional_field_that_cannot_be_filled_is_left_out(api):
    reply = ask(api, message(photo()), **schema([], caption=STRING, mood=STRING))
    assert list(json.loads(reply.choices[0].message.content)) == ["caption"]


LATER = {"type": "input_image", "image_url": data_url(photo(2))}
BARE = base64.b64encode(photo(2)).decode()


@pytest.mark.parametrize(
    "item",
    [
        {"type": "function_call_output", "output": [{"type": "input_text", "text": "a"}, LATER]},
        {"type": "computer_call_output", "output": LATER | {"type": "computer_screenshot"}},
        {"type": "image_generation_call", "result": BARE},
        {"role": "user", "content": "What is this?", "images": [BARE]},
        {"role": "user", "images": [LATER["image_url"]]},
        LATER,
    ],
    ids=range(6),
)
def test_the_latest_image_is_found_wherever_it_is(api, library, item):
    after = [
        {"type": "function_call_output", "output": "done"},
        {"type": "shell_call_output", "output": [{"stdout": "done"}]},
    ]
    reply = api.responses.create(model="any", input=[message(photo(1)), item, *after])
    assert_same(reply.caption, library.caption(photo(2)))


def test_ollamas_images_in_a_chat(api, library):
    asking = {"role": "user", "content": "What is this?"}
    assert_same(ask(api, asking | {"images": [BARE]}).caption, library.caption(photo(2)))
    assert_same(ask(api, asking, extra_body={"images": [BARE]}).caption, library.caption(photo(2)))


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
        ({"role": "user", "content": [{"type": "file"}]}, {}, "bad_request", "no image_url"),
        (message(photo(), photo()), {}, "bad_request", "2 images"),
        (message("data:image/png;base64,$$$$"), {}, "bad_request", "not valid base64"),
        ({"role": "user", "content": [{}]}, {}, "bad_request", "messages.0.content.0.type"),
        (message(b"junk"), {}, "bad_image", "not an image"),
        (message(photo()), {"n": 2}, "bad_request", "n must be 1"),
        (message(photo()), {"extra_body": {"beam_width": 99}}, "bad_option", "beam_width"),
        (message(photo()), {"extra_body": {"detail": "low"}}, "bad_option", "short, normal"),
        (message(photo()), {"tool_choice": "required"}, "bad_request", "tool_choice"),
        (message(photo()), {"response_format": {"type": "xml"}}, "bad_request", "response_format"),
        (message(), {"response_format": {"type": "json_object"}}, "bad_request", "no image"),
        (message(photo()), schema(["mood"], title=STRING, mood=STRING), "bad_request", '"mood"'),
        (message(photo()), schema([], mood=STRING), "bad_request", '"mood"'),
        (message(photo()), schema(["title"], title={"enum": ["a"]}), "bad_request", '"title"'),
        (message(photo()), schema(["tags"], tags={"minItems": 11}), "bad_request", '"tags"'),
    ],
    ids=range(15),
)
def test_errors_have_openais_shape(api, message_, options, code, words, stream):
    with pytest.raises(openai.BadRequestError) as caught:
        ask(api, message_, stream=stream, **options)
    assert caught.value.code == code
    assert words in caught.value.body["message"]
