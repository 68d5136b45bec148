"""How a text file is laid out. Its suffix decides."""

import re
from collections.abc import Callable, Sequence
from enum import Enum, auto
from pathlib import Path

from gatecap_trainer.readers.text import format_suffix

_JSON_OPENING = re.compile(r'\s*(\{\s*"|\[\s*[{"])')


class Layout(Enum):
    LINES = auto()
    TABLE = auto()
    JSON = auto()


LAYOUTS = {
    **dict.fromkeys((".csv", ".tsv", ".tab"), Layout.TABLE),
    **dict.fromkeys((".json", ".jsonl", ".ndjson"), Layout.JSON),
}


def layout_of(path: Path, head: Sequence[str], is_table: Callable[[], bool]) -> Layout:
    """`head` is the file's start, and `is_table` tells whether that is a table's.

    They are asked only where the suffix says nothing, as for a pipe or Flickr8k's captions.txt,
    whose columns or braces would otherwise be learnt as words.
    """
    if layout := LAYOUTS.get(format_suffix(path)):
        return layout
    if _JSON_OPENING.match("".join(head)):
        return Layout.JSON
    return Layout.TABLE if is_table() else Layout.LINES
