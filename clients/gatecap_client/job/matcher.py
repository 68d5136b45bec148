"""Which photo a cell of a user's table names."""

import re
from collections.abc import Container, Iterator
from functools import cache
from pathlib import Path

from gatecap.files import absolute
from gatecap.images.names import folded
from gatecap_client.results import Photo

Key = tuple[str, ...]  # the parts of a path, case-folded


class Matcher:
    """A key is the end of a photo's path, with or without the suffix, in any letter case."""

    def __init__(self, keys: Container[Key]) -> None:
        self._keys = keys
        self._entries = cache(_entries)

    def keys_of(self, photo: Photo, origin: Path | None) -> Iterator[Key]:
        """The keys that name the photo, most exact first. Its name starts from `origin`."""
        path, own = absolute(photo.path), as_key(photo.name)
        for whole in (as_key(str(path)), as_key(str(path.parent / path.stem))):
            for key in (whole[start:] for start in range(len(whole))):
                # Where the photo 1.jpg exists, its row is not also for old/1.jpg.
                if key in self._keys and not (origin and key != own and self._exists(origin, key)):
                    yield key

    def _exists(self, path: Path, key: Key) -> bool:
        for part in key:
            if (name := self._entries(path).get(part)) is None:
                return False
            path /= name
        return path.is_file()


def as_key(cell: str) -> Key:
    return tuple(x for x in re.split(r"[\\/]", folded(cell.strip())) if x not in ("", ".", ".."))


def _entries(folder: Path) -> dict[str, str]:
    try:
        return {folded(path.name): path.name for path in folder.iterdir()}
    except OSError:
        return {}
