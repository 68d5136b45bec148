"""A file's text as lines, a table or JSON. Its suffix decides."""

import json
import re
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from gatecap.errors import SetupError
from gatecap_trainer.readers.tables import Table, read_table

TABLE_SUFFIXES = (".csv", ".tsv", ".tab")
JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
_JSON_OPENING = re.compile(r'\s*(\{\s*"|\[\s*[{"])')
_VALUE_START = re.compile(r"\S")
_HEAD_LINES = 50


class Json(NamedTuple):
    value: Any  # for JSON Lines, the list of its values
    lines: list[int]  # of each of those values; empty for one document


def parse(
    path: Path, text: str, names: Collection[str], is_table: Callable[[list[str]], bool]
) -> list[str] | Table | Json:
    """A table's header is the row with one of `names`.

    `is_table` gets the first lines, only where the suffix says nothing: in a pipe or Flickr8k's
    captions.txt, columns or braces would otherwise be learnt as words.
    """
    suffix = format_suffix(path)
    if not text.strip():
        return []
    if suffix in TABLE_SUFFIXES:
        return read_table(path, text, names)
    if suffix in JSON_SUFFIXES or _JSON_OPENING.match(text):
        return parse_json(path, text)
    lines = text.split("\n")
    return read_table(path, text, names) if is_table(lines[:_HEAD_LINES]) else lines


def parse_json(path: Path, text: str) -> Json:
    found = list(_values(path, text))
    if not found:
        raise SetupError(f"{path} is empty. Check that it is the right file.")
    is_record = format_suffix(path) in (".jsonl", ".ndjson") and not isinstance(found[0][1], list)
    if len(found) == 1 and not is_record:
        return Json(found[0][1], [])
    return Json([value for _, value in found], [line for line, _ in found])


def format_suffix(path: Path) -> str:
    """The suffix that names the format: ".csv" for "Captions.CSV.gz"."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def _values(path: Path, text: str) -> Iterator[tuple[int, Any]]:
    """The text's JSON values, each with the line that it starts on."""
    decoder, line, start, end = json.JSONDecoder(), 1, 0, 0
    advice = "Correct it, or export the file again."
    while found := _VALUE_START.search(text, end):
        line, start = line + text.count("\n", start, found.start()), found.start()
        try:
            value, end = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            # In JSON Lines, a line that is cut short fails only on the next.
            within = f" in the value from line {line}" if 1 < line < error.lineno else ""
            raise SetupError(
                f"{path}, line {error.lineno}, column {error.colno}: not valid JSON "
                f"({error.msg}{within}). {advice}"
            ) from error
        except (ValueError, RecursionError) as error:
            raise SetupError(
                f"{path}: not valid JSON (a number is too long or the nesting too deep). {advice}"
            ) from error
        yield line, value
