import json

import pytest
from pydantic import TypeAdapter

from gatecap import Caption, DetectedObject, Word
from gatecap_protos.messages import caption_from_message, caption_to_message

BOX = (0.0, 0.3, 0.8, 0.9)
PLAIN = Caption("lion", (Word("lion", 0.9, 0.7, True),), (DetectedObject("lion", 0.9),), (), "m")
FULL = Caption(
    "a lion",
    (Word("a", None, 0.5, False), Word("lion", 0.99, 0.7, True, 0.0, BOX)),
    (DetectedObject("lion", 0.98, BOX),),
    ("a warning",),
    "m",
    familiarity=0.6,
    confidence=0.0,
    sentence="A lion.",
)


@pytest.mark.parametrize("caption", [PLAIN, FULL])
def test_a_record_is_the_same_in_json_the_proto_and_the_http_schema(caption):
    record = json.loads(json.dumps(caption.to_dict()))
    assert record == caption.to_dict() == TypeAdapter(Caption).dump_python(caption, mode="json")
    assert Caption.from_dict(record) == caption
    assert caption_from_message(caption_to_message(caption)) == caption


def test_json_without_the_later_fields_loads():
    record = {
        "text": "lion",
        "words": [{"word": "lion", "gate": 0.9, "probability": 0.7, "is_object": True}],
        "objects": [{"label": "lion", "score": 0.9}],
        "warnings": [],
        "model": "m",
    }
    assert Caption.from_dict(record) == PLAIN
