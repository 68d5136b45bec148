"""Sharing a CPU's cores between the photos that are in the encoder at once."""

import threading
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from gatecap.arrays import Tensors
from gatecap.backend import GPU_MAX_PHOTOS
from gatecap.runtime.cores import core_count
from gatecap.runtime.devices import Device
from gatecap.runtime.sessions import Session

# Past this many, the photos that are being decoded take more memory than the model.
_MAX_PHOTOS_AT_ONCE = 8


def photos_at_once(threads: int = 0, device: Device = "cpu") -> int:
    if device != "cpu":
        return 2 * GPU_MAX_PHOTOS  # one batch to run, and one to be forming
    return min(core_count(threads), _MAX_PHOTOS_AT_ONCE)


class SharedCores:
    """A lone photo gets every core. In a crowd each gets its share, and none waits for another.

    The result is the same to the bit either way.
    """

    def __init__(self, path: Path, threads: int = 0) -> None:
        self._path = path
        self._crowd = photos_at_once(threads)
        self._share = core_count(threads) // self._crowd
        self._whole = Session(path, threads)
        self._part = self._whole if self._crowd == 1 else None
        self._running = 0
        self._was_crowded = False
        self._lock = threading.Lock()

    def run(self, tensors: Tensors) -> dict[str, NDArray[Any]]:
        with self._lock:
            session = self._whole
            is_crowded = 2 * self._running >= self._crowd
            # Just after a crowd, the other cores are busy reading its next photos.
            if is_crowded or self._was_crowded:
                # Opened on first need, since it holds the weights a second time.
                session = self._part = self._part or Session(self._path, self._share)
            self._was_crowded = is_crowded
            self._running += 1
        try:
            return session.run(tensors)
        finally:
            with self._lock:
                self._running -= 1
