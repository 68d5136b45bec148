"""The bounded queue: what the gateway agrees to hold in memory."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from gatecap.runtime.counter import SharedCounter
from gatecap_serving.failures import OverloadedError
from gatecap_serving.ops import metrics
from gatecap_serving.settings import Settings


class Quota:
    """An amount that requests share. It refuses at once and never waits."""

    def __init__(self, most: int, unit: str, used: SharedCounter) -> None:
        self.most, self.used, self._unit = most, used, unit

    @property
    def half_empty(self) -> bool:
        return 2 * self.used.total < self.most

    def check(self, amount: int) -> None:
        if self.used.total + amount > self.most:
            raise OverloadedError(
                f"the queue is at its limit of {self.most:,} {self._unit}. Try again shortly."
            )

    @contextmanager
    def hold(self, amount: int = 0) -> Iterator[Callable[[int], None]]:
        """Hold `amount`, and whatever is passed to the yielded function, until the block ends."""
        held = 0

        def take(more: int) -> None:
            nonlocal held
            # Counted before the check, or two processes could both take the last place.
            self.used.add(more)
            held += more
            self.check(0)

        try:
            take(amount)
            yield take
        finally:
            self.used.add(-held)


class Admission:
    """An upload holds only the bytes that it has sent, so a slow one keeps no photo out."""

    def __init__(self, settings: Settings, shared: Sequence[SharedCounter] = ()) -> None:
        photos, size, uploads = shared or (SharedCounter() for _ in range(3))
        self.photos = Quota(settings.max_queue, "photos", photos)
        self.bytes = Quota(settings.max_queue_bytes, "bytes", size)
        # gRPC shows a message's size only once it is whole, so those on their way are counted.
        self.grpc_uploads = Quota(settings.max_queue, "gRPC uploads", uploads)
        metrics.QUEUE_PHOTOS.set_function(lambda: photos.total)
        metrics.QUEUE_BYTES.set_function(lambda: size.total)

    def check(self, size: int = 0) -> None:
        """Refuse a request before its body is read, if there is no room for it now."""
        self.photos.check(1)
        self.bytes.check(size)

    @property
    def half_empty(self) -> bool:
        return self.photos.half_empty and self.bytes.half_empty
