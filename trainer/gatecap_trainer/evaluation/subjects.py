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
from gatecap_trainer.readers.fields import places, quoted
from gatecap_trainer.readers.photo_index import ID_FIELDS, NAME_FIELDS, Photo, PhotoIndex
from gatecap_trainer.readers.tables import Row, read_table
from gatecap_trainer.readers.text import read_text, tidy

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
    """From rows of a photo, its subject's name and any synonyms, to the name and then those."""
    lines = [f"{line}\n" for line in read_text(path).split("\n")]
    table = read_table(path, lines, NAME_FIELDS + ID_FIELDS + _SUBJECT_FIELDS + _SYNONYM_FIELDS)
    photo_places = places(table.header, NAME_FIELDS) or places(table.header, ID_FIELDS)
    name_places = [at for key in _SUBJECT_FIELDS for at in places(table.header, [key])]
    if not photo_places or not name_places:
        found = f"the columns {quoted(table.header)}" if table.header else "no header"
        raise SetupError(f'{path} has {found}. Head its columns "file", "name" and "synonyms".')

    synonym_places = places(table.header, _SYNONYM_FIELDS)
    names: dict[Photo, list[str]] = defaultdict(list)
    for row in table.rows:
        photo, name = row.cell(photo_places[0]), tidy(row.cell(name_places[0]))
        if not photo or not split_words(name):
            lacks = "name" if photo else "photo"
            raise SetupError(f"{path}, line {row.line} has no {lacks}. Add it, or remove the line.")
        own = names[Photo.from_key(photo)]
        if own and _words(own[0]) != _words(name):
            raise SetupError(
                f'{path}, line {row.line}: "{photo}" is already "{own[0]}", and now "{name}". '
                "Keep one name for each photo, and put others under its synonyms."
            )
        own += [name, *_synonyms(row, synonym_places)]
    if not names:
        raise SetupError(f"{path} lists no photos. Add a row for each.")
    return References(PhotoIndex(path, names), "subjects")


def _synonyms(row: Row, columns: Sequence[int]) -> list[str]:
    parts = (tidy(part) for at in columns for part in re.split("[|;,]", row.cell(at)))
    return [part for part in parts if split_words(part)]


def _words(text: str) -> list[str]:
    return [plain(word) for word in SCRIPT_TOKENIZER.split(text)]
