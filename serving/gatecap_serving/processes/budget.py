"""`--max-memory` for the images that all the processes are decoding."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from filelock import FileLock

from gatecap import Limits
from gatecap.images.budget import large_share, small_share
from gatecap_serving.ledger import Ledger

_POLL_INTERVAL = 0.01


class SharedBudget:
    """As within one process, an eighth is kept for small images, and they starve no large one."""

    def __init__(self, ledger: Ledger, lock_file: Path) -> None:
        self._ledger = ledger
        # Held by the large image whose turn it is. The system frees it if its process dies.
        self._turn = FileLock(lock_file)

    @contextmanager
    def hold(self, need: int, limits: Limits) -> Iterator[None]:
        ledger = self._ledger

        def all_fit() -> bool:
            return ledger.total("small_images") + ledger.total("large_images") <= limits.max_memory

        def small_fits() -> bool:
            ledger.add("small_images", need)
            if not (fits := all_fit()):
                ledger.add("small_images", -need)
            return fits

        with ExitStack() as release:
            if need <= small_share(limits):
                _wait_for(small_fits)
                release.callback(ledger.add, "small_images", -need)
            else:
                with self._turn:
                    _wait_for(lambda: ledger.total("large_images") + need <= large_share(limits))
                    ledger.add("large_images", need)  # from here on, small ones leave it room
                release.callback(ledger.add, "large_images", -need)
                _wait_for(all_fit)
            yield


def _wait_for(condition: Callable[[], bool]) -> None:
    while not condition():
        time.sleep(_POLL_INTERVAL)
