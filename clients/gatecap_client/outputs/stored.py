"""What every resumable output does: know its photos, and keep what people made of the captions."""

import logging
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from pathlib import Path

from gatecap import GatecapError
from gatecap.display import as_sentence
from gatecap_client.escaping import printable
from gatecap_client.job.entry import Entry, Place, as_record
from gatecap_client.job.identity import Content, has_left, stamp_of
from gatecap_client.job.litter import Litter
from gatecap_client.job.output import (
    ALREADY_DONE,
    Policy,
    Verdict,
    held_back,
    require_confidence,
)
from gatecap_client.job.settings import MODEL, Settings
from gatecap_client.job.state import State
from gatecap_client.results import Photo, Result, Review

log = logging.getLogger(__name__)

MOVED = "moved or copied, with its caption"
UNCHECKED = "already captioned, by a model with no confidence to check"
CHANGED = "the photo has changed since its caption was reviewed, and the review was kept"
OWN_REVIEW = "this output has another review of it, which was kept"
AWAY = "kept for a photo that is away or cannot be read"
EDITED = "kept as you edited it"

# Lets other threads use the state for the length of a block.
Pause = Callable[[], AbstractContextManager[object]]


class StoredOutput(ABC):
    def __init__(
        self, state: State, origin: Path, settings: Settings, policy: Policy, notes: Counter[str]
    ) -> None:
        self.state, self.origin, self.settings = state, origin, settings
        self._policy, self._notes = policy, notes
        # Copies within one run are all captioned, so that the counts do not depend on timing.
        self._last_id = state.highest("id")
        self._put_off: set[str] = set()
        self._failed_now: set[str] = set()
        self._litter = Litter()

    @abstractmethod
    def take_up_edits(self, entries: Iterable[Entry] | None = None) -> None:
        """Make reviews of what people changed in the output, for these entries at least."""

    @abstractmethod
    def save(self, old: Entry, new: Entry, *, afresh: bool = False) -> Entry:
        """Store `new`, as pending if the output must change. `afresh` if the settings did."""

    @abstractmethod
    def flush(self, pause: Pause = nullcontext) -> None:
        """Bring the output up to date with the state."""

    @abstractmethod
    def _deliver(self, old: Entry, new: Entry) -> Verdict:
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

    def locate(self, entry: Entry) -> Photo:
        """The entry's own photo, for a person to judge its caption by, and never another."""
        path = self.origin / entry.name
        content = Content(Photo(path, entry.name, stamp_of(path), prefix=entry.prefix))
        if entry.stamp and content.photo.stamp and not content.matches(entry):
            raise GatecapError(
                f"{printable(entry.name)} has moved or changed. Run `gatecap caption` again first."
            )
        return content.photo

    def plan(self, photo: Photo) -> Verdict:
        if not photo.stamp:
            return Verdict()  # There is no such photo, as reading it will report.
        self._litter.look_in(photo.path.parent)
        entry, moved = self._identify(photo)
        if entry and entry.has_caption and entry.stamp != photo.stamp:
            # Its caption may belong to a photo that has moved to where the walk has yet to come.
            if photo.name not in self._put_off:
                self._put_off.add(photo.name)
                return Verdict(later=True)
            self._put_off.remove(photo.name)
        return self._plan(photo, entry, MOVED if moved else ALREADY_DONE)

    @abstractmethod
    def _plan(self, photo: Photo, entry: Entry | None, done: str) -> Verdict: ...

    def write(self, result: Result) -> Verdict:
        photo = result.photo
        old = self.state.named(photo.name) or Entry(photo.name)
        if result.error:
            self._failed_now.add(photo.name)
            if old.has_caption:
                self._notes[AWAY] += 1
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
            self.state.put(
                replace(old, id=None, place=Place.EARLIER_VERSION, listed=False, filed_as="")
            )
            if old.caption and new.caption and old.caption.text != new.caption.text:
                warning = CHANGED
        if result.review and (old.review is None or old.review.source == "import"):
            new = self.with_review(new, replace(result.review, source="import"))
        elif result.review and result.review.text != old.text:
            warning = OWN_REVIEW
        verdict = self._deliver(old, new)
        unchanged = Verdict(skip=ALREADY_DONE) if new == old else Verdict()
        outcome = verdict if verdict.skip or verdict.error else self.held_back(new) or unchanged
        return replace(outcome, warning=warning or verdict.warning)

    def finish(self) -> None:
        for entry in self.state.select("error IS NOT NULL AND record = x'' AND review IS NULL"):
            # The file has gone, or the folder that could not be read now can.
            if entry.name not in self._failed_now and not (self.origin / entry.name).is_file():
                self._forget(entry)
        self._litter.remove()

    def with_review(self, entry: Entry, review: Review | None, step: int | None = None) -> Entry:
        """The one way that a review is replaced, so that none is ever lost."""
        if entry.id and entry.review != review:
            self.state.remember(entry, review, step)
        return replace(entry, review=review)

    def _with_edit(
        self, entry: Entry, written: str, text: str, *, in_sentence: bool = False
    ) -> Entry:
        """The entry after a person put `text` in the output, where it reads as `written`."""
        review: Review | None = Review("corrected" if text else "rejected", text, "edit")
        if (own := entry.caption) and text == (as_sentence(own) if in_sentence else own.text):
            review = None
        self._notes[EDITED] += 1
        return replace(self.with_review(entry, review), known=(written,))

    def _is_old_copy(self, entry: Entry, written: str) -> bool:
        """Whether an earlier text is back because an editor saved the file as it had loaded it."""
        if written not in entry.known[:-1] or not (entry.pending or entry.review):
            return False
        if not entry.pending:
            log.warning(
                "%s: an older caption was saved over its review, which was put back. "
                "To return to the older one, use `gatecap review`.",
                printable(entry.name),
            )
        return True

    def _skip_if_done(self, photo: Photo, entry: Entry | None, done: str) -> Verdict:
        if not entry or not entry.has_caption or entry.stamp != photo.stamp:
            return Verdict()
        is_outdated = entry.outdated or entry.prefix != photo.prefix
        if self._policy.imports or (is_outdated and not entry.review):
            return Verdict()
        if self.settings.min_confidence is not None and not entry.review and entry.caption:
            if entry.caption.model == self.settings.fixed.get(MODEL):
                require_confidence(entry.caption)
            if entry.caption.text and entry.caption.confidence is None:
                return Verdict(skip=UNCHECKED)
        return self.held_back(entry) or Verdict(skip=done)

    def held_back(self, entry: Entry) -> Verdict | None:
        least = self.settings.min_confidence
        return None if least is None else held_back(entry.result(self.origin), least)

    def _identify(self, photo: Photo) -> tuple[Entry | None, bool]:
        """The photo's entry, and whether that has come from another name."""
        content, entry = Content(photo), self.state.named(photo.name)
        if entry and entry.has_caption and (not entry.stamp or content.matches(entry)):
            return self._settle(entry, content), False

        twins = list(content.twins(self.state, self._last_id))
        if twin := next((x for x in twins if has_left(x, self.origin, photo)), None):
            if entry:
                self._displace(entry)
            return self._settle(twin, content), True
        if twins and not (entry and entry.has_caption):
            if entry:
                self._forget(entry)
            copy = replace(twins[0], id=None, listed=False, filed_as="", rank=0)
            return self._settle(copy, content), True
        return entry, False

    def _settle(self, old: Entry, content: Content) -> Entry:
        photo = content.photo
        new = replace(
            old,
            name=photo.name,
            stamp=photo.stamp,
            digest=old.digest or content.digest,
            place=Place.HERE,
            error=None,
        )
        return old if new == old and old.id else self.save(old, new)

    def _displace(self, entry: Entry) -> None:
        if entry.has_caption:
            self.save(entry, replace(entry, place=Place.DISPLACED))
        else:
            self._forget(entry)

    def _forget(self, entry: Entry) -> None:
        self.state.delete(entry)
