"""One budget of memory for all the images that this process is decoding.

An eighth of it is kept for small images, so they never wait for a large one. Large images take
turns in order of arrival.
"""

import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

from gatecap.errors import ImageTooLargeError
from gatecap.images.limits import Limits

_PARTS = 8


def small_share(limits: Limits) -> int:
    return limits.max_memory // _PARTS


def large_share(limits: Limits) -> int:
    return limits.max_memory - small_share(limits)


def check_memory(need: int, limits: Limits) -> None:
    if need > large_share(limits):
        enough = need * _PARTS // (_PARTS - 1) + 1
        raise ImageTooLargeError(
            f"the image needs more memory to decode than the limit of {limits.max_memory:,} bytes "
            f"allows. Raise it to {enough:,} with --max-memory (Limits.max_memory in Python)."
        )


class Budget:
    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._queue: deque[object] = deque()  # the large images that wait
        self._small = self._large = 0  # bytes held
        # A gateway of several processes sets this, to wait for the others' images too.
        self.between_processes: Callable[[int, Limits], AbstractContextManager[None]]
        self.between_processes = lambda *_: nullcontext()

    @contextmanager
    def hold(self, need: int, limits: Limits) -> Iterator[None]:
        """Wait until `need` bytes are free. A thread holds one amount at a time."""
        check_memory(need, limits)
        small, large = (need, 0) if need <= small_share(limits) else (0, need)
        with self._changed:
            if large:
                self._wait_in_turn(need, limits)
            else:
                self._changed.wait_for(lambda: self._fits_small(need, limits))
            self._small += small
            self._large += large
        try:
            with self.between_processes(need, limits):
                yield
        finally:
            with self._changed:
                self._small -= small
                self._large -= large
                self._changed.notify_all()

    def _fits(self, need: int, limits: Limits) -> bool:
        return self._small + self._large + need <= limits.max_memory

    def _fits_small(self, need: int, limits: Limits) -> bool:
        """Small images may use the whole budget, unless a large one is waiting for it."""
        in_own_share = self._small + need <= small_share(limits)
        return self._fits(need, limits) and (in_own_share or not self._queue)

    def _wait_in_turn(self, need: int, limits: Limits) -> None:
        self._queue.append(turn := object())
        try:
            self._changed.wait_for(
                lambda: (
                    self._queue[0] is turn
                    and self._large + need <= large_share(limits)
                    and self._fits(need, limits)
                )
            )
        finally:
            self._queue.remove(turn)
            self._changed.notify_all()


BUDGET = Budget()
