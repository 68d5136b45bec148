"""The result of captioning one photo, the same on every interface."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

UNFAMILIAR_WARNING = "the photo is unlike the training text, so the caption is a guess"
DOUBTFUL_WARNING = "the model doubts its caption, so it is a guess"

# Left, top, right and bottom, from 0 to 1, in the upright photo.
Box = tuple[float, float, float, float]


@dataclass(frozen=True)
class Word:
    """One word of a caption.

    `gate` is the weight that the decoder gave the image at this step, from 0 to 1, or None for a
    model with no gate. `probability` is the decoder's for this word. `confidence` is the chance
    that the word is true of the photo, and `box` is where: left, top, right and bottom, from 0
    to 1. Both are None for words like "a", and for a model that cannot give them.
    """

    word: str
    gate: float | None
    probability: float
    is_object: bool
    confidence: float | None = None
    box: Box | None = None


@dataclass(frozen=True)
class DetectedObject:
    label: str
    score: float
    box: Box | None = None


@dataclass(frozen=True)
class Caption:
    """`familiarity` runs from 0 to 1: how near the photo is to what the model learnt from.
    `confidence` is the chance that all that the caption says is true of the photo. Each
    is None for a model that does not measure it. `sentence` is `text` as a person would write it,
    with capitals and punctuation, or None for a model of format 1. `truncated` is whether
    `max_words` made the caption shorter than it would have been.
    """

    text: str
    words: tuple[Word, ...]
    objects: tuple[DetectedObject, ...]
    warnings: tuple[str, ...]
    model: str
    familiarity: float | None = None
    confidence: float | None = None
    sentence: str | None = None
    # It describes the request and not the photo, so JSON and pydantic's schema leave it out.
    truncated: bool = field(default=False, compare=False, metadata={"exclude": True})

    def to_dict(self) -> dict[str, Any]:
        """The record as JSON has it."""
        return {
            "text": self.text,
            "sentence": self.sentence,
            "words": [_to_json(word) for word in self.words],
            "objects": [_to_json(found) for found in self.objects],
            "warnings": list(self.warnings),
            "model": self.model,
            "familiarity": self.familiarity,
            "confidence": self.confidence,
        }

    @classmethod
    def from_dict(cls, record: Mapping[str, Any]) -> Self:
        """Read a JSON record, passing over fields that this release does not know."""
        return cls(
            text=record["text"],
            words=tuple(
                Word(
                    word["word"],
                    word["gate"],
                    word["probability"],
                    word["is_object"],
                    word.get("confidence"),
                    as_box(word.get("box")),
                )
                for word in record["words"]
            ),
            objects=tuple(
                DetectedObject(found["label"], found["score"], as_box(found.get("box")))
                for found in record["objects"]
            ),
            warnings=tuple(record["warnings"]),
            model=record["model"],
            familiarity=record.get("familiarity"),
            confidence=record.get("confidence"),
            sentence=record.get("sentence"),
        )


def as_box(edges: Sequence[float] | None) -> Box | None:
    if not edges:
        return None
    left, top, right, bottom = edges
    return left, top, right, bottom


def _to_json(part: Word | DetectedObject) -> dict[str, Any]:
    return vars(part) | {"box": part.box and list(part.box)}
