"""Results for standard output, a pipe or a device. These cannot be resumed."""

import sqlite3
from collections.abc import Iterator
from typing import BinaryIO

from gatecap_client.job.output import Outcome, held_back, require_confidence
from gatecap_client.outputs.formats import Format
from gatecap_client.results import Photo, Result


class StreamOutput:
    def __init__(self, stream: BinaryIO, format: Format, min_confidence: float | None) -> None:
        self._stream, self._format, self._min_confidence = stream, format, min_confidence
        self._header = format.header
        # For a format that is written at the end. SQLite spills into a temporary file.
        self._waiting = sqlite3.connect("")
        self._waiting.execute("CREATE TABLE contents (rank, content)")

    def plan(self, photo: Photo) -> Outcome:
        return Outcome(error=self._format.objection(photo), warning=self._format.remark(photo))

    def write(self, result: Result) -> Outcome:
        if self._min_confidence is not None and not result.review:
            require_confidence(result.caption)
        if outcome := held_back(result, self._min_confidence):
            return outcome
        result = result.reviewed()
        content = self._format.render(result)
        if self._format.appends:
            self._stream.write(self._header + content)
            self._stream.flush()
            self._header = b""
        else:
            values = self._format.rank(result), content
            self._waiting.execute("INSERT INTO contents VALUES (?, ?)", values)
        return Outcome()

    def finish(self) -> None:
        if not self._format.appends:
            self._stream.writelines(self._format.document(self._contents))
            self._stream.flush()
        self._waiting.close()

    def _contents(self) -> Iterator[bytes]:
        rows = self._waiting.execute("SELECT content FROM contents ORDER BY rank, rowid")
        return (content for (content,) in rows)
