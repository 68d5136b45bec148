"""Finding the photos that the command line names."""

import os
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing
from io import BufferedIOBase
from pathlib import Path
from typing import cast

from gatecap import SetupError
from gatecap.files import absolute, cause_of
from gatecap.images.walk import Walk, is_folder
from gatecap_client.disk_counter import DiskCounter
from gatecap_client.escaping import printable
from gatecap_client.job.identity import stamp_of
from gatecap_client.job.path_list import read_paths
from gatecap_client.results import Photo

STDIN = "-"


class Collection:
    """The photos under some paths.

    Names are relative to `base` if that is given, or to the folder if there is only one.
    Otherwise they are as typed, which keeps `a/1.jpg` and `b/1.jpg` apart.
    """

    def __init__(
        self, paths: Sequence[str], base: Path | None = None, exclude: Sequence[str] = ()
    ) -> None:
        self.paths = tuple(paths)
        if STDIN not in paths and not any(map(os.path.lexists, paths[1:])):
            _require(Path(paths[0]))
        sole_folder = len(paths) == 1 and paths[0] != STDIN and is_folder(Path(paths[0]))
        self.folder = absolute(paths[0]) if sole_folder else None
        self._base = base or self.folder
        self._exclude = exclude
        self._walk = Walk()

    @property
    def passed_over(self) -> Counter[str]:
        return self._walk.passed_over

    @property
    def origin(self) -> Path | None:
        """The folder that names start from. None if they are all absolute."""
        all_absolute = all(Path(path).is_absolute() for path in self.paths)
        return self._base or (None if all_absolute else Path.cwd())

    def __iter__(self) -> Iterator[Photo]:
        """Each photo once, however many ways lead to it."""
        with closing(DiskCounter()) as seen:
            self._walk = Walk(self._exclude, lambda key: seen.add(key) == 1)
            for given in self._given():
                for path, problem in self._walk.photos(given):
                    yield Photo(path, self._name(path), "" if problem else stamp_of(path), problem)

    def _given(self) -> Iterator[Path]:
        for path in self.paths:
            listed = read_paths(cast(BufferedIOBase, sys.stdin.buffer)) if path == STDIN else [path]
            yield from map(Path, listed)

    def _name(self, path: Path) -> str:
        try:
            return Path(os.path.relpath(path, self._base) if self._base else path).as_posix()
        except ValueError:  # Windows has no relative path to another drive or a share.
            return absolute(path).as_posix()


def _require(path: Path) -> None:
    try:
        path.lstat()
    except (OSError, ValueError) as error:
        raise SetupError(f"{printable(str(path))}: {cause_of(error, path)}") from error
