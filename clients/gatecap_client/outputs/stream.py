"""Results for standard output, a pipe or a device. These cannot be resumed."""

from typing import BinaryIO

from gatecap_client.job.output import Verdict
from gatecap_client.job.state import Entry, State
from gatecap_client.outputs.formats import Format
from gatecap_client.results import Photo, Result


class StreamOutput:
    def __init__(self, stream: BinaryIO, format: Format, scratch: State) -> None:
        self._stream, self._format, self._scratch = stream, format, scratch
        self._header = format.header

    def plan(self, photo: Photo) -> Verdict:
        return Verdict(error=self._format.objection(photo))

    def write(self, result: Result) -> Verdict:
        content = self._format.render(result)
        if self._format.appends:
            self._stream.write(self._header + content)
            self._stream.flush()
            self._header = b""
        else:
            self._scratch.add(Entry(result.photo.name, "", content, rank=self._format.rank(result)))
        return Verdict()

    def finish(self) -> None:
        if not self._format.appends:
            self._stream.writelines(self._format.document(self._scratch.contents))
            self._stream.flush()
