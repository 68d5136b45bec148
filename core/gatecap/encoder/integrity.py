"""Telling a sound file in the cache from a damaged one, at every start."""

import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import xxhash

from gatecap.files import atomic_file, write_text

_CHUNK = 2**18
# Disks lose whole sectors, of at least 512 bytes. Trained weights have no such run.
_HOLE = bytes(256)


def is_intact(path: Path) -> bool:
    """All of the file is hashed, which takes about as long as reading it."""
    try:
        actual = _checksum(path)
    except OSError:
        return False
    with suppress(OSError, ValueError):
        if re.fullmatch("[0-9a-f]{16}", expected := _checksum_file(path).read_text("ascii")):
            return actual == expected
    # The first release kept no checksums. Its files are looked over once, and not built again.
    if not _looks_sound(path):
        return False
    with suppress(OSError):  # A read-only cache still serves.
        write_text(_checksum_file(path), actual)
    return True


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


def _looks_sound(path: Path) -> bool:
    import onnx
    from google.protobuf.message import DecodeError

    try:
        model = onnx.load(path, load_external_data=False)
    except DecodeError:
        return False
    # Zero points are the only long runs of zeros that belong there.
    weights = (x for x in model.graph.initializer if not x.name.endswith("_zero_point"))
    return bool(model.opset_import) and not any(_HOLE in x.raw_data for x in weights)
