"""The bounded queue: what the gateway agrees to hold in memory."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from gatecap_serving.failures import OverloadedError
from gatecap_serving.ledger import Account, Ledger
from gatecap_serving.ops import metrics


class Quota:
    """An amount that requests share. It refuses at once and never waits."""

    def __init__(self, most: int, unit: str, ledger: Ledger, account: Account) -> None:
        self.most = most
        self._unit = unit
        self._ledger, self._account = ledger, account

    @property
    def used(self) -> int:
        return self._ledger.total(self._account)

    @property
    def own(self) -> int:
        """This process's part of it."""
        return self._ledger.own(self._account)

    @property
    def half_empty(self) -> bool:
        return 2 * self.used < self.most

    def check(self, amount: int) -> None:
        if self.used + amount > self.most:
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
            self._ledger.add(self._account, more)
            held += more
            self.check(0)

        try:
            take(amount)
            yield take
        finally:
            self._ledger.add(self._account, -held)


class Admission:
    """An upload holds only the bytes that it has sent, so a slow one keeps no photo out."""

    def __init__(self, max_photos: int, max_bytes: int, ledger: Ledger) -> None:
        self.photos = Quota(max_photos, "photos", ledger, "photos")
        self.bytes = Quota(max_bytes, "bytes", ledger, "bytes")
        # gRPC shows a message's size only once it is whole, so those on their way are counted.
        self.grpc_uploads = Quota(max_photos, "gRPC uploads", ledger, "grpc_uploads")
        metrics.QUEUE_PHOTOS.set_function(lambda: self.photos.used)
        metrics.QUEUE_BYTES.set_function(lambda: self.bytes.used)

    def check(self, size: int = 0) -> None:
        """Refuse a request before its body is read, if there is no room for it now."""
        self.photos.check(1)
        self.bytes.check(size)

    @property
    def half_empty(self) -> bool:
        return self.photos.half_empty and self.bytes.half_empty
