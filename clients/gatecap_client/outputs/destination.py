"""From --format and --output to where the results go."""

import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from gatecap import SetupError
from gatecap.files import absolute
from gatecap.images.walk import is_folder
from gatecap_client.escaping import printable
from gatecap_client.job.output import Output, Policy
from gatecap_client.job.state import scratch_state
from gatecap_client.job.terminal import ShadedOutput, Terminal
from gatecap_client.job.walk import STDIN, Collection
from gatecap_client.outputs.file import open_file_output
from gatecap_client.outputs.formats import Format, FormatName, SidecarFormat
from gatecap_client.outputs.sidecar import open_sidecar_output
from gatecap_client.outputs.stream import StreamOutput

STDOUT = Path("-")


class Destination:
    """Also settles what the photos' names are relative to, which depends on the format."""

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

    @contextmanager
    def open(
        self, settings: Mapping[str, object], policy: Policy, terminal: Terminal
    ) -> Iterator[Output]:
        """`settings` is all that must be the same for earlier results to be reused."""
        format, output = self._format, self.file
        if isinstance(format, SidecarFormat):
            with open_sidecar_output(self._base or Path(), format, settings, policy) as sidecars:
                yield sidecars
        elif output is None and self._name == "text" and sys.stdout.isatty():
            yield ShadedOutput(terminal)
        elif output is None:
            with scratch_state() as scratch:
                yield StreamOutput(sys.stdout.buffer, format, scratch)
        elif output.is_dir():
            raise SetupError(f"{self} is a folder. --output takes the name of a file.")
        elif not self.resumes or output.parent == Path("/dev"):
            with output.open("ab") as device, scratch_state() as scratch:
                yield StreamOutput(device, format, scratch)
        else:
            output, origin = output.resolve(), self.collection().origin
            # Relative, so that photos and output can move together.
            photos = origin and os.path.relpath(origin.resolve(), output.parent)
            settings = {"the photos' folder": photos, "--format": self._name, **settings}
            with open_file_output(output, format, settings, policy, origin) as file:
                yield file


def _home_folder(paths: Sequence[str]) -> Path:
    """The one folder that was given or that holds all the given files, or else the current one."""
    folders = {path if is_folder(path) else path.parent for path in map(absolute, paths)}
    return folders.pop() if len(folders) == 1 and STDIN not in paths else Path.cwd()
