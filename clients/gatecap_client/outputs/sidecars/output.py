"""Writing each photo's sidecar, and reading back what people changed in it."""

import errno
import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import nullcontext, suppress
from dataclasses import replace
from pathlib import Path

from gatecap import SetupError
from gatecap_client.escaping import printable
from gatecap_client.job.entry import Entry, Place
from gatecap_client.job.identity import Content, stamp_of
from gatecap_client.job.output import ALREADY_DONE, Outcome
from gatecap_client.outputs.file import EditError, some_of
from gatecap_client.outputs.formats import SidecarError, SidecarFormat
from gatecap_client.outputs.owners import Owner, assign
from gatecap_client.outputs.sidecars.files import limit_access, read_sidecar, replace_sidecar
from gatecap_client.outputs.sidecars.places import SidecarPlaces, beside
from gatecap_client.outputs.stored import Pause, Run, StoredOutput
from gatecap_client.results import NO_CAPTION, Photo, Result, Review

KEPT = "kept a sidecar that is not gatecap's; --overwrite replaces it"
RESTORED = "sidecar written from an earlier run"
# These would fail for every photo, so they stop the job.
_DISK_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class SidecarOutput(StoredOutput):
    def __init__(self, format: SidecarFormat, aside: Path, run: Run) -> None:
        super().__init__(run)
        self._format, self._places = format, SidecarPlaces(format, run.state, run.origin, aside)
        self._just_left: set[int | None] = set()

    @property
    def has_sentence(self) -> bool:
        return self._format.has_sentence

    def follow_photos(self, photos: Iterable[Photo] = (), *, conclude: bool = False) -> None:
        self._unsettled.update(self._places.strays())
        super().follow_photos(photos, conclude=conclude)

    def read_edits(self, entries: Iterable[Entry] | None = None) -> None:
        if entries is None:
            self.follow_photos()
        for entry in self.state.select() if entries is None else map(self._followed, entries):
            if entry.place <= Place.HERE and stamp_of(self.origin / entry.name):
                self._as_edited(entry)
        self.state.commit()

    def can_write(self, entry: Entry) -> bool:
        return entry.has_name and Content.at(self.origin, entry.name).matches(entry)

    def save(self, old: Entry, new: Entry, *, afresh: bool = False) -> Entry:
        listed = new.has_caption and not self.held_back(new)
        listed = listed and not (new.review and new.review.state == "rejected")
        has_changed = (
            afresh or old.outdated > new.outdated or old.digest not in ("", old.stamp, new.digest)
        )
        has_changed |= (old.name, old.record, old.review) != (new.name, new.record, new.review)
        has_changed |= old.listed != listed
        return self.state.put(replace(new, listed=listed, pending=new.pending or has_changed))

    def flush(self, pause: Pause = nullcontext) -> None:
        self._unsettled.update(self._places.strays())
        self._settle_moves()
        failure = None
        for entry in self.state.select("pending"):
            # Otherwise a later run writes it, wherever the photo is then.
            if self.can_write(entry) and (error := self._deliver(entry, entry).error):
                failure = failure or f"{entry.name}: {error}"
            with pause():
                pass
        self.state.commit()
        if failure:
            raise SetupError(printable(failure))

    def write(self, result: Result) -> Outcome:
        return super().write(result) if result.photo.stamp else Outcome()

    def finish(self) -> None:
        super().finish()
        self.state.commit()

    def _plan(self, photo: Photo, entry: Entry | None, done: str) -> Outcome:
        entry = entry or self._converted(photo) or Entry(photo.name)
        try:
            sidecar, warning = self._places.choose(entry)
            return replace(self._plan_sidecar(photo, entry, sidecar, done), warning=warning)
        except (OSError, SidecarError) as error:
            return _failure(error)

    def _plan_sidecar(self, photo: Photo, entry: Entry, sidecar: str, done: str) -> Outcome:
        target = self.origin / sidecar
        if (
            self._flags.dry_run
            and entry.sidecar != sidecar
            and (entry.sidecar or self._places.holder(sidecar))
        ):
            return replace(self._skip_if_done(photo, entry, done), target=target)
        entry = self._attach(entry, sidecar)
        if self._flags.overwrite:
            new = replace(self._without_edits(entry), deleted_keywords=(), keywords=())
            entry = self.save(new, new, afresh=True)
        is_owners = entry.review and entry.review.state == "kept" and entry.review.is_from_file
        if entry.review and (is_owners or not entry.stamp):
            entry = self._bind(entry, Content(photo))
        if is_owners and target.exists():
            self.state.update("id = ?", entry.id, pending=False)
            return Outcome(skip=KEPT)
        if is_owners and not entry.pending:  # Deleting one's own sidecar asks for a caption.
            entry = self.save(entry, self._without_edits(entry))

        outcome = self._skip_if_done(photo, entry, done)
        if not outcome.skip:
            if existing := read_sidecar(target):
                self._format.text(existing)  # One that cannot be read fails before the model runs.
            return Outcome(target=target)
        if entry.pending or (entry.listed and not target.exists()):
            changed = self._write(entry).target
            if changed and outcome.skip == ALREADY_DONE:
                return Outcome(skip=RESTORED, target=target)
        elif entry.contents and not self._flags.dry_run:
            limit_access(target, photo.path)
        return outcome

    def _deliver(self, old: Entry, new: Entry) -> Outcome:
        entry = self.save(old, new)
        if new.error or not entry.pending:
            return Outcome()
        try:
            return self._write(self._attach(entry, self._places.choose(entry)[0]))
        except (OSError, SidecarError) as error:
            return _failure(error)

    def _after_moves(self, entries: Sequence[Entry]) -> None:
        """Find the sidecars of these photos, which may or may not have been moved with them."""
        self._just_left.update(entry.id for entry in entries if entry.place == Place.AWAY)
        arrivals: dict[str, list[Entry]] = defaultdict(list)
        for entry in entries:
            if entry.sidecar and entry.place <= Place.HERE:
                paths = self._format.names(self.origin / entry.name)
                for sidecar in {entry.sidecar, *(beside(entry.name, path) for path in paths)}:
                    arrivals[sidecar].append(entry)
        claims = {
            x: self._places.claim(x, arrivals[x]) for x in arrivals if stamp_of(self.origin / x)
        }
        owners = dict(zip(claims, assign(list(claims.values())), strict=True))
        if doubtful := [sidecar for sidecar, owner in owners.items() if owner is None]:
            if not self._flags.adopts:
                raise EditError(
                    f"{printable(some_of(doubtful))} changed while their photos changed names, so "
                    "whose they are is not clear. Nothing was changed. Put each beside its photo, "
                    "and say so by running once with the photos' folder as --from too."
                )
            for x in doubtful:
                owners[x] = next(
                    (y.id for y in arrivals[x] if self._places.is_beside(y.name, x)), None
                )

        owned: dict[Owner | None, list[str]] = defaultdict(list)
        for sidecar, owner in owners.items():
            owned[owner].append(sidecar)
            if (holder := self._places.holder(sidecar)) and holder.id != owner:
                self.state.put(replace(holder, sidecar=""))
        for entry in filter(None, (self.state.get(x) for x in owned if isinstance(x, int))):
            ranks = {
                x: (self._places.has_text(entry, x), self._places.is_beside(entry.name, x))
                for x in owned[entry.id]
            }
            *others, sidecar = sorted(ranks, key=ranks.__getitem__)
            for other in others:
                if ranks[other][0] and not self._flags.dry_run:
                    self._places.move(self.origin / other, self._places.held(entry))
            self._as_edited(self.state.put(replace(entry, sidecar=sidecar)))
        for entry in entries:
            if entry.place != Place.HERE and (now := self.state.get(entry.id or 0)):
                self._as_edited(now)

    def _converted(self, photo: Photo) -> Entry | None:
        """A photo that has turned from a.jpg into a.png since the last run counts as retouched."""
        holder = self._places.holder(beside(photo.name, self._format.names(photo.path)[0]))
        if holder and holder.id in self._just_left and holder.place == Place.AWAY:
            return self.state.put(replace(holder, name=photo.name, place=Place.MISSING))
        return None

    def _attach(self, entry: Entry, sidecar: str) -> Entry:
        """Bring the entry's sidecar to this place, and take up its edits."""
        if self._places.key(entry.sidecar) == self._places.key(sidecar):
            return self._read_edit(entry)
        target, photo = self.origin / sidecar, self.origin / entry.name
        hidden = self._format.hides(target, photo)
        hidden_holder = hidden and self._places.holder(beside(entry.name, hidden))
        if hidden_holder and hidden_holder.id != entry.id:
            hidden = None
        holder = self._places.holder(sidecar)
        if not self._flags.dry_run:
            if holder:
                self._places.set_aside(holder)
            if entry.sidecar and not (hidden and hidden_holder):
                self._places.set_aside(entry)
            if entry.id and self._places.held(entry).exists() and not os.path.lexists(target):
                self._places.move(self._places.held(entry), target)
            elif hidden and not os.path.lexists(target):
                replace_sidecar(target, None, hidden.read_bytes(), photo)
        if not os.path.lexists(target) or not self._places.has_text(entry, sidecar):
            entry = replace(entry, keywords=(), owners_text="")  # It is not the file that had them.
        entry = replace(entry, sidecar=sidecar, sidecar_stamp="", pending=entry.has_caption)
        return self._read_edit(self.state.put(entry), is_new=True)

    def _as_edited(self, entry: Entry) -> Entry:
        with suppress(OSError, SidecarError):  # Writing it will name the cause.
            return self._read_edit(entry) if entry.sidecar else entry
        return entry

    def _read_edit(self, old: Entry, *, is_new: bool = False) -> Entry:
        format, target = self._format, self.origin / old.sidecar
        stamp = stamp_of(target)
        # Parsing XMP is slow enough to be worth avoiding.
        if not stamp or (stamp == old.sidecar_stamp and not format.holds_only_the_caption):
            return old
        existing = read_sidecar(target) or b""
        written, new = format.text(existing), replace(old, sidecar_stamp=stamp)
        if old.keywords:
            present = format.keywords(existing)
            deleted = [label for label in old.keywords if label.casefold() not in present]
            new = replace(new, deleted_keywords=(*old.deleted_keywords, *deleted))
            new = replace(new, keywords=tuple(x for x in old.keywords if x not in deleted))
            if deleted and old.review and old.review.keywords:
                left = tuple(x for x in old.review.keywords if x not in deleted)
                new = self.with_review(new, replace(old.review, keywords=left))

        if not old.known:
            if written and format.holds_only_the_caption and not self._flags.overwrite:
                new = self.with_review(new, Review("kept", format.plain(written), "edit"))
                new = replace(new, known=(written,), listed=True, pending=False)
        elif written in (old.owners_text or old.known[-1], old.known[-1]) or (
            is_new and not written
        ):
            pass
        elif written in old.known:
            self._put_back(old)
            new = replace(new, pending=True)
        else:
            new = self._with_edit(new, format.plain(written), in_sentence=format.has_sentence)
            new = replace(new, known=tuple(filter(None, old.known)), owners_text="").knowing(
                written
            )
            new = replace(new, listed=bool(new.text), pending=not format.holds_only_the_caption)
        return old if new == old else self.state.put(new)

    def _write(self, entry: Entry) -> Outcome:
        """The outcome has a target if the file changed."""
        format, overwrite = self._format, self._flags.overwrite
        target, photo = self.origin / entry.sidecar, self.origin / entry.name
        existing, ours, review = read_sidecar(target), entry.contents, entry.review
        written = None if existing is None else format.text(existing)
        is_edit = review and review.is_from_file and format.plain(written or "") == review.text
        if review and is_edit and format.holds_only_the_caption:
            self.state.update("id = ?", entry.id, pending=False)
            return Outcome(skip=KEPT if review.state == "kept" else None)
        if existing and written in entry.known and not is_edit:
            ours = (*ours, format.as_ours(existing))

        result = entry.result(self.origin).reviewed()
        caption = result.caption if entry.listed and result.caption else NO_CAPTION
        content = format.render(caption, photo, existing, ours, by_model=not entry.is_persons)
        merged = format.merge(content, existing, ours, overwrite=overwrite)
        if format.holds_only_the_caption and not entry.listed:
            merged = None
        text = written or "" if is_edit else format.text_in(content)
        now, listed = format.text(merged or b""), format.keywords(merged or b"")
        known = (*(x for x in entry.known if x and x != text), text)
        # Until the file is replaced, what it says now must not be taken for an edit.
        entry = replace(
            (entry if written in (None, now) else entry.knowing(written or "")).knowing(text),
            contents=tuple(dict.fromkeys((*ours, content))),
            owners_text=now if now != text else "",
            pending=True,
        )
        self.state.put(entry)
        self.state.commit()
        if merged != existing and not self._flags.dry_run:
            replace_sidecar(target, existing, merged, photo)
        keywords = tuple(x.label for x in caption.objects if x.label.casefold() in listed)
        entry = replace(entry, known=known, contents=(content,), keywords=keywords, pending=False)
        self.state.put(replace(entry, sidecar_stamp=stamp_of(target)))
        remark = None if overwrite or is_edit else format.remark(existing, (*ours, content))
        return Outcome(warning=remark, target=target if merged != existing else None)


def _failure(error: OSError | SidecarError) -> Outcome:
    if isinstance(error, SidecarError):
        return Outcome(error=str(error))
    if error.errno in _DISK_FULL:
        raise error
    return Outcome(error=f"its sidecar cannot be written: {str(error.strerror).lower()}")
