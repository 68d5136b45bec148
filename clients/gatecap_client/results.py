"""A photo of a job, what came of it, and what a person made of that."""

import math
from dataclasses import dataclass, replace
from difflib import SequenceMatcher
from pathlib import Path
from typing import Any, Literal

from gatecap import Caption, DetectedObject, Word
from gatecap.text.tokenizer import SCRIPT_TOKENIZER, spaced_out

# "kept" is still to be judged: text that was found in the user's files, or had a word replaced.
ReviewState = Literal["accepted", "corrected", "rejected", "kept"]
# On the review page, by editing the output, by deleting a row of it, or through --from.
ReviewSource = Literal["page", "edit", "deletion", "import"]
NO_CAPTION = Caption("", (), (), (), "")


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
    keywords: tuple[str, ...] | None = None  # in place of the model's objects

    def __post_init__(self) -> None:
        if self.keywords is not None:  # JSON gives a list.
            object.__setattr__(self, "keywords", tuple(self.keywords))

    @property
    def is_from_file(self) -> bool:
        return self.source in ("edit", "deletion")

    def apply(self, caption: Caption | None) -> Caption:
        """`reviewed` in gatecap/display/photo.js does the same on a page."""
        caption = caption or NO_CAPTION
        is_open = self.state == "kept"
        warnings = caption.warnings if is_open else ()
        caption = replace(caption, objects=self._objects(caption), warnings=warnings)
        # A person's words are already as a person would write them.
        sentence = None if caption.sentence is None else self.text
        if self.text and self.text == caption.text:
            return replace(caption, sentence=sentence) if self.state == "corrected" else caption
        if is_open and not self.is_from_file and caption.words:
            return _reworded(caption, self.text)
        words = tuple(Word(word, None, 1.0, False) for word in spaced_out(self.text).split())
        return replace(caption, text=self.text, sentence=sentence, words=words, confidence=None)

    def _objects(self, caption: Caption) -> tuple[DetectedObject, ...]:
        if self.keywords is None:
            # A correction that takes words back vouches only for the objects that it names.
            words = _spaced(self.text)
            if self.state == "corrected" and {*_spaced(caption.text).split()} - {*words.split()}:
                forms = (
                    (x, (_spaced(x.label + end) for end in ("", "s", "es")))
                    for x in caption.objects
                )
                return tuple(x for x, names in forms if any(name in words for name in names))
            return caption.objects if self.text else ()
        found = {x.label: x for x in caption.objects}
        objects = (found.get(label, DetectedObject(label, 1)) for label in self.keywords)
        return tuple(x if self.state == "kept" else replace(x, score=1) for x in objects)


def _spaced(text: str) -> str:
    return f" {' '.join(SCRIPT_TOKENIZER.split(text))} "


def _reworded(caption: Caption, text: str) -> Caption:
    """The caption with a word replaced in its text or sentence. The others keep their marks."""

    def likeness(form: str) -> float:
        return SequenceMatcher(None, form, text).ratio()

    old, new = [word.word for word in caption.words], SCRIPT_TOKENIZER.split(text)
    gate = None if caption.words[0].gate is None else 0.0  # A person's word is not from the image.
    words = [Word(word, gate, 1.0, False) for word in new]
    for start, at, size in SequenceMatcher(None, old, new).get_matching_blocks():
        words[at : at + size] = caption.words[start : start + size]
    is_sentence = likeness(caption.sentence or "") > likeness(caption.text)
    plain = SCRIPT_TOKENIZER.join(new) if is_sentence else text
    return replace(caption, text=plain, sentence=caption.sentence and text, words=tuple(words))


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
        """The result with the person's caption in place of the model's."""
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
