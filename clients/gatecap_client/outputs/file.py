"""Results in one file, which a later run resumes and people may edit."""

import os
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import nullcontext, suppress
from copy import copy
from dataclasses import replace
from pathlib import Path

from gatecap import SetupError
from gatecap.files import absolute, sha256
from gatecap_client.escaping import printable
from gatecap_client.job.entry import Entry, Place
from gatecap_client.job.output import Outcome, replacing
from gatecap_client.job.walk import STDIN, Collection
from gatecap_client.outputs.formats import Format
from gatecap_client.outputs.formats.base import Contents
from gatecap_client.outputs.stored import Pause, Run, StoredOutput
from gatecap_client.results import Photo

# An editor may save in several writes, so a file that has just changed is left alone for a while.
_QUIET_SECONDS = 0.2
_RETRY_SECONDS = 5
_BEING_WRITTEN = 2  # in the column `pending`
OUTDATED = "outdated AND review IS NULL AND listed AND error IS NULL AND place <= 0"
_NAMED = 10  # in a message


class EditError(SetupError):
    """The output has changes that cannot be taken up, so it is left as it is."""


class _SavedMeanwhile(Exception):
    pass


class FileOutput(StoredOutput):
    """The file is a view of the state, written whole. This one, a gallery, cannot be edited."""

    def __init__(self, path: Path, format: Format, run: Run) -> None:
        super().__init__(run)
        self._path, self._format = path, format
        self._appendable = False  # whether this run wrote the file, which ends as the format does
        self._retry_at = 0.0
        self._close_draft()

    @property
    def has_sentence(self) -> bool:
        return self._format.has_sentence

    def begin(self, collection: Collection) -> None:
        super().begin(collection)
        if self._flags.overwrite:
            self._discard_edits()
        else:
            self.read_edits()

    def read_edits(self, entries: Iterable[Entry] | None = None) -> None:
        """Read the file if it has changed. Without `entries`, its size and time are no proof."""
        if entries is None and not self.collection:
            self.follow_photos()
        state, stamp = self.state, _stamp(self._path)
        if stamp == state.fact("stamp") and entries is not None:
            return
        while stamp and stamp != state.fact("stamp") and not _is_quiet(self._path, stamp):
            stamp = _stamp(self._path)
        digest = sha256(self._path) if stamp else None
        if digest not in (state.fact("digests") or []):
            self._appendable = False
            if stamp and stamp[0]:
                self._read_file()
            else:
                state.set_fact("incomplete", True)
            state.set_fact("digests", [digest])
        state.set_fact("stamp", stamp)
        state.commit()

    def save(self, old: Entry, new: Entry, *, afresh: bool = False) -> Entry:
        rank = self._format.rank(new.result(self.origin).reviewed())
        listed = new.place <= Place.HERE and not (new.review and new.review.state == "rejected")
        changed = replace(new, stamp=old.stamp, digest=old.digest) != old
        pending = new.pending or changed or listed != old.listed
        return self.state.put(replace(new, listed=listed, rank=rank, pending=pending))

    def flush(self, pause: Pause = nullcontext) -> None:
        while True:
            self.read_edits(())
            if not (self.state.fact("incomplete") or self.state.exists("pending")):
                return
            with suppress(_SavedMeanwhile):
                return self._publish(pause)

    def finish(self) -> None:
        self._folders.add(self._path.parent)
        super().finish()
        self.read_edits(())
        for entry in self._not_found():
            self.save(entry, replace(entry, place=Place.AWAY))
        self.flush()
        if not self.state.fact("digests") and _stamp(self._path) == self.state.fact("stamp"):
            self.state.set_fact("digests", [sha256(self._path)])
        self.state.commit()

    def _plan(self, photo: Photo, entry: Entry | None, done: str) -> Outcome:
        if objection := self._format.objection(photo):
            return Outcome(error=objection)
        return replace(self._skip_if_done(photo, entry, done), warning=self._format.remark(photo))

    def _deliver(self, old: Entry, new: Entry) -> Outcome:
        entry = self.save(old, new)
        self.state.commit()
        if self._format.appends and entry.listed and not old.listed:
            self._show(entry)
        return Outcome()

    def _show(self, entry: Entry) -> None:
        """The state has it, so a file that is being edited, or is locked by Excel, can wait."""
        if time.monotonic() < self._retry_at:
            return
        try:
            if not (self._appendable and self._append(entry)):
                self.flush()
        except (EditError, PermissionError):
            self._appendable, self._retry_at = False, time.monotonic() + _RETRY_SECONDS

    def _append(self, entry: Entry) -> bool:
        state = self.state
        if state.fact("digests"):
            state.set_fact("digests", None)
            state.commit()
        with self._path.open("ab") as file:
            if (before := _stamp(file.fileno())) != state.fact("stamp"):
                return False
            length = file.write(b"".join(self._contents(entry)))
            file.flush()
            after = _stamp(file.fileno())
        if after[0] == before[0] + length:
            state.set_fact("stamp", after)
        self._mark_written("id = ?", entry.id)
        return True

    def _publish(self, pause: Pause) -> None:
        # A copy, as its layout may change during the pause.
        state, format, stamp = self.state, copy(self._format), self.state.fact("stamp")
        contents = self._all_contents(format)
        state.update("pending", pending=_BEING_WRITTEN)
        state.commit()
        try:
            with replacing(self._path) as draft:
                with pause(), draft.open("wb") as file:
                    file.write(format.file_mark)
                    file.writelines(format.document(contents))
                    file.flush()
                    os.fsync(file.fileno())
                    digest = sha256(draft)
                # After a crash, whether the draft is still there tells if it became the file.
                state.set_fact("draft", [draft.name, digest, _stamp(draft)])
                state.commit()
                if _stamp(self._path) != stamp:
                    raise _SavedMeanwhile
        except BaseException:
            # Here the draft is gone either way.
            if (noted := state.fact("draft")) and noted[-1] != _stamp(self._path):
                state.set_fact("draft", None)
                state.commit()
            raise
        self._close_draft()
        self._appendable = True

    def _close_draft(self) -> None:
        if (draft := self.state.fact("draft")) is None:
            return
        state, (name, digest, stamp) = self.state, draft
        if not self._path.with_name(name).exists():
            state.set_fact("digests", [digest])
            state.set_fact("stamp", stamp)
            state.set_fact("incomplete", None)
            self._mark_written("pending AND pending = ?", _BEING_WRITTEN)
        state.set_fact("draft", None)
        state.commit()

    def _mark_written(self, condition: str, value: object) -> None:
        self.state.update(condition, value, pending=False)

    def _not_found(self) -> Iterator[Entry]:
        """A gallery holds the pictures themselves, so those that the run passed over leave it."""
        collection = self.collection
        if collection and STDIN not in collection.paths:
            found, roots = {x.name for x in collection}, list(map(absolute, collection.paths))
            for entry in (x for x in self.state.select("listed") if x.name not in found):
                if any(map(absolute(self.origin / entry.name).is_relative_to, roots)):
                    yield entry
        yield from self.state.select(OUTDATED)

    def _forget(self, entry: Entry) -> None:
        self.state.set_fact("incomplete", True)
        super()._forget(entry)

    def _read_file(self) -> None:
        raise not_ours(self._path, "has been changed since gatecap wrote it")

    def _discard_edits(self) -> None:
        self.state.set_fact("digests", [sha256(self._path)] if self._path.exists() else None)
        self.state.set_fact("incomplete", True)

    def _contents(self, entry: Entry) -> Iterator[bytes]:
        yield self._format.render(entry.result(self.origin).reviewed())

    def _all_contents(self, format: Format) -> Contents:
        return lambda: (
            content for entry in self.state.listed() for content in self._contents(entry)
        )


def not_ours(path: Path, why: str) -> EditError:
    return EditError(
        f"{printable(str(path))} {why}. Choose another --output, or pass --overwrite to replace it."
    )


def some_of(names: Sequence[str]) -> str:
    more = f" and {len(names) - _NAMED:,} more" if len(names) > _NAMED else ""
    return ", ".join(names[:_NAMED]) + more


def _stamp(file: Path | int) -> list[int]:
    try:
        status = os.stat(file)  # noqa: PTH116
    except FileNotFoundError:
        return []
    return [status.st_size, status.st_mtime_ns]


def _is_quiet(path: Path, stamp: list[int]) -> bool:
    if abs(time.time() - stamp[1] / 1e9) < _QUIET_SECONDS:
        time.sleep(_QUIET_SECONDS)
    return _stamp(path) == stamp
