"""A busy client opens more connections, since one reaches only one process or pod."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Generic, TypeVar

import grpc

Channel = TypeVar("Channel", grpc.Channel, grpc.aio.Channel)

_CALLS_PER_CHANNEL = 8
_MAX_CHANNELS = 16


class Channels(Generic[Channel]):
    """A client's connections. Each opens on first need, as an async one binds to its loop."""

    def __init__(self, connect: Callable[[], Channel]) -> None:
        self._connect: Callable[[], Channel] = connect
        self.opened: list[Channel] = []
        self._calls: list[int] = []
        self._lock = threading.Lock()

    @contextmanager
    def least_busy(self) -> Iterator[Channel]:
        with self._lock:
            is_full = min(self._calls, default=_CALLS_PER_CHANNEL) >= _CALLS_PER_CHANNEL
            if is_full and len(self.opened) < _MAX_CHANNELS:
                self.opened.append(self._connect())
                self._calls.append(0)
            index = self._calls.index(min(self._calls))
            self._calls[index] += 1
        try:
            yield self.opened[index]
        finally:
            with self._lock:
                self._calls[index] -= 1
