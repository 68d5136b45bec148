"""Logs on standard error: JSON lines, or plain text in a terminal."""

import json
import logging
import sys
import traceback
from collections import Counter
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache

_LINES_A_MINUTE = 10
_common: dict[str, object] = {}


def event(
    message: str, level: int = logging.INFO, error: BaseException | None = None, **fields: object
) -> None:
    """Log `fields` as data. None of them may come from an image, its name or its caption."""
    now, name = datetime.now(UTC), logging.getLevelName(level).lower()
    trace = {"traceback": "".join(traceback.format_exception(error))} if error else {}
    if _is_terminal():
        pairs = (f"{key}={json.dumps(value)}" for key, value in (fields | _common).items())
        line = " ".join([f"{now.astimezone():%X} {name:7}", message, *pairs])
        line = "\n".join([line, *trace.values()])
    else:
        head = {"time": now.isoformat(timespec="milliseconds"), "level": name, "message": message}
        line = json.dumps(head | fields | _common | trace)
    with suppress(OSError):  # A full disk or a closed pipe must not fail a request.
        sys.stderr.write(f"{line}\n")


_is_terminal = cache(lambda: sys.stderr.isatty())


class _LibraryLogs(logging.Handler):
    """Bounds what libraries log, since a client can make them warn once for each connection."""

    def __init__(self) -> None:
        super().__init__()
        self._minute = 0.0
        self._lines: Counter[tuple[str, int]] = Counter()

    def emit(self, record: logging.LogRecord) -> None:
        if record.created // 60 != self._minute:
            self._minute = record.created // 60
            self._lines.clear()
        self._lines[source := (record.pathname, record.lineno)] += 1
        if (count := self._lines[source]) <= _LINES_A_MINUTE:
            last = (
                {"repeats": "muted for the rest of this minute"} if count == _LINES_A_MINUTE else {}
            )
            error = record.exc_info[1] if record.exc_info else None
            event(record.getMessage(), record.levelno, error, **last)


def configure(**common: object) -> None:
    """Every line gets the `common` fields."""
    _common.update(common)
    logging.basicConfig(handlers=[_LibraryLogs()], level=logging.WARNING, force=True)
    logging.captureWarnings(True)
    core = logging.getLogger("gatecap")
    core.handlers.clear()
    core.setLevel(logging.INFO)
    core.propagate = True
    # These quote what they could not parse, which is the content of an upload.
    for name in ("python_multipart", "PIL"):
        logging.getLogger(name).setLevel(logging.CRITICAL)
