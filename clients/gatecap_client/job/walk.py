"""Finding the photos that the command line names."""

import os
import stat
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing
from io import BufferedIOBase
from pathlib import Path
from typing import cast

from gatecap import SetupError
from gatecap.images.formats import HEADER_SIZE, SUFFIXES, detect
from gatecap_client.escaping import printable
from gatecap_client.job.path_list import read_paths
from gatecap_client.job.state import STATE_FOLDER
from gatecap_client.results import Photo
from gatecap_client.tally import Tally

STDIN = "-"
# Folders where other programs keep thumbnails, copies and deleted files.
_HOUSEKEEPING = frozenset(
    {"$RECYCLE.BIN", ".AppleDouble", ".dtrash", ".git", ".thumbnails", "@eaDir", "__MACOSX"}
)
# Many start as a TIFF does, but all that a TIFF reader finds in them is a tiny preview.
_CAMERA_RAW = frozenset(
    {".3fr", ".arw", ".cr2", ".cr3", ".dng", ".erf", ".iiq", ".nef", ".nrw", ".orf", ".pef"}
    | {".raf", ".rw2", ".sr2", ".srw"}
)


def absolute(path: str | Path) -> Path:
    """With `..` worked out, but links left as the user named them."""
    return Path(os.path.normpath(Path(path).absolute()))


class Collection:
    """The photos under some paths.

    Names are relative to `base` if that is given, or to the folder if there is only one.
    Otherwise they are as typed, which keeps `a/1.jpg` and `b/1.jpg` apart.
    """

    def __init__(self, paths: Sequence[str], base: Path | None = None) -> None:
        self.paths = tuple(paths)
        if STDIN not in paths and not any(map(os.path.lexists, paths)):
            raise SetupError(f"{printable(paths[0])}: {_why_absent(Path(paths[0]))}")
        sole_folder = len(paths) == 1 and paths[0] != STDIN and is_folder(Path(paths[0]))
        self.folder = absolute(paths[0]) if sole_folder else None
        self._base = base or self.folder
        self.passed_over: Counter[str] = Counter()

    @property
    def origin(self) -> Path | None:
        """The folder that names start from. None if they are all absolute."""
        all_absolute = all(Path(path).is_absolute() for path in self.paths)
        return self._base or (None if all_absolute else Path.cwd())

    def __iter__(self) -> Iterator[Photo]:
        """Each photo once, however many ways lead to it."""
        with closing(Tally()) as seen:
            for path in self._given():
                if STATE_FOLDER in path.parts:
                    continue
                if is_folder(path):
                    yield from self._walk(path, seen)
                elif seen.add(str(_real(path.parent) / path.name)) == 1:
                    yield self._photo(path)

    def _given(self) -> Iterator[Path]:
        for path in self.paths:
            listed = read_paths(cast(BufferedIOBase, sys.stdin.buffer)) if path == STDIN else [path]
            yield from map(Path, listed)

    def _walk(self, root: Path, seen: Tally) -> Iterator[Photo]:
        """In order of name: a folder's own photos, then its sub-folders."""
        real_root, waiting = _real(root), [root]
        while waiting:
            folder = waiting.pop()
            real = _real(folder)
            if seen.add(str(real)) > 1:
                continue
            try:
                files, folders = _list(folder)
            except OSError as error:
                problem = f"the folder cannot be read: {str(error.strerror).lower()}"
                yield Photo(folder, self._name(folder), problem=problem)
                continue
            for name in files:
                if reason := _why_not_a_photo(folder / name):
                    self.passed_over[reason] += 1
                elif seen.add(str(real / name)) == 1:
                    yield self._photo(folder / name)
            for name in reversed(folders):
                if name in _HOUSEKEEPING or name.startswith(".Trash"):
                    self.passed_over["another program's folder"] += 1
                elif name != STATE_FOLDER and not _loops(folder / name, real, real_root):
                    waiting.append(folder / name)

    def _photo(self, path: Path) -> Photo:
        try:
            status = path.stat()
        except (OSError, ValueError):
            return Photo(path, self._name(path))  # Reading it will name the cause.
        return Photo(path, self._name(path), f"{status.st_size} {status.st_mtime_ns}")

    def _name(self, path: Path) -> str:
        return Path(os.path.relpath(path, self._base) if self._base else path).as_posix()


def _why_absent(path: Path) -> str:
    try:
        path.lstat()
    except PermissionError:
        return "permission denied"
    except (OSError, ValueError):
        pass
    return "there is no such file or folder"


def _list(folder: Path) -> tuple[list[str], list[str]]:
    files: list[str] = []
    folders: list[str] = []
    with os.scandir(folder) as entries:
        for entry in entries:
            (folders if is_folder(entry) else files).append(entry.name)
    files.sort()
    folders.sort()
    return files, folders


def is_folder(entry: Path | os.DirEntry[str]) -> bool:
    try:
        return entry.is_dir()
    except OSError:
        return False


def _real(path: Path) -> Path:
    try:
        return Path(os.path.realpath(path))
    except ValueError:  # A NUL in a listed path.
        return path


def _loops(folder: Path, real_parent: Path, real_root: Path) -> bool:
    """Whether this is a link back up, or to a folder that will be met under its own name."""
    target = _real(folder)
    if target == real_parent / folder.name:
        return False
    above = real_parent.is_relative_to(target) or real_root.is_relative_to(target)
    return above or target.is_relative_to(real_root)


def _why_not_a_photo(path: Path) -> str | None:
    """A file named as a photo is tried whatever it holds, so that a broken one is reported."""
    suffix = path.suffix.lower()
    if suffix in _CAMERA_RAW:
        return "camera raw"
    named_as_photo = suffix in SUFFIXES and not path.name.startswith("._")
    return None if named_as_photo or holds_image(path) else "not an image"


def holds_image(path: Path) -> bool:
    try:
        if not stat.S_ISREG(path.stat().st_mode):
            return False
        with path.open("rb") as file:
            return detect(file.read(HEADER_SIZE)) is not None
    except OSError:
        return False
