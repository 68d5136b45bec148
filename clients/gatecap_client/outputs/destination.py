"""Where the results go, given --format and --output."""

import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import cast

from gatecap import SetupError
from gatecap.files import absolute
from gatecap.images.walk import is_folder
from gatecap_client.escaping import printable
from gatecap_client.job.output import Output, RunFlags
from gatecap_client.job.settings import FOLDER, FORMAT, Settings
from gatecap_client.job.terminal import ShadedOutput, Terminal
from gatecap_client.job.walk import STDIN, Collection
from gatecap_client.outputs.formats import Format, FormatName, SidecarFormat
from gatecap_client.outputs.jobs import Job
from gatecap_client.outputs.stream import StreamOutput

STDOUT = Path("-")


class Destination:
    """The output of a run, and the folder that its format names photos from."""

    def __init__(
        self,
        paths: Sequence[str],
        name: FormatName,
        format: Format | SidecarFormat,
        output: Path | None,
        exclude: Sequence[str] = (),
    ) -> None:
        self._paths, self._name, self._format = paths, name, format
        self._exclude = exclude
        self._base: Path | None = None
        self.file = None if output == STDOUT else output
        self.collection()  # A mistyped path should be the first complaint.
        if isinstance(format, SidecarFormat):
            if output is not None:
                raise SetupError(f"--format {name} writes beside each photo, and takes no --output")
            self._base = _home_folder(paths)
        elif name == "metadata" and output != STDOUT:
            self.file = output or _home_folder(paths) / "metadata.jsonl"
            folder = absolute(self.file).parent
            if all(path == STDIN or absolute(path).is_relative_to(folder) for path in paths):
                self._base = folder
        elif name == "html" and output is None and sys.stdout.isatty():
            raise SetupError("--format html writes a page. Name it: --output gallery.html")

    def __str__(self) -> str:
        if isinstance(self._format, SidecarFormat):
            return printable(f"sidecars and their state in {self._base}")
        return printable(str(self.file or "standard output"))

    @property
    def resumes(self) -> bool:
        if self.file is None:
            return isinstance(self._format, SidecarFormat)
        return self.file.is_file() or not self.file.exists()

    def collection(self) -> Collection:
        return Collection(self._paths, self._base, self._exclude)

    @property
    def job(self) -> Job | None:
        """The job that can be resumed here, or None for a stream."""
        if isinstance(self._format, SidecarFormat):
            return Job((self._base or Path()).resolve(), self._format.suffix)
        if self.file is None or not self.resumes or self.file.parent == Path("/dev"):
            return None
        return Job(self.file.resolve())

    def settings(self, own: Settings) -> Settings:
        """`own`, and what must stay the same about the output itself."""
        fixed: dict[str, object] = {FORMAT: self._name}
        if (job := self.job) and not job.suffix:
            fixed[FOLDER] = job.name_folder(self.collection().origin)
        return replace(own, fixed={**fixed, **own.fixed})

    @contextmanager
    def open(
        self, settings: Settings, flags: RunFlags, terminal: Terminal, notes: Counter[str]
    ) -> Iterator[Output]:
        format, output = cast(Format, self._format), self.file
        if job := self.job:
            with job.start(settings, flags, self.collection(), notes) as stored:
                yield stored
        elif output is None and self._name == "text" and sys.stdout.isatty():
            yield ShadedOutput(terminal)
        elif output is None:
            yield StreamOutput(sys.stdout.buffer, format, settings.min_confidence)
        elif output.is_dir():
            raise SetupError(f"{self} is a folder. --output takes the name of a file.")
        else:
            with output.open("ab") as device:
                yield StreamOutput(device, format, settings.min_confidence)


def _home_folder(paths: Sequence[str]) -> Path:
    """The one folder that was given or that holds all the given files, or else the current one."""
    folders = {path if is_folder(path) else path.parent for path in map(absolute, paths)}
    return folders.pop() if len(folders) == 1 and STDIN not in paths else Path.cwd()
