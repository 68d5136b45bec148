"""Messages, the progress bar, and captions with their doubtful words marked."""

import sys
import threading
from collections.abc import Iterable
from itertools import zip_longest
from typing import Self

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeRemainingColumn
from rich.style import Style
from rich.text import Text

from gatecap import Caption, Word
from gatecap.display import DOUBTFUL_BELOW, is_doubtful
from gatecap_client.escaping import printable
from gatecap_client.job.output import Outcome
from gatecap_client.results import Photo, Result

# From a gate of 0 to a gate of 1. Both ends can be read on a dark or a light background.
_FROM_LANGUAGE, _FROM_IMAGE = (128, 128, 128), (50, 135, 255)
_DOUBTFUL = Style(color="#000000", bgcolor="#ffc561", underline=True)


class Terminal:
    def __init__(self, *, progress: bool) -> None:
        self._console = Console(stderr=True, soft_wrap=True, highlight=False, markup=False)
        self._shows_bar = progress and sys.stderr.isatty()
        # Lines for the same screen have to go through the bar's console, or they would tear it.
        shared = self._shows_bar and sys.stdout.isatty()
        self._results = self._console if shared else Console(file=sys.stdout, soft_wrap=True)
        self._bar = Progress(
            "Captioning",
            BarColumn(),
            MofNCompleteColumn(),
            TimeRemainingColumn(),
            console=self._console,
            transient=True,
            redirect_stdout=False,
            refresh_per_second=4,
        )
        self._task = self._bar.add_task("", total=None)
        self._total: int | None = None
        self._skipped = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar.live.is_started:
            self._bar.stop()

    def count_meanwhile(self, photos: Iterable[Photo]) -> None:
        """Find the bar's total by a second walk, so that captioning need not wait for it."""

        def count() -> None:
            self._total = sum(1 for _ in photos)

        if self._shows_bar:
            threading.Thread(target=count, daemon=True).start()

    def advance(self, *, skipped: bool = False) -> None:
        """Skipped photos leave the total, since counting them as progress would upset the time."""
        if not self._shows_bar:
            return
        self._skipped += skipped
        total = None if self._total is None else self._total - self._skipped
        self._bar.update(self._task, total=total, advance=not skipped)
        # Not sooner: loading the model may show a bar of its own.
        if not skipped and not self._bar.live.is_started:
            self._bar.start()

    def message(self, line: str) -> None:
        self._console.print(Text(line))

    def result(self, line: str | Text) -> None:
        self._results.print(Text(line) if isinstance(line, str) else line)


class ShadedOutput:
    """The text format, for a terminal."""

    def __init__(self, terminal: Terminal) -> None:
        self._terminal = terminal
        self._explained = False

    def plan(self, photo: Photo) -> Outcome:
        return Outcome()

    def write(self, result: Result) -> Outcome:
        result = result.reviewed()
        if (caption := result.caption) is not None:
            if not self._explained and (legend := _legend(caption)):
                self._terminal.message(legend)
                self._explained = True
            name = printable(result.photo.name)
            self._terminal.result(Text.assemble(name, "  ", _marked(caption)))
        return Outcome()

    def finish(self) -> None:
        pass


def _legend(caption: Caption) -> str:
    lines = []
    if any(word.confidence is not None for word in caption.words):
        lines.append(f"A word with ? is doubtful: under {DOUBTFUL_BELOW:.0%} likely to be true.")
    if any(word.gate is not None for word in caption.words):
        lines.append("Blue is the gate: the word drew on the image, right or not.")
    return " ".join(lines)


def _marked(caption: Caption) -> Text:
    """The text has what lies between words, which in some languages is nothing."""
    line, rest = Text(), caption.text
    for word, following in zip_longest(caption.words, caption.words[1:]):
        gap, found, rest = rest.partition(word.word)
        line.append(printable(gap))
        if is_doubtful(word) and found:
            runs_on = following and is_doubtful(following) and rest.startswith(following.word)
            line.append(printable(found) + ("" if runs_on else "?"), _DOUBTFUL)
        else:
            line.append(printable(found), _shade(word))
    return line.append(printable(rest))


def _shade(word: Word) -> Style:
    if (gate := word.gate) is None:
        return Style(bold=word.is_object)
    ends = zip(_FROM_LANGUAGE, _FROM_IMAGE, strict=True)
    colour = "#" + "".join(f"{round(low + gate * (high - low)):02x}" for low, high in ends)
    return Style(color=colour, bold=word.is_object)
