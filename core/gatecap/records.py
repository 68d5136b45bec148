"""The result of captioning one photo, the same on every interface."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any, Self


@dataclass(frozen=True)
class Word:
    """One word of a caption.

    `gate` is the weight that the decoder gave the image at this step, from 0 to 1, or None for a
    model with no gate. It is not a confidence: that is `probability`.
    """

    word: str
    gate: float | None
    probability: float
    is_object: bool


@dataclass(frozen=True)
class DetectedObject:
    label: str
    score: float


@dataclass(frozen=True)
class Caption:
    """`familiarity` runs from 0 to 1: how near the photo is to what the model learnt from. It is
    None for a model that does not measure it.
    """

    text: str
    words: tuple[Word, ...]
    objects: tuple[DetectedObject, ...]
    warnings: tuple[str, ...]
    model: str
    familiarity: float | None = None

    def to_dict(self) -> dict[str, Any]:
        """The record as JSON has it."""
        return {
            "text": self.text,
            "words": [asdict(word) for word in self.words],
            "objects": [asdict(found) for found in self.objects],
            "warnings": list(self.warnings),
            "model": self.model,
            "familiarity": self.familiarity,
        }

    @classmethod
    def from_dict(cls, record: Mapping[str, Any]) -> Self:
        """Read a JSON record, passing over fields that this release does not know."""
        return cls(
            text=record["text"],
            words=tuple(
                Word(word["word"], word["gate"], word["probability"], word["is_object"])
                for word in record["words"]
            ),
            objects=tuple(
                DetectedObject(found["label"], found["score"]) for found in record["objects"]
            ),
            warnings=tuple(record["warnings"]),
            model=record["model"],
            familiarity=record.get("familiarity"),
        )
