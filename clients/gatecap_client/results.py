"""A photo of a job, what came of it, and what a person made of that."""

import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

from gatecap import Caption, Word
from gatecap.text.tokenizer import spaced_out

# "kept" is still to be judged: text that was found in the user's files, or had a word replaced.
ReviewState = Literal["accepted", "corrected", "rejected", "kept"]
# On the review page, by editing the output, by deleting a row of it, or through --from.
ReviewSource = Literal["page", "edit", "deletion", "import"]


@dataclass(frozen=True)
class Photo:
    path: Path
    name: str  # the record's `file_name`
    stamp: str = ""  # its size and modification time
    problem: str | None = None  # why there is no use in trying it
    prefix: str = ""  # its own opening words, from --prefixes


@dataclass(frozen=True)
class Review:
    """A person's word on a caption. It outranks any model's."""

    state: ReviewState
    text: str
    source: ReviewSource

    @property
    def is_from_file(self) -> bool:
        return self.source in ("edit", "deletion")

    def apply(self, caption: Caption | None) -> Caption:
        caption = caption or Caption("", (), (), (), "")
        # A person's words are already as a person would write them.
        sentence = None if caption.sentence is None else self.text
        if self.text and self.text == caption.text:
            caption = replace(caption, sentence=sentence) if self.state == "corrected" else caption
            return caption if self.state == "kept" else replace(caption, warnings=())
        words = tuple(Word(word, None, 1.0, False) for word in spaced_out(self.text).split())
        objects = caption.objects if self.text else ()
        warnings = caption.warnings if self.state == "kept" else ()
        return Caption(
            self.text,
            words,
            objects,
            warnings,
            caption.model,
            caption.familiarity,
            sentence=sentence,
        )


@dataclass(frozen=True)
class Result:
    """A caption or an error. It has both if a photo that was captioned can no longer be read."""

    photo: Photo
    caption: Caption | None = None
    error: str | None = None
    thumbnail: bytes | None = None  # WebP
    digest: str = ""  # the photo's SHA-256
    review: Review | None = None

    def reviewed(self) -> "Result":
        """With the person's caption in place of the model's."""
        return replace(self, caption=self.review.apply(self.caption)) if self.review else self

    def to_dict(self) -> dict[str, Any]:
        fields = {"file_name": self.photo.name, **(self.caption.to_dict() if self.caption else {})}
        if self.error:
            fields["error"] = self.error
        if self.review:
            fields["review_state"] = self.review.state
        return fields


def _mean_probability(caption: Caption) -> float:
    """The geometric mean over the words, so that long captions are not held back."""
    if not caption.words:
        return 0
    return float(math.prod(word.probability for word in caption.words) ** (1 / len(caption.words)))


def sureness(caption: Caption | None) -> float:
    """The order of "doubtful first": errors, then captions with a warning, then the rest."""
    if caption is None:
        return -4
    if (score := caption.confidence) is None:
        familiarity = 1 if caption.familiarity is None else caption.familiarity
        score = _mean_probability(caption) * familiarity
    return score - (2 if caption.warnings else 0)
