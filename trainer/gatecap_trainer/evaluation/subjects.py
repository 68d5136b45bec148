"""Whether a caption names what its photo shows."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from gatecap.errors import SetupError
from gatecap.text.tokenizer import SCRIPT_TOKENIZER, is_character
from gatecap.text.vocabulary import split_words
from gatecap_trainer.evaluation.references import References
from gatecap_trainer.evaluation.right_words import plain, with_plurals
from gatecap_trainer.readers.by_photo import read_by_photo
from gatecap_trainer.readers.fields import field, quoted
from gatecap_trainer.readers.photo_index import Photo, PhotoIndex
from gatecap_trainer.readers.text import tidy

_SUBJECT_FIELDS = ("name", "subject", "label")
_SYNONYM_FIELDS = ("synonyms", "synonym")


def names_subject(caption: str, names: Sequence[str]) -> bool:
    """Whether it holds the first name, that name's last word, or the whole of another name.

    A plural counts, and spaces and hyphens do not matter.
    """
    phrases = [_words(name) for name in names]
    last_words = [] if is_character(phrases[0][-1]) else [phrases[0][-1:]]
    wanted = {
        "".join([*phrase[:-1], last]).replace("-", "")
        for phrase in (*phrases, *last_words)
        for last in with_plurals(phrase[-1])
    }
    words = [word.replace("-", "") for word in _words(caption)]
    return any(
        "".join(words[start:end]) in wanted
        for start, word in enumerate(words)
        if word not in ("a", "an")  # "a corn" is no acorn
        for end in range(start + 1, len(words) + 1)
    )


def read_subjects(path: Path) -> References:
    """Each photo's subject and then its synonyms, from a row for each photo."""
    names: dict[Photo, list[str]] = defaultdict(list)
    for photo, record in read_by_photo(path, _SUBJECT_FIELDS + _SYNONYM_FIELDS):
        own, name = names[photo], tidy(str(field(record, *_SUBJECT_FIELDS) or ""))
        if not split_words(name):
            raise SetupError(f'{path}, photo "{photo}": no "name" under {quoted(record)}. Add one.')
        if own and _words(own[0]) != _words(name):
            raise SetupError(
                f'{path}: "{photo}" is already "{own[0]}", and now "{name}". '
                "Keep one name for each photo, and put others under its synonyms."
            )
        synonyms = re.split("[|;,]", str(field(record, *_SYNONYM_FIELDS) or ""))
        own += [name, *(tidy(x) for x in synonyms if split_words(x))]
    if not names:
        raise SetupError(f"{path} lists no photos. Add a row for each.")
    return References(PhotoIndex(path, names), "subjects")


def _words(text: str) -> list[str]:
    return [plain(word) for word in SCRIPT_TOKENIZER.split(text)]
