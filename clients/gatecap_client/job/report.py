"""What a job tells its user on the way, and its closing summary."""

import re
import time
from collections import Counter
from pathlib import Path

from gatecap_client.escaping import printable
from gatecap_client.job.terminal import Terminal
from gatecap_client.results import Photo, Result

_MAX_REASONS = 8
# What differs from one file to the next: remarks in brackets, advice, and sizes.
_DETAILS = re.compile(r" \(.*|\. [A-Z].*", re.DOTALL)
_SIZE = re.compile(r"has [\d,]+ (by [\d,]+ )?\w+, ")


class Report:
    def __init__(self, terminal: Terminal, *, dry_run: bool, says_warnings: bool) -> None:
        self._terminal, self._dry_run, self._says_warnings = terminal, dry_run, says_warnings
        self._started = time.monotonic()
        self._done = 0
        self._skipped: Counter[str] = Counter()
        self._failed: Counter[str] = Counter()
        self._warned: Counter[str] = Counter()
        self.notes: Counter[str] = Counter()  # how many captions met with each fate

    @property
    def any_failed(self) -> bool:
        return bool(self._failed)

    @property
    def has_begun(self) -> bool:
        return bool(self._done or self._failed)

    def finished(self, result: Result) -> None:
        if result.error:
            self.say(result.photo, str(result.error))
            _count(self._failed, _in_general(str(result.error)))
        else:
            self._done += 1
            for warning in result.caption.warnings if result.caption else ():
                _count(self._warned, warning)
                if self._says_warnings:
                    self.say(result.photo, warning)
        self._terminal.advance()

    def skipped(self, reason: str) -> None:
        self._skipped[reason] += 1
        self._terminal.advance(skipped=True)

    def warn(self, photo: Photo, warning: str) -> None:
        self.say(photo, warning)
        _count(self._warned, _in_general(warning))

    def would_caption(self, photo: Photo) -> None:
        self._done += 1
        self._terminal.result(f"would caption {printable(photo.name)}")

    def will_write(self, target: Path) -> None:
        if self._dry_run:
            self._terminal.result(f"would write {printable(str(target))}")

    def summarise(self, passed_over: Counter[str]) -> None:
        done = "to caption" if self._dry_run else "done"
        self._terminal.message(
            f"{self._done:,} {done}, {self._skipped.total():,} skipped, "
            f"{self._failed.total():,} failed in {_duration(time.monotonic() - self._started)}"
        )
        groups = {
            "skipped": self._skipped,
            "failed": self._failed,
            "with a warning": self._warned,
            "passed over": passed_over,
        }
        for outcome, reasons in groups.items():
            for reason, count in reasons.most_common():
                self._terminal.message(f"  {count:,} {outcome}: {printable(reason)}")
        for note, count in (+self.notes).items():
            self._terminal.message(f"  {count:,} {note}")

    def say(self, photo: Photo, text: str) -> None:
        self._terminal.message(printable(f"{photo.name}: {text}"))


def _count(reasons: Counter[str], reason: str) -> None:
    reasons[reason if reason in reasons or len(reasons) < _MAX_REASONS else "other causes"] += 1


def _in_general(message: str) -> str:
    return _SIZE.sub("is ", _DETAILS.sub("", message))


def _duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.1f} s"
    hours, minutes = divmod(round(seconds / 60), 60)
    return f"{hours} h {minutes} min" if hours else f"{minutes} min"
