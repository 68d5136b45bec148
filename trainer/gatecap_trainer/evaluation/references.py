"""Reference captions by photo."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from gatecap.errors import SetupError
from gatecap.text.vocabulary import split_words
from gatecap_trainer.readers.by_photo import read_by_photo
from gatecap_trainer.readers.fields import SENTENCE_FIELDS, field
from gatecap_trainer.readers.photo_index import Photo, PhotoIndex
from gatecap_trainer.readers.sentences import sentence_in
from gatecap_trainer.readers.text import tidy


@dataclass(frozen=True)
class References:
    """What each photo's caption is held to: people's captions, or the names of its subject."""

    index: PhotoIndex[list[str]]
    kind: str = "references"  # for messages

    def for_photo(self, relative_path: str) -> list[str] | None:
        return self.index.get(Photo(relative_path))


def read_references(path: Path) -> References:
    """Read a COCO captions file, JSON by photo, or rows or records of a photo and its caption."""
    captions: dict[Photo, list[str]] = defaultdict(list)
    for photo, record in read_by_photo(path, SENTENCE_FIELDS):
        value = field(record, *SENTENCE_FIELDS)
        for text in map(sentence_in, value if isinstance(value, list) else [value]):
            if not isinstance(text, str):
                raise SetupError(
                    f'{path}, photo "{photo}": expected a "caption" and found {str(text)[:40]}. '
                    "Pass a file of reference captions."
                )
            if split_words(text):
                captions[photo].append(tidy(text))
    if not captions:
        raise SetupError(f"{path} holds no captions. Pass a file of reference captions.")
    return References(PhotoIndex(path, captions))
