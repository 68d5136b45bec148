"""Results in one file, which a later run resumes."""

import os
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import BinaryIO

from gatecap import SetupError
from gatecap.files import STATE_FOLDER, sha256
from gatecap_client.escaping import printable
from gatecap_client.job.output import ALREADY_DONE, Policy, Verdict, replacing
from gatecap_client.job.state import (
    Entry,
    State,
    has_state,
    open_state,
    scratch_state,
)
from gatecap_client.outputs.formats import Format
from gatecap_client.results import Photo, Result
from gatecap_client.tally import Tally

_LONGEST_TORN_LINE = 2**20


class FileOutput:
    """The file is a view of the state: written whole from it once, and then appended to."""

    def __init__(
        self, path: Path, format: Format, state: State, origin: Path | None, failed_now: Tally
    ) -> None:
        self._path, self._format, self._state = path, format, state
        self._failed_now = failed_now
        self._origin = origin or Path()
        self._published = False

    def plan(self, photo: Photo) -> Verdict:
        entry = self._state.current(photo.name)
        if entry and not entry.failed and entry.stamp == photo.stamp:
            return Verdict(skip=ALREADY_DONE)
        return Verdict(error=self._format.objection(photo))

    def write(self, result: Result) -> Verdict:
        photo, content = result.photo, self._format.render(result)
        failed = result.caption is None
        if failed:
            self._failed_now.add(photo.name)
        earlier = self._state.current(photo.name)
        if earlier and (earlier.content, earlier.failed) == (content, failed):
            self._state.restamp(photo.name, photo.stamp)
            return Verdict()
        if self._format.appends and not self._published:
            self._publish()
        self._state.add(Entry(photo.name, photo.stamp, content, failed, self._format.rank(result)))
        self._state.commit()
        if self._format.appends:
            with self._path.open("ab") as file:
                file.write(content)
        return Verdict()

    def finish(self) -> None:
        for entry in self._state.entries():
            if entry.live and self._is_out_of_date(entry):
                self._state.retire(entry.name)
        if not self._published or self._state.has_retired():
            self._publish()
        self._state.commit()

    def _is_out_of_date(self, entry: Entry) -> bool:
        path = self._origin / entry.name
        if entry.failed:
            # The file has gone, or the folder that could not be read now can.
            return not self._failed_now[entry.name] and not os.path.isfile(path)  # noqa: PTH113
        # Otherwise a caption outlives its photo, which may only be on a drive that is unplugged.
        return self._format.needs_photos and not os.path.lexists(path)

    def _publish(self) -> None:
        state, format = self._state, self._format
        with replacing(self._path) as draft:
            with draft.open("wb") as file:
                file.write(format.file_mark)
                file.writelines(format.document(state.contents))
            # Noted first, so that the file is known for ours on either side of the rename.
            digest = sha256(draft)
            state.set_fact("digests", [digest, *(state.fact("digests") or [])[:1]])
            state.commit()
        state.set_fact("digests", [digest])
        state.set_fact("header", (format.file_mark + format.header).hex())
        state.forget_retired()
        state.commit()
        self._published = True


@contextmanager
def open_file_output(
    path: Path, format: Format, settings: Mapping[str, object], policy: Policy, origin: Path | None
) -> Iterator[FileOutput]:
    folder = path.parent / STATE_FOLDER / path.name
    if not policy.overwrite and _has_content(path) and not has_state(folder):
        raise _not_ours(path, "already exists, and gatecap has no record of writing it")
    with scratch_state(folder) if policy.dry_run else open_state(folder) as state:
        if not policy.overwrite and _has_content(path) and not _is_ours(path, state):
            raise _not_ours(path, "has been changed since gatecap wrote it")
        deleted = bool(state.fact("digests")) and not path.exists()
        state.adopt(settings, restart=policy.restart, insist=policy.overwrite or deleted)
        with closing(Tally()) as failed_now:
            yield FileOutput(path, format, state, origin, failed_now)


def _has_content(path: Path) -> bool:
    return path.exists() and path.stat().st_size > 0


def _not_ours(path: Path, why: str) -> SetupError:
    return SetupError(
        f"{printable(str(path))} {why}. Choose another --output, or pass --overwrite to replace it."
    )


def _is_ours(path: Path, state: State) -> bool:
    if sha256(path) in (state.fact("digests") or []):
        return True
    if (header := state.fact("header")) is None:
        return False
    with path.open("rb") as file:
        return _is_start_of_entries(file, bytes.fromhex(header), state)


def _is_start_of_entries(file: BinaryIO, header: bytes, state: State) -> bool:
    """Whether the file is what was appended to it, up to any point."""
    if not header.startswith(file.read(len(header))):
        return False
    for entry in state.entries():
        found = file.read(len(entry.content))
        if entry.content.startswith(found):
            continue
        file.seek(-len(found), os.SEEK_CUR)
        if entry.live:
            return _is_torn(file, entry.content)
    return _is_torn(file, b"")


def _is_torn(file: BinaryIO, expected: bytes) -> bool:
    # After a power cut, a file can end in zeros.
    rest = file.read(_LONGEST_TORN_LINE).rstrip(b"\0")
    half_a_record = rest.startswith(b"{") and b"\n" not in rest and not rest.endswith(b"}")
    return not file.read(1) and (expected.startswith(rest) or half_a_record)
