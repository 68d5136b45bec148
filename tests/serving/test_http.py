import re

import pytest

from support.gateway import photo


def test_the_body_gets_the_librarys_record(gateway, library):
    # curl's --data-binary sends this type unless it is told another.
    reply = gateway.post(photo(), headers={"Content-Type": "application/x-www-form-urlencoded"})
    assert reply.json() == library.caption(photo()).to_dict()


def test_a_form_may_call_its_file_anything(gateway, library):
    reply = gateway.post(files={"file": ("plage été.png", photo())})
    assert reply.json() == {"file_name": "plage été.png", **library.caption(photo()).to_dict()}


FORM = {"Content-Type": "multipart/form-data; boundary=b"}
PART = b'--b\r\nContent-Disposition: form-data; name="image"; filename="a"\r\n\r\n'


@pytest.mark.parametrize(
    ("request_", "code", "words"),
    [
        ({"content": b""}, "bad_image", "empty"),
        ({"content": b"<html>"}, "bad_image", "web page"),
        ({"content": photo()[:200]}, "bad_image", "cut short"),
        ({"content": photo(), "params": {"max_words": "many"}}, "bad_option", "max_words"),
        ({"content": photo(), "params": {"beam_width": 99}}, "bad_option", "from 1 to 16"),
        ({"content": photo(), "params": {"beam": 2}}, "bad_option", 'no option "beam"'),
        (
            {"content": photo(), "params": {"prefix": "zebra", "banned": "zebra"}},
            "bad_option",
            "zebra",
        ),
        ({"json": {"image": "a.png"}}, "bad_request", "not JSON"),
        ({"files": {"image": (None, "a.png")}}, "bad_request", "no file"),
        ({"files": [("a", photo()), ("b", photo())]}, "bad_request", "several files"),
        ({"content": PART + photo(), "headers": FORM}, "bad_request", "cut short"),
        ({"content": photo(), "headers": FORM}, "bad_request", "not valid multipart"),
        ({"headers": {"Content-Type": "multipart/form-data"}}, "bad_request", "boundary"),
    ],
    ids=range(13),
)
def test_bad_input_names_its_cause(gateway, request_, code, words):
    reply = gateway.post(**request_)
    assert (reply.status_code, reply.json()["code"]) == (400, code)
    assert words in reply.json()["error"]


def test_a_path_is_never_opened(gateway, tmp_path):
    (tmp_path / "a.png").write_bytes(photo())
    assert gateway.post(str(tmp_path / "a.png")).json()["code"] == "bad_image"


@pytest.mark.parametrize(("path", "status"), [("/v1/caption", 405), ("/nothing", 404)])
def test_an_unknown_route_has_the_same_error_shape(gateway, path, status):
    reply = gateway.get(path)
    assert (reply.status_code, reply.json()["code"]) == (status, "bad_request")


def test_health_and_readiness(gateway, library):
    assert gateway.get("/healthz").json() == {"status": "ok"}
    assert gateway.get("/readyz").json() == {"ready": True, "model": library.model}


def test_the_openapi_document_is_whole_and_true(gateway):
    reply = gateway.get("/openapi.json")
    paths, schemas = reply.json()["paths"], reply.json()["components"]["schemas"]
    assert {"/v1/caption", "/v1/chat/completions", "/v1/models", "/readyz"} <= set(paths)
    assert set(re.findall(r'"#/components/schemas/([^"]+)"', reply.text)) <= set(schemas)
    assert set(schemas["Caption"]["properties"]) == set(gateway.post(photo()).json())
    options = [parameter["name"] for parameter in paths["/v1/caption"]["post"]["parameters"]]
    assert options == ["max_words", "unique", "banned", "prefix", "beam_width", "detail"]


@pytest.mark.parametrize("path", ["/v1/chat/completions", "/v1/responses"])
def test_the_documents_examples_run(gateway, path):
    described = gateway.get("/openapi.json").json()["paths"][path]["post"]
    body = described["requestBody"]["content"]["application/json"]["example"]
    assert gateway.post(path=path, json=body).json()["caption"]["text"]
