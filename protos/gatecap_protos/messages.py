"""Core's records as protobuf messages, and back."""

from collections.abc import Iterable
from dataclasses import asdict

import numpy as np

from gatecap import Caption, DetectedObject, Options, Word
from gatecap.records import Box, as_box
from gatecap_protos.v1 import caption_pb2 as pb

# The trailing metadata of a failed call that holds its `Error.code`.
ERROR_KEY = "gatecap-error"


def caption_to_message(caption: Caption, file_name: str = "") -> pb.CaptionResponse:
    return pb.CaptionResponse(file_name=file_name, truncated=caption.truncated, **caption.to_dict())


def caption_from_message(message: pb.CaptionResponse) -> Caption:
    words = tuple(
        Word(
            word.word,
            _as_written(word.gate) if word.HasField("gate") else None,
            _as_written(word.probability),
            word.is_object,
            _as_written(word.confidence) if word.HasField("confidence") else None,
            _box(word.box),
        )
        for word in message.words
    )
    return Caption(
        text=message.text,
        words=words,
        objects=tuple(
            DetectedObject(x.label, _as_written(x.score), _box(x.box)) for x in message.objects
        ),
        warnings=tuple(message.warnings),
        model=message.model,
        familiarity=_as_written(message.familiarity) if message.HasField("familiarity") else None,
        confidence=_as_written(message.confidence) if message.HasField("confidence") else None,
        sentence=message.sentence if message.HasField("sentence") else None,
        truncated=message.truncated,
    )


def options_to_message(options: Options) -> pb.Options:
    return pb.Options(**asdict(options))


def options_from_message(message: pb.Options) -> Options:
    return Options(**{field.name: value for field, value in message.ListFields()})


def _box(edges: Iterable[float]) -> Box | None:
    return as_box([_as_written(edge) for edge in edges])


def _as_written(value: float) -> float:
    """0.93 again, where 32 bits made it 0.9300000071."""
    return float(str(np.float32(value)))
