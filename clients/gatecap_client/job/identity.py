"""Knowing a photo by its content, whatever it is called now."""

import os
from collections.abc import Iterable
from functools import cached_property
from itertools import islice
from pathlib import Path

from gatecap.files import absolute, sha256
from gatecap.images.names import folded
from gatecap_client.job.entry import Entry, Place, base_of, size_in
from gatecap_client.job.state import State
from gatecap_client.results import Photo

_SAMPLE = 100


class Content:
    """A photo's bytes, which are read only if its stamp leaves a doubt."""

    def __init__(self, photo: Photo) -> None:
        self.photo = photo

    @classmethod
    def at(cls, origin: Path, name: str) -> "Content":
        return cls(Photo(path := origin / name, name, stamp_of(path)))

    @cached_property
    def digest(self) -> str:
        try:
            return sha256(self.photo.path) if self.photo.path.is_file() else ""
        except OSError:
            return ""

    def matches(self, entry: Entry) -> bool:
        if not entry.stamp or size_in(entry.stamp) != size_in(self.photo.stamp):
            return False
        return entry.stamp == self.photo.stamp or entry.digest in self._digests

    def twin(
        self, state: State, places: Iterable[Place] = Place, condition: str = "1"
    ) -> Entry | None:
        """An entry with this content that meets the condition, best one of the same file name."""
        condition = f"place IN ({', '.join(f'{place:d}' for place in places)}) AND {condition}"
        if not state.exists(f"size = ? AND {condition}", size_in(self.photo.stamp)):
            return None
        # An undone retouch keeps the caption that the photo has now.
        condition += f" AND NOT (place = {Place.EARLIER_VERSION:d} AND name = ?)"
        condition += " AND digest IN (?, ?) AND digest != ''"
        values = os.fsencode(self.photo.name), *self._digests
        namesake = state.first(f"{condition} AND base = ?", *values, base_of(self.photo.name))
        return namesake or state.first(condition, *values)

    def is_file_of(self, entry: Entry, origin: Path) -> bool:
        """Whether the entry's name is only another spelling of this photo's."""
        path, photo = origin / entry.name, self.photo
        # Windows and macOS still find a file under its old letter case.
        is_respelt = folded(entry.name) == folded(photo.name) and stamp_of(path) == photo.stamp
        return is_respelt or absolute(path) == absolute(photo.path)

    @property
    def _digests(self) -> tuple[str, str]:
        """The first release kept no digest, so its photos' size and time stand in for one."""
        return self.digest, size_and_time(self.photo.stamp)


def is_same_collection(state: State, origin: Path, photos: Iterable[Photo]) -> bool:
    """Whether a folder has at least half of a job's photos, and so is its own, moved or copied."""

    def is_there(entry: Entry) -> bool:
        content = Content.at(origin, entry.name)
        lacks_digest = entry.digest == entry.stamp
        same_size = size_in(content.photo.stamp) == size_in(entry.stamp)
        return same_size and (lacks_digest or content.matches(entry))

    known = f"stamp != '' AND place <= {Place.HERE:d}"
    sample = list(state.select(f"{known} AND id % ? = 0", state.highest("id") // _SAMPLE + 1))
    if sample and 2 * sum(map(is_there, sample)) >= len(sample):
        return True
    half = max(1, (state.count(known) + 1) // 2)
    found = (photo for photo in photos if Content(photo).twin(state))
    return len(list(islice(found, half))) == half


def stamp_of(path: Path) -> str:
    """A file's size, mtime and ctime, or empty if it is gone. No copying tool can set the last."""
    try:
        status = path.stat()
    except (OSError, ValueError):
        return ""
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def size_and_time(stamp: str) -> str:
    """The part of a stamp that outlasts a rename."""
    return " ".join(stamp.split()[:2])
