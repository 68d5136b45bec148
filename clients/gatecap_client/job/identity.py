"""Knowing a photo by its content, whatever it is called now."""

import unicodedata
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import islice
from pathlib import Path, PurePosixPath

from gatecap.files import absolute, sha256
from gatecap_client.job.entry import Entry, Place, size_in
from gatecap_client.job.state import State
from gatecap_client.results import Photo

_SAMPLE = 100


class Content:
    """A photo's bytes, which are read only if its size and time leave a doubt."""

    def __init__(self, photo: Photo) -> None:
        self.photo = photo

    @cached_property
    def digest(self) -> str:
        try:
            return sha256(self.photo.path) if self.photo.path.is_file() else ""
        except OSError:
            return ""

    def matches(self, entry: Entry) -> bool:
        if entry.stamp == self.photo.stamp:
            return True
        same_size = size_in(entry.stamp) == size_in(self.photo.stamp)
        return same_size and bool(entry.digest) and entry.digest == self.digest

    def twins(self, state: State, last_id: int) -> Iterator[Entry]:
        """The entries up to `last_id` with this content, those of the same file name first."""
        size, name = size_in(self.photo.stamp), PurePosixPath(self.photo.name).name
        if not state.exists("size = ? AND id <= ?", size, last_id) or not self.digest:
            return
        found = [
            *state.select("size = ? AND digest = ?", size, self.digest),
            *state.select("size = ? AND digest = '' AND stamp = ?", size, self.photo.stamp),
        ]
        for entry in sorted(found, key=lambda x: PurePosixPath(x.name).name != name):
            # An undone retouch keeps the caption that the photo has now.
            undone = entry.place == Place.EARLIER_VERSION and entry.name == self.photo.name
            if entry.has_caption and (entry.id or 0) <= last_id and not undone:
                yield entry


def has_left(entry: Entry, origin: Path, twin: Photo) -> bool:
    """Whether the entry's photo is no longer under its name, so that `twin` is not just a copy."""
    path = origin / entry.name
    if not entry.has_name or not (stamp := stamp_of(path)):
        return True
    if absolute(path) == absolute(twin.path):
        return True
    # Windows and macOS still find a file under its old spelling.
    if fold(entry.name) == fold(twin.name) and path.samefile(twin.path):
        return True
    return not Content(Photo(path, entry.name, stamp)).matches(entry)


def is_same_collection(state: State, origin: Path, photos: Iterable[Photo]) -> bool:
    """Whether a folder has at least half of a job's photos, and so is its own, moved or copied."""

    def is_there(entry: Entry) -> bool:
        photo = Photo(origin / entry.name, entry.name, stamp_of(origin / entry.name))
        same_size = size_in(photo.stamp) == size_in(entry.stamp)
        return same_size and (not entry.digest or Content(photo).matches(entry))

    known, last_id = f"stamp != '' AND place = {Place.HERE:d}", state.highest("id")
    step = last_id // _SAMPLE + 1
    sample = list(state.select(f"{known} AND id % ? = 0", step))
    if sample and 2 * sum(map(is_there, sample)) >= len(sample):
        return True
    half = max(1, (state.count(known) + 1) // 2)
    found = (x for x in photos if x.stamp and any(Content(x).twins(state, last_id)))
    return len(list(islice(found, half))) == half


def fold(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


def stamp_of(path: Path) -> str:
    try:
        status = path.stat()
    except (OSError, ValueError):
        return ""
    return f"{status.st_size} {status.st_mtime_ns}"
