"""JSON and JSON Lines, whole or streamed, with errors that name the line."""

import json
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import ijson

from gatecap.errors import SetupError
from gatecap_trainer.readers.text import format_suffix, whole_lines

_LINES_SUFFIXES = (".jsonl", ".ndjson")


class Item(NamedTuple):
    line: int
    value: Any
    key: str | None  # what it stands under, if the file is one object
    in_list: bool


def is_json_lines(path: Path, head: Sequence[str]) -> bool:
    lines = [line.strip() for line in whole_lines(head) if line.strip()]
    if len(lines) > 1:
        try:
            json.loads(lines[0])
        except (ValueError, RecursionError):
            return format_suffix(path) in _LINES_SUFFIXES and lines[0] not in ("[", "{")
        return True
    return format_suffix(path) in _LINES_SUFFIXES and not "".join(lines).startswith("[")


def json_lines(path: Path, lines: Iterable[str]) -> Iterator[tuple[int, Any]]:
    """Each value with its line number."""
    for number, line in enumerate(lines, 1):
        if line.strip():
            yield number, _parse(path, line.rstrip(), number)


def parse_json(path: Path, text: str) -> Any:
    """The value of a JSON file, or the list of the values of a JSON Lines file."""
    if not text.strip():
        raise SetupError(f"{path} is empty. Check that it is the right file.")
    if is_json_lines(path, [f"{line}\n" for line in text.lstrip().split("\n", 20)[:20]]):
        return [value for _, value in json_lines(path, text.split("\n"))]
    return _parse(path, text, 1)


def stream_items(path: Path, pieces: Iterable[str]) -> Iterator[Item]:
    """The items of a list; or an object's values, with those that are lists taken item by item."""
    source = _PieceReader(pieces)
    key, depth, builder = None, 0, ijson.ObjectBuilder()
    try:
        events = ijson.basic_parse(source)
        in_list = next(events)[0] == "start_array"
        for event, value in events:
            if depth == 0 and event == "map_key":
                key = value
            elif depth == 0 and event == "start_array" and not in_list:
                in_list = True
            elif depth == 0 and event.startswith("end_"):
                in_list = False
            else:
                builder.event(event, value)
                depth += event.startswith("start_") - event.startswith("end_")
                if depth == 0:
                    yield Item(source.line, builder.value, key, in_list)
                    builder = ijson.ObjectBuilder()
    except (ijson.JSONError, UnicodeError) as error:
        cause = str(error).splitlines()[0].rstrip(".")
        raise _invalid(f"{path}, line {source.line}", cause) from error


class _PieceReader:
    """Hands ijson one piece at a time, so that `line` is the line it is parsing."""

    def __init__(self, pieces: Iterable[str]) -> None:
        self._pieces = filter(None, pieces)
        self._line_ended = False
        self.line = 1

    def read(self, size: int) -> bytes:
        if size == 0 or (piece := next(self._pieces, None)) is None:
            return b""
        self.line += self._line_ended
        self._line_ended = piece.endswith("\n")
        return piece.encode()


def _parse(path: Path, text: str, first_line: int) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        where = f"{path}, line {first_line + error.lineno - 1}, column {error.colno}"
        raise _invalid(where, error.msg) from error
    except (ValueError, RecursionError) as error:
        raise _invalid(str(path), "a number is too long or the nesting too deep") from error


def _invalid(where: str, cause: str) -> SetupError:
    return SetupError(f"{where}: not valid JSON ({cause}). Correct it, or export the file again.")
