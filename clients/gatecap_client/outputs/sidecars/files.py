"""Reading and replacing one sidecar, which is never more readable than its photo."""

import os
import stat
from contextlib import suppress
from pathlib import Path

from gatecap_client.job.output import replacing
from gatecap_client.outputs.formats import SidecarError


def read_sidecar(sidecar: Path) -> bytes | None:
    if sidecar.is_file():
        return sidecar.read_bytes()
    if os.path.lexists(sidecar):
        raise SidecarError(f"{sidecar.name} is in the way of its sidecar, and is not a file")
    return None


def replace_sidecar(
    sidecar: Path, existing: bytes | None, merged: bytes | None, photo: Path
) -> None:
    def check() -> None:
        if read_sidecar(sidecar) != existing:
            raise SidecarError("its sidecar was saved by another program just now, and was kept")

    if merged is None:
        check()
        sidecar.unlink()
        return
    limit_access(sidecar, photo)
    with replacing(sidecar) as draft:
        draft.touch()
        limit_access(draft, photo)
        draft.write_bytes(merged)
        check()


def limit_access(sidecar: Path, photo: Path) -> None:
    """Those who may not read a photo may not read what it shows."""
    with suppress(FileNotFoundError, PermissionError):  # Not every drive has modes.
        own, photos = sidecar.stat(), photo.stat()
        others_read = photos.st_mode & stat.S_IROTH
        group_reads = photos.st_mode & stat.S_IRGRP if own.st_gid == photos.st_gid else others_read
        barred = (0 if group_reads else stat.S_IRWXG) | (0 if others_read else stat.S_IRWXO)
        if own.st_mode & barred:
            sidecar.chmod(stat.S_IMODE(own.st_mode) & ~barred)
