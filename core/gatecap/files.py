"""Paths, atomic writes, checksums and the cache folder."""

import hashlib
import os
import shutil
import sys
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import platformdirs

from gatecap.errors import SetupError

STATE_FOLDER = ".gatecap"  # where a job keeps its state
DRAFT_PATTERN = f".gatecap-{'[0-9a-f]' * 12}.tmp"  # of the files that are still being written
# Unless long paths are switched on, Windows reports a longer path as missing.
_WINDOWS_MAX_PATH = 259
_WINDOWS_PAUSES = (0.05, 0.2, 0.5, 1)  # seconds


def absolute(path: str | Path) -> Path:
    """The absolute path, with `..` worked out but links left as the user named them."""
    return Path(os.path.normpath(Path(path).absolute()))


def cause_of(error: Exception, path: Path) -> str:
    """Why `path` could not be used, to end a message with."""
    if isinstance(error, FileNotFoundError):
        if sys.platform == "win32" and len(str(absolute(path))) > _WINDOWS_MAX_PATH:
            return "its path is too long for Windows, unless LongPathsEnabled is set"
        return "it is a broken link" if path.is_symlink() else "there is no such file or folder"
    cause = getattr(error, "strerror", None) or str(error)
    return cause[:1].lower() + cause[1:]


def cache_folder(*parts: str) -> Path:
    """A folder under GATECAP_CACHE, or else the platform's cache folder. Made if missing."""
    root = os.environ.get("GATECAP_CACHE") or platformdirs.user_cache_dir("gatecap")
    folder = Path(root, *parts).expanduser()
    with writing_cache(folder):
        folder.mkdir(parents=True, exist_ok=True)
    return folder


@contextmanager
def writing_cache(folder: Path, *errors: type[Exception]) -> Iterator[None]:
    """Name the cache, or a job would take an OSError for a failure to write its output."""
    caught: tuple[type[Exception], ...] = (OSError, *errors)
    try:
        yield
    except caught as error:
        raise SetupError(
            f"cannot write the cache in {folder}: {cause_of(error, folder)}. "
            "Make room there, or set GATECAP_CACHE to a folder that you can write."
        ) from error


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _hidden_sibling(path: Path) -> Path:
    # The name leaves out the target's, which may already be as long as a name can be.
    return path.with_name(f".gatecap-{uuid.uuid4().hex[:12]}.tmp")


def draft_for(path: Path) -> Path:
    """A draft's path that is always the same, so that a run clears what a killed one left."""
    path = path.resolve()
    return path.with_name(f".gatecap-{hashlib.sha256(os.fsencode(path.name)).hexdigest()[:12]}.tmp")


def _move(source: Path, target: Path) -> None:
    """Windows moves no open file, and virus scanners open each new one for a moment."""
    for pause in (*_WINDOWS_PAUSES, None):
        try:
            source.replace(target)
            return
        except PermissionError as error:
            if sys.platform != "win32":
                raise
            if pause is None:
                why = "It is open in another program, or read-only"
                raise PermissionError(error.errno, why, str(target)) from error
            time.sleep(pause)


@contextmanager
def atomic_file(path: Path, draft: Path | None = None) -> Iterator[Path]:
    """Yield a path to write. It becomes `path` only if the block ends without an error."""
    draft = draft or _hidden_sibling(path)
    try:
        yield draft
        with draft.open("rb+") as file:
            os.fsync(file.fileno())
        _move(draft, path)
    finally:
        draft.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with atomic_file(path) as draft:
        draft.write_text(text, encoding="utf-8")


@contextmanager
def atomic_folder(path: Path, draft: Path | None = None) -> Iterator[Path]:
    """Yield an empty folder to fill. It replaces `path` only if the block ends without an error."""
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    draft, old = draft or _hidden_sibling(path), _hidden_sibling(path)
    shutil.rmtree(draft, ignore_errors=True)
    draft.mkdir()
    try:
        yield draft
        if path.exists():
            _move(path, old)
        _move(draft, path)
        shutil.rmtree(old, ignore_errors=True)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
