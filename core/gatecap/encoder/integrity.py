"""Telling a sound file in the cache from a damaged one, at every start."""

from collections.abc import Callable
from pathlib import Path

import xxhash

from gatecap.files import atomic_file, write_text

_CHUNK = 2**18


def is_intact(path: Path) -> bool:
    """All of the file is hashed, which takes about as long as reading it."""
    try:
        return _checksum_file(path).read_bytes() == _checksum(path).encode()
    except OSError:
        return False


def build(path: Path, write: Callable[[Path], None]) -> None:
    """The caller holds the file's lock, so any draft under the same name is from a killed run."""
    with atomic_file(path, path.with_suffix(".part")) as draft:
        write(draft)
        write_text(_checksum_file(path), _checksum(draft))


def _checksum_file(path: Path) -> Path:
    return path.with_suffix(".xxh3")


def _checksum(path: Path) -> str:
    digest = xxhash.xxh3_64()
    with path.open("rb", buffering=0) as file:
        while chunk := file.read(_CHUNK):
            digest.update(chunk)
    return digest.hexdigest()
