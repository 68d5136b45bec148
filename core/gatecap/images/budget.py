"""One budget of memory for all the images that are being decoded.

An eighth of it is kept for small images, so they never wait for a large one. Large ones take turns.
"""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager

from gatecap.errors import ImageTooLargeError
from gatecap.images.limits import Limits
from gatecap.runtime.counter import SharedCounter

_PARTS = 8
_POLL_INTERVAL = 0.005  # Another process cannot wake this one.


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
    """A gateway's processes replace its three parts with ones that they share."""

    def __init__(self) -> None:
        self.small, self.large = SharedCounter(), SharedCounter()  # bytes held
        self.turn: AbstractContextManager[object] = threading.Lock()  # the next large image has it

    @contextmanager
    def hold(self, need: int, limits: Limits) -> Iterator[None]:
        """Wait until `need` bytes are free. A thread holds one amount at a time."""
        check_memory(need, limits)

        def all_fit() -> bool:
            return self.small.total + self.large.total <= limits.max_memory

        def take_small() -> bool:
            self.small.add(need)  # before the check, or two could both take the last bytes
            if not (fits := all_fit()):
                self.small.add(-need)
            return fits

        with ExitStack() as release:
            if need <= small_share(limits):
                _wait_for(take_small)
                release.callback(self.small.add, -need)
            else:
                with self.turn:
                    _wait_for(lambda: self.large.total + need <= large_share(limits))
                    self.large.add(need)  # from here on, small ones leave it room
                    release.callback(self.large.add, -need)
                _wait_for(all_fit)
            yield


def _wait_for(condition: Callable[[], bool]) -> None:
    while not condition():
        time.sleep(_POLL_INTERVAL)


BUDGET = Budget()
