"""Logs on standard error: JSON lines, or plain text in a terminal."""

import json
import logging
import sys
from collections import Counter
from datetime import UTC, datetime

_log = logging.getLogger("gatecap_serving")
_LINES_A_MINUTE = 10


def event(
    message: str, level: int = logging.INFO, error: BaseException | None = None, **fields: object
) -> None:
    """Log `fields` as data. None of them may come from an image, its name or its caption."""
    _log.log(level, message, exc_info=error, extra={"fields": fields})


class _Formatter(logging.Formatter):
    def __init__(self, for_terminal: bool, common: dict[str, object]) -> None:
        super().__init__()
        self._for_terminal = for_terminal
        self._common = common

    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC)
        level, fields = record.levelname.lower(), getattr(record, "fields", {}) | self._common
        trace = {"traceback": self.formatException(record.exc_info)} if record.exc_info else {}
        if self._for_terminal:
            pairs = (f"{name}={json.dumps(value)}" for name, value in fields.items())
            line = " ".join([f"{time.astimezone():%X} {level:7}", record.getMessage(), *pairs])
            return "\n".join([line, *trace.values()])
        stamp = time.isoformat(timespec="milliseconds")
        return json.dumps(
            {"time": stamp, "level": level, "message": record.getMessage(), **fields, **trace}
        )


class _Throttle(logging.Filter):
    """Bounds what libraries log, since a client can make them warn once for each connection."""

    def __init__(self) -> None:
        super().__init__()
        self._minute = 0.0
        self._lines: Counter[tuple[str, int]] = Counter()

    def filter(self, record: logging.LogRecord) -> bool:
        if record.name == _log.name:  # an `event`
            return True
        if record.created // 60 != self._minute:
            self._minute = record.created // 60
            self._lines.clear()
        self._lines[source := (record.pathname, record.lineno)] += 1
        if self._lines[source] == _LINES_A_MINUTE:
            record.fields = {"repeats": "muted for the rest of this minute"}
        return self._lines[source] <= _LINES_A_MINUTE


def configure(**common: object) -> None:
    """Every line gets the `common` fields."""
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter(sys.stderr.isatty(), common))
    handler.addFilter(_Throttle())
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.captureWarnings(True)
    for name in ("gatecap", "gatecap_serving"):
        logger = logging.getLogger(name)
        logger.handlers.clear()
        logger.setLevel(logging.INFO)
        logger.propagate = True
    # These quote what they could not parse, which is the content of an upload.
    for name in ("python_multipart", "PIL"):
        logging.getLogger(name).setLevel(logging.CRITICAL)
