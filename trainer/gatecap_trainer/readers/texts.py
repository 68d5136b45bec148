"""All of a command's sentences, from files and folders, with where each came from."""

from array import array
from bisect import bisect_right
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from statistics import mode
from typing import NamedTuple

from gatecap.errors import SetupError
from gatecap.text.encoding import is_code_page
from gatecap_trainer.readers.formats import JSON_SUFFIXES, TABLE_SUFFIXES, format_suffix
from gatecap_trainer.readers.sentences import sentences_in
from gatecap_trainer.readers.text import Decoded, decode

# A data set often has each caption twice, in a sidecar and in a table. The first group found wins.
_SUFFIXES_IN_A_FOLDER = (".txt", ".caption"), TABLE_SUFFIXES + JSON_SUFFIXES


class TextFile(NamedTuple):
    path: Path
    given_as: Path  # itself, or its folder
    encoding: str
    places: range  # of its sentences in `Texts.sentences`


@dataclass(frozen=True)
class Texts:
    sentences: list[str] = field(default_factory=list)  # as written, in order, repeats included
    files: list[TextFile] = field(default_factory=list)
    line_numbers: "array[int]" = field(default_factory=lambda: array("L"))

    def origin(self, place: int) -> tuple[Path, int]:
        """The file and line of `sentences[place]`."""
        file = self.files[bisect_right(self.files, place, key=lambda file: file.places.stop)]
        return file.path, self.line_numbers[place]


def read_texts(
    paths: Iterable[Path], column: str | None = None, encoding: str | None = None
) -> Texts:
    """Each file's encoding is detected, unless `encoding` names it."""
    texts = Texts()
    for given in paths:
        before = len(texts.sentences)
        files = _files_in(given) if given.is_dir() else [given]
        for path, (text, used) in zip(files, _decode_all(files, encoding), strict=True):
            start = len(texts.sentences)
            for number, sentence in sentences_in(path, text, column):
                texts.sentences.append(sentence)
                texts.line_numbers.append(number)
            texts.files.append(TextFile(path, given, used, range(start, len(texts.sentences))))
        if len(texts.sentences) == before:
            raise SetupError(
                f"{given} holds no sentences. Give one a line, a table, JSON Lines, a JSON list, "
                "JSON by photo, or a COCO or Karpathy file."
            )
    return texts


def _decode_all(files: list[Path], encoding: str | None) -> list[Decoded]:
    """One caption is too short to tell code pages apart, so a folder's files vote on theirs."""
    decoded = [decode(path, encoding) for path in files]
    usual = mode([x.encoding for x in decoded if is_code_page(x.encoding)] or [""])
    return [
        decode(path, usual) if is_code_page(x.encoding) and x.encoding != usual else x
        for path, x in zip(files, decoded, strict=True)
    ]


def _files_in(folder: Path) -> list[Path]:
    visible = sorted(
        path
        for path in folder.rglob("*")
        if not any(part.startswith(".") for part in path.relative_to(folder).parts)
    )
    for suffixes in _SUFFIXES_IN_A_FOLDER:
        if found := [x for x in visible if format_suffix(x) in suffixes and not x.is_dir()]:
            return found
    raise SetupError(f"{folder} holds no .txt, .caption, CSV, TSV or JSON file. Check the path.")
