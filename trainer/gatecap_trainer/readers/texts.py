"""All of a command's sentences, from files and folders, with where each came from."""

from array import array
from bisect import bisect_right
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from statistics import mode
from typing import NamedTuple

from gatecap.errors import SetupError
from gatecap.text.encoding import is_code_page
from gatecap_trainer.readers.layouts import LAYOUTS
from gatecap_trainer.readers.sentences import no_sentences, numbered_sentences
from gatecap_trainer.readers.text import format_suffix, open_text

# A data set often has each caption twice, in a sidecar and in a table. The first group found wins.
_SUFFIXES_IN_A_FOLDER = (".txt", ".caption"), tuple(LAYOUTS)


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
        encodings: Mapping[Path, str | None] = {given: encoding}
        if given.is_dir():
            files = _files_in(given)
            encodings = dict.fromkeys(files, encoding) if encoding else _encodings_of(files)
        for path in encodings:
            start = len(texts.sentences)
            with open_text(path, encodings[path]) as file:
                for number, sentence in numbered_sentences(path, file.pieces, column):
                    texts.sentences.append(sentence)
                    texts.line_numbers.append(number)
            places = range(start, len(texts.sentences))
            texts.files.append(TextFile(path, given, file.encoding, places))
        if len(texts.sentences) == before:
            raise no_sentences(given)
    return texts


def _encodings_of(files: list[Path]) -> dict[Path, str]:
    """One caption is too short to tell code pages apart, so a folder's files vote on theirs."""
    guesses = {}
    for path in files:
        with open_text(path) as file:
            guesses[path] = file.encoding
    code_pages = {path: guess for path, guess in guesses.items() if is_code_page(guess)}
    return guesses | dict.fromkeys(code_pages, mode(code_pages.values()) if code_pages else "")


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
