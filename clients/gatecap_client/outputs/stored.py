"""What every resumable output does: know its photos, and keep what people made of the captions."""

import logging
import os
import time
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from gatecap import GatecapError
from gatecap.display import as_sentence
from gatecap.files import DRAFT_PATTERN
from gatecap_client.escaping import printable
from gatecap_client.job.entry import Entry, Place, as_record
from gatecap_client.job.identity import Content, stamp_of
from gatecap_client.job.output import ALREADY_DONE, Outcome, RunFlags, held_back, require_confidence
from gatecap_client.job.settings import MODEL, Settings
from gatecap_client.job.state import HAS_CAPTION, State
from gatecap_client.job.walk import STDIN, Collection
from gatecap_client.results import Photo, Result, Review

log = logging.getLogger(__name__)

MOVED = "moved or copied, with its caption"
UNCHECKED = "already captioned, by a model with no confidence to check"
UNCAPTIONED = "no caption yet; run again without --from to write one"
CHANGED = "the photo has changed since its caption was reviewed, and the review was kept"
OWN_REVIEW = "this output has another review of it, which was kept"
AWAY = "kept for a photo that is away or cannot be read"
EDITED = "kept as you edited it"
_ELSEWHERE = [place for place in Place if place != Place.HERE]

# Lets other threads use the state for the length of a block.
Pause = Callable[[], AbstractContextManager[object]]


class Run(NamedTuple):
    state: State
    origin: Path  # the folder that photos' names start from
    settings: Settings
    flags: RunFlags
    notes: Counter[str]  # for the closing summary


