"""Threads that each bring a few photos share a GPU's batches."""

import threading
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from gatecap.arrays import Pixels
from gatecap.backend import Perception


@dataclass(eq=False)
class _Request:
    pixels: Pixels
    result: list[Perception] | None = None


class Joiner:
    """Whichever thread finds the device free runs the photos of all that are waiting."""

    def __init__(self) -> None:
        self._waiting: list[_Request] = []
        self._is_running = False
        self._changed = threading.Condition()

    def run(
        self, perceive: Callable[[Pixels], list[Perception]], pixels: Pixels
    ) -> list[Perception]:
        own = _Request(pixels)
        with self._changed:
            self._waiting.append(own)
            try:
                self._changed.wait_for(lambda: own.result is not None or not self._is_running)
            finally:
                self._waiting.remove(own)
            if own.result is not None:
                return own.result
            self._is_running = True
            batch = [own, *(x for x in self._waiting if x.result is None)]
        # Should this fail, the others are still waiting, and the next of them tries.
        try:
            seen = perceive(np.concatenate([x.pixels for x in batch]))
            for request in reversed(batch[1:]):
                start = len(seen) - len(request.pixels)
                seen, request.result = seen[:start], seen[start:]
            return seen
        finally:
            with self._changed:
                self._is_running = False
                self._changed.notify_all()
