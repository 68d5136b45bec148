"""Progress with time left: a bar in a terminal, and an occasional line in a log."""

import logging
import os
import time
from collections.abc import Iterator, Sequence
from typing import TypeVar

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

log = logging.getLogger(__name__)

T = TypeVar("T")
_SECONDS_BETWEEN_LINES = 30


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


def track(items: Sequence[T], description: str | None) -> Iterator[T]:
    console = Console(stderr=True)
    if not items or description is None or os.environ.get("RANK", "0") != "0":
        yield from items
    elif console.is_terminal:
        with Progress(
            *Progress.get_default_columns(), MofNCompleteColumn(), console=console
        ) as bar:
            yield from bar.track(items, description=description)
    else:
        started = last_line = time.monotonic()
        for done, item in enumerate(items, 1):
            yield item
            if (now := time.monotonic()) - last_line >= _SECONDS_BETWEEN_LINES:
                left = duration((now - started) / done * (len(items) - done))
                log.info("%s: %d%%, %s left", description, 100 * done // len(items), left)
                last_line = now