class StoredOutput(ABC):
    def __init__(self, run: Run) -> None:
        self.state, self.origin, self.settings, self._flags, self._notes = run
        self.collection: Collection | None = None  # the photos of this run, if it is one
        # Copies within one run are all captioned, so that the counts do not depend on timing.
        self._last_id = self.state.highest("id")
        self._moved: set[int | None] = set()
        self._unsettled: set[int] = set()  # entries that have just moved or lost their place
        self._put_off: set[str] = set()
        self._failed_now: set[str] = set()
        self._started = time.time()
        self._folders: set[Path] = set()  # those that this run may write in

    @abstractmethod
    def read_edits(self, entries: Iterable[Entry] | None = None) -> None:
        """Make reviews of what people changed in the output, for these entries at least."""

    @abstractmethod
    def save(self, old: Entry, new: Entry, *, afresh: bool = False) -> Entry:
        """Store `new`, as pending if the output must change. `afresh` if the settings did."""

    @abstractmethod
    def flush(self, pause: Pause = nullcontext) -> None:
        """Bring the output up to date with the state."""

    @abstractmethod
    def _plan(self, photo: Photo, entry: Entry | None, done: str) -> Outcome:
        """`done` is the reason to give for skipping a photo that has its caption."""

    @abstractmethod
    def _deliver(self, old: Entry, new: Entry) -> Outcome:
        """Commit a new result, and write it if that can be done now."""

    @property
    @abstractmethod
    def has_sentence(self) -> bool:
        """Whether the output holds each caption's sentence, or only its plain text."""

    @property
    def is_behind(self) -> bool:
        return bool(self.state.fact("incomplete")) or self.state.exists("pending")

    def can_write(self, entry: Entry) -> bool:
        """Whether a change to the entry could reach the output without another run."""
        return True

    def begin(self, collection: Collection) -> None:
        """Before a run, find out where each photo is now and what people have changed."""
        self.collection = collection
        # Standard input can be read only once, so its photos are found as they come.
        self.follow_photos(() if STDIN in collection.paths else collection, conclude=True)

    def follow_photos(self, photos: Iterable[Photo] = (), *, conclude: bool = False) -> None:
        """Look for the photos that have left their names, under those names and among `photos`."""
        state = self.state
        query = "SELECT id, name, stamp FROM entries WHERE place = ? AND stamp != ''"
        rows = state.database.execute(query, (Place.HERE,))
        for id in [id for id, x, stamp in rows if stamp_of(self.origin / os.fsdecode(x)) != stamp]:
            state.update("id = ?", id, place=Place.MISSING)
        if state.exists("place != ?", Place.HERE):
            missing = [entry.name for entry in state.select("place = ?", Place.MISSING)]
            for photo in chain((Content.at(self.origin, x).photo for x in missing), photos):
                self._recognise(Content(photo))
        if not self.collection and any(
            state.exists("id = ? AND place > ?", x, Place.AWAY) for x in self._unsettled
        ):
            # Outside a run, a photo whose name has been taken is worth a search.
            for photo in Collection([str(self.origin)]):
                self._recognise(Content(photo))
        for entry in state.select("place = ?", Place.MISSING) if conclude else ():
            if entry.id and not stamp_of(self.origin / entry.name):
                state.update("id = ?", entry.id, place=Place.AWAY)
                self._unsettled.add(entry.id)
        self._settle_moves()

    def locate(self, entry: Entry) -> Photo:
        """The entry's own photo, for a person to judge its caption by, and never another."""
        entry = self._followed(entry)
        content = Content.at(self.origin, entry.name)
        if entry.stamp and content.photo.stamp and not content.matches(entry):
            raise GatecapError(
                f"{printable(entry.name)} has moved or changed. Run `gatecap caption` again first."
            )
        return replace(content.photo, prefix=entry.prefix)

    def plan(self, photo: Photo) -> Outcome:
        if not photo.stamp:
            return Outcome()  # There is no such photo, as reading it will report.
        self._folders.add(photo.path.parent)
        content = Content(photo)
        entry = self._recognise(content) or self._copy(content)
        if self._unsettled:
            self._settle_moves()
            entry = self.state.named(photo.name)
        if entry and not entry.stamp and (entry.has_caption or self._flags.adopts):
            entry = self._bind(entry, content)
        if entry and entry.place == Place.MISSING and photo.name not in self._put_off:
            # It is a retouch only if the entry's photo does not turn up under a later name.
            self._put_off.add(photo.name)
            return Outcome(later=True)
        done = MOVED if entry and entry.id in self._moved else ALREADY_DONE
        return self._plan(photo, entry, done)

    def write(self, result: Result) -> Outcome:
        photo = result.photo
        old = self.state.named(photo.name) or Entry(photo.name)
        if result.error:
            self._failed_now.add(photo.name)
            self._notes[AWAY] += old.has_caption
            return self._deliver(old, replace(old, error=result.error))
        if self.settings.min_confidence is not None and not result.review:
            require_confidence(result.caption)

        new = replace(
            old,
            stamp=photo.stamp,
            digest=result.digest,
            place=Place.HERE,
            record=as_record(result.caption, photo.prefix) or old.record,
            thumbnail=result.thumbnail,
            error=None,
            outdated=False,
        )
        warning = None
        if old.review and old.digest not in ("", new.digest):
            # If this is really another photo, the first may yet turn up elsewhere.
            self.state.put(replace(_unfiled(old), place=Place.EARLIER_VERSION))
            if not old.caption or (new.caption and old.caption.text != new.caption.text):
                warning = CHANGED
        if result.review and (old.review is None or old.review.source == "import"):
            new = self.with_review(new, replace(result.review, source="import"))
        elif result.review and result.review.text != old.text:
            warning = OWN_REVIEW
        outcome = self._deliver(old, new)
        unchanged = Outcome(skip=ALREADY_DONE) if new == old else Outcome()
        final = outcome if outcome.skip or outcome.error else self.held_back(new) or unchanged
        return replace(final, warning=warning or outcome.warning)

    def finish(self) -> None:
        for entry in self.state.select(f"error IS NOT NULL AND NOT {HAS_CAPTION}"):
            # The file has gone, or the folder that could not be read now can.
            if entry.name not in self._failed_now and not (self.origin / entry.name).is_file():
                self._forget(entry)
        # A draft that has outlasted this run unchanged is a killed job's, and not a running one's.
        for folder in self._folders:
            with suppress(OSError):
                for draft in folder.glob(DRAFT_PATTERN):
                    if draft.stat().st_mtime < self._started:
                        draft.unlink()

    def with_review(self, entry: Entry, review: Review | None) -> Entry:
        """The one way that a review is replaced, so that none is ever lost."""
        if entry.id and entry.review != review:
            self.state.remember(entry, review)
        return replace(entry, review=review)

    def held_back(self, entry: Entry) -> Outcome | None:
        least = self.settings.min_confidence
        return None if least is None else held_back(entry.result(self.origin), least)

    def _with_edit(self, entry: Entry, text: str, *, in_sentence: bool) -> Entry:
        """The entry after a person put `text` in the output."""
        keywords = entry.review.keywords if entry.review and text else None
        review: Review | None = Review("corrected" if text else "rejected", text, "edit", keywords)
        own = entry.caption
        if text == ((as_sentence(own) if in_sentence else own.text) if own else ""):
            review = None
        self._notes[EDITED] += 1
        return self.with_review(entry, review)

    def _without_edits(self, entry: Entry) -> Entry:
        """The entry as --overwrite leaves it. An edit that is made again counts as new."""
        if entry.review and entry.review.is_from_file:
            return replace(self.with_review(entry, None), known=())
        return entry

    def _put_back(self, entry: Entry) -> None:
        """Say that the output has an earlier text again, unless it only has yet to be written."""
        if entry.review and (entry.review.is_from_file or not entry.pending):
            log.warning(
                "%s: an older caption was saved over its review, which was put back. "
                "To return to the older one, use `gatecap review`.",
                printable(entry.name),
            )

    def _skip_if_done(self, photo: Photo, entry: Entry | None, done: str) -> Outcome:
        is_current = entry and entry.has_caption and entry.stamp == photo.stamp
        if self._flags.adopts:
            return Outcome(skip=done if is_current else UNCAPTIONED)
        if not (entry and is_current) or self._flags.imports:
            return Outcome()
        if (entry.outdated or entry.prefix != photo.prefix) and not entry.review:
            return Outcome()
        if self.settings.min_confidence is not None and not entry.review and entry.caption:
            if entry.caption.model == self.settings.fixed.get(MODEL):
                require_confidence(entry.caption)
            if entry.caption.text and entry.caption.confidence is None:
                return Outcome(skip=UNCHECKED)
        return self.held_back(entry) or Outcome(skip=done)

    def _followed(self, entry: Entry) -> Entry:
        """The entry as it stands, should another of the job's photos have taken its name."""
        content = Content.at(self.origin, entry.name)
        if entry.id and entry.stamp and not content.matches(entry) and content.twin(self.state):
            self.follow_photos()
            return self.state.get(entry.id) or entry
        return entry

    def _recognise(self, content: Content) -> Entry | None:
        """The entry of the photo's name, after giving that name to the entry of its content."""
        state, entry = self.state, self.state.named(content.photo.name)
        if not content.photo.stamp or (entry and entry.has_caption and not entry.stamp):
            return entry
        if entry and content.matches(entry):
            return self._bind(entry, content)
        while (twin := content.twin(state, _ELSEWHERE)) and twin.has_name:
            home = Content.at(self.origin, twin.name)
            if content.is_file_of(twin, self.origin) or not home.matches(twin):
                break
            self._bind(twin, home)  # It is back, so this one is only a copy.
        if entry and entry.id and (twin or entry.place == Place.AWAY):
            state.update("id = ?", entry.id, place=Place.DISPLACED)
            self._unsettled.add(entry.id)
            entry = None
        return self._bind(twin, content) if twin else entry

    def _copy(self, content: Content) -> Entry | None:
        """A copy has its original's caption, but a row or sidecar of its own."""
        twin = content.twin(self.state, [Place.HERE], f"id <= {self._last_id} AND {HAS_CAPTION}")
        if twin and not content.is_file_of(twin, self.origin):
            twin = _unfiled(self._as_edited(twin))
        return twin and self._bind(twin, content)

    def _as_edited(self, entry: Entry) -> Entry:
        """The entry, with any edit of it that has yet to be read."""
        return entry

    def _bind(self, old: Entry, content: Content) -> Entry:
        """Record that the entry's photo is this file."""
        photo = content.photo
        if (old.name, old.stamp, old.place) == (photo.name, photo.stamp, Place.HERE) and old.id:
            return (
                self.save(old, replace(old, error=None)) if old.error and old.has_caption else old
            )
        digest = old.digest if old.stamp == photo.stamp else content.digest
        new = replace(old, name=photo.name, stamp=photo.stamp, digest=digest, place=Place.HERE)
        new = self.save(old, replace(new, error=None) if new.has_caption else new)
        if new.id and old.name != new.name:
            self._moved.add(new.id)
            self._unsettled.add(new.id)
        return new

    def _settle_moves(self) -> None:
        entries = list(filter(None, map(self.state.get, sorted(self._unsettled))))
        self._unsettled.clear()
        self._after_moves(entries)

    def _after_moves(self, entries: Sequence[Entry]) -> None:
        for entry in (x for x in entries if x.place != Place.HERE):
            self.save(entry, entry)
            if self.collection and not entry.has_name and entry.review and entry.text:
                message = '%s: another photo has this name now. "%s" is kept for the earlier one.'
                log.warning(message, printable(entry.name), printable(entry.text))

    def _forget(self, entry: Entry) -> None:
        self.state.delete(entry)


def _unfiled(entry: Entry) -> Entry:
    return replace(entry, id=None, listed=False, sidecar="", sidecar_stamp="", keywords=())
