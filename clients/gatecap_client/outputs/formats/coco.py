"""COCO's format for results, as pycocotools reads it."""

import json
import logging
import re
from collections.abc import Iterator
from contextlib import closing
from pathlib import PurePosixPath

from gatecap_client.disk_counter import DiskCounter
from gatecap_client.escaping import json_line
from gatecap_client.outputs.formats.base import NAME, Contents, Row, RowFormat
from gatecap_client.outputs.formats.reading import json_rows
from gatecap_client.results import Result

log = logging.getLogger(__name__)


class Coco(RowFormat):
    appends = False
    text_key = "caption"

    def row(self, result: Result) -> Row:
        return dict(sorted(super().row(result).items()))

    def read(self, data: bytes) -> Iterator[Row]:
        """An id is kept only if it is the user's own."""
        for row in json_rows(data):
            if row.get("image_id") in _ids(str(row.get(NAME))):
                del row["image_id"]
            yield row

    def document(self, contents: Contents) -> Iterator[bytes]:
        """Ids are given last, so that they do not depend on the order of the photos."""
        with closing(DiskCounter()) as wanted:
            for entry in _entries(contents):
                for choice in set(_ids(entry.get(NAME, ""))):
                    wanted.add(repr(choice))
            moved, separator = 0, b"\n"
            yield b"["
            for entry in _entries(contents):
                name = entry.get(NAME, "")
                usual, *_ = choices = _ids(name)
                image_id = next((x for x in choices if wanted[repr(x)] == 1), name)
                moved += image_id != usual
                yield separator + json_line({"image_id": image_id, **entry}).rstrip()
                separator = b",\n"
            yield b"\n]\n"
        if moved:
            log.warning(
                "%d photos would share an image_id, so each has its stem or file name as its id.",
                moved,
            )


def _entries(contents: Contents) -> Iterator[dict[str, str]]:
    return map(json.loads, filter(None, contents()))


def _ids(name: str) -> list[int | str]:
    """A photo's possible ids, best first: the number that ends the stem, the stem, the name."""
    stem = PurePosixPath(name).stem
    number = re.search(r"[0-9]+\Z", stem)
    return [int(number[0]), stem, name] if number else [stem, name]
