"""Results in a file beside each photo."""

import errno
import logging
import os
import shutil
import stat
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from contextlib import nullcontext, suppress
from dataclasses import replace
from pathlib import Path, PurePosixPath

from gatecap import Caption, SetupError
from gatecap.files import STATE_FOLDER
from gatecap.images.walk import holds_image
from gatecap_client.escaping import printable
from gatecap_client.job.entry import Entry, Place, fold
from gatecap_client.job.identity import Content, size_and_time, stamp_of
from gatecap_client.job.output import ALREADY_DONE, Policy, Verdict, replacing
from gatecap_client.job.settings import Settings
from gatecap_client.job.state import State
from gatecap_client.outputs.file import EditError, some_of
from gatecap_client.outputs.formats import SidecarError, SidecarFormat
from gatecap_client.outputs.owners import Claim, Owner, assign, weigh
from gatecap_client.outputs.stored import Pause, StoredOutput
from gatecap_client.results import Photo, Result, Review

log = logging.getLogger(__name__)

KEPT = "kept a sidecar that is not gatecap's; --overwrite replaces it"
RESTORED = "sidecar written from an earlier run"
# These would fail for every photo, so they stop the job.
_DISK_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_NO_CAPTION = Caption("", (), (), (), "")


class SidecarOutput(StoredOutput):
    """An entry's `sidecar` is where that file was last seen, which is moved to follow its photo."""

    def __init__(
        self,
        format: SidecarFormat,
        aside: Path,
        state: State,
        origin: Path,
        settings: Settings,
        policy: Policy,
        notes: Counter[str],
    ) -> None:
        super().__init__(state, origin, settings, policy, notes)
        self._format, self._aside = format, aside
        self._just_left: set[int | None] = set()
        # It is the drive that decides, not the system: Linux too has USB disks and shares.
        self._ignores_case = (origin / STATE_FOLDER.upper()).exists()

    @property
    def has_sentence(self) -> bool:
        return self._format.has_sentence

    def follow_photos(self, photos: Iterable[Photo] = (), *, conclude: bool = False) -> None:
        self._unsettled.update(self._strays())
        super().follow_photos(photos, conclude=conclude)

    def take_up_edits(self, entries: Iterable[Entry] | None = None) -> None:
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
        news = (
            afresh or old.outdated > new.outdated or old.digest not in ("", old.stamp, new.digest)
        )
        news |= (old.name, old.record, old.review) != (new.name, new.record, new.review)
        news |= old.listed != listed
        return self.state.put(replace(new, listed=listed, pending=new.pending or news))

    def flush(self, pause: Pause = nullcontext) -> None:
        self._unsettled.update(self._strays())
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

    def write(self, result: Result) -> Verdict:
        return super().write(result) if result.photo.stamp else Verdict()

    def finish(self) -> None:
        super().finish()
        self.state.commit()

    def _plan(self, photo: Photo, entry: Entry | None, done: str) -> Verdict:
        entry = entry or self._converted(photo) or Entry(photo.name)
        try:
            sidecar, warning = self._choose(entry)
            return replace(self._plan_sidecar(photo, entry, sidecar, done), warning=warning)
        except (OSError, SidecarError) as error:
            return _failure(error)

    def _plan_sidecar(self, photo: Photo, entry: Entry, sidecar: str, done: str) -> Verdict:
        target = self.origin / sidecar
        if (
            self._policy.dry_run
            and entry.sidecar != sidecar
            and (entry.sidecar or self._holder(sidecar))
        ):
            return replace(self._skip_if_done(photo, entry, done), target=target)
        entry = self._attach(entry, sidecar)
        if self._policy.overwrite:
            new = replace(self._without_edits(entry), deleted_keywords=(), keywords=())
            entry = self.save(new, new, afresh=True)
        is_owners = entry.review and entry.review.state == "kept" and entry.review.is_from_file
        if entry.review and (is_owners or not entry.stamp):
            entry = self._seat(entry, Content(photo))
        if is_owners and target.exists():
            self.state.update("id = ?", entry.id, pending=False)
            return Verdict(skip=KEPT)
        if is_owners and not entry.pending:  # Deleting one's own sidecar asks for a caption.
            entry = self.save(entry, self._without_edits(entry))

        verdict = self._skip_if_done(photo, entry, done)
        if not verdict.skip:
            if existing := _read(target):
                self._format.text(existing)  # One that cannot be read fails before the model runs.
            return Verdict(target=target)
        if entry.pending or (entry.listed and not target.exists()):
            changed = self._write(entry).target
            if changed and verdict.skip == ALREADY_DONE:
                return Verdict(skip=RESTORED, target=target)
        elif entry.contents and not self._policy.dry_run:
            _limit_access(target, photo.path)
        return verdict

    def _deliver(self, old: Entry, new: Entry) -> Verdict:
        entry = self.save(old, new)
        if new.error or not entry.pending:
            return Verdict()
        try:
            return self._write(self._attach(entry, self._choose(entry)[0]))
        except (OSError, SidecarError) as error:
            return _failure(error)

    def _strays(self) -> list[int]:
        """The entries whose photo has moved, and whose sidecar has yet to follow."""
        query = "SELECT id, name, sidecar FROM entries WHERE sidecar != x'' AND place <= 0"
        rows = self.state.database.execute(query)
        return [id for id, *names in rows if not self._is_beside(*map(os.fsdecode, names))]

    def _is_beside(self, name: str, sidecar: str) -> bool:
        stems = os.path.splitext(name)[0], name  # noqa: PTH122
        return self._key(sidecar[: -len(self._format.suffix)]) in map(self._key, stems)

    def _after_moves(self, entries: Sequence[Entry]) -> None:
        """Find the sidecars of these photos, which may or may not have been moved with them."""
        self._just_left.update(entry.id for entry in entries if entry.place == Place.AWAY)
        arrivals: dict[str, list[Entry]] = defaultdict(list)
        for entry in entries:
            if entry.sidecar and entry.place <= Place.HERE:
                paths = self._format.names(self.origin / entry.name)
                for sidecar in {entry.sidecar, *(_beside(entry.name, path) for path in paths)}:
                    arrivals[sidecar].append(entry)
        claims = {x: self._claim(x, arrivals[x]) for x in arrivals if stamp_of(self.origin / x)}
        owners = dict(zip(claims, assign(list(claims.values())), strict=True))
        if doubtful := [sidecar for sidecar, owner in owners.items() if owner is None]:
            if not self._policy.adopts:
                raise EditError(
                    f"{printable(some_of(doubtful))} changed while their photos changed names, so "
                    "whose they are is not clear. Nothing was changed. Put each beside its photo, "
                    "and say so by running once with the photos' folder as --from too."
                )
            for x in doubtful:
                owners[x] = next((y.id for y in arrivals[x] if self._is_beside(y.name, x)), None)

        owned: dict[Owner | None, list[str]] = defaultdict(list)
        for sidecar, owner in owners.items():
            owned[owner].append(sidecar)
            if (holder := self._holder(sidecar)) and holder.id != owner:
                self.state.put(replace(holder, sidecar=""))
        for entry in filter(None, (self.state.get(x) for x in owned if isinstance(x, int))):
            ranks = {
                x: (self._has_text(entry, x), self._is_beside(entry.name, x))
                for x in owned[entry.id]
            }
            *others, sidecar = sorted(ranks, key=ranks.__getitem__)
            for other in others:
                if ranks[other][0] and not self._policy.dry_run:
                    self._move(self.origin / other, self._held(entry))
            self._as_edited(self.state.put(replace(entry, sidecar=sidecar)))
        for entry in entries:
            if entry.place != Place.HERE and (now := self.state.get(entry.id or 0)):
                self._as_edited(now)

    def _claim(self, sidecar: str, arrivals: Sequence[Entry]) -> Claim:
        holder = self._holder(sidecar)
        if holder and holder.id and self._is_home(holder):
            return Claim([[holder.id]], True)
        entries: dict[Owner, Entry] = {x.id: x for x in (holder, *arrivals) if x and x.id}
        stamp = size_and_time(stamp_of(self.origin / sidecar))
        same = [id for id, x in entries.items() if size_and_time(x.sidecar_stamp) == stamp]
        near = [id for id, x in entries.items() if x.place <= Place.HERE]
        far = [id for id in entries if id not in near]
        claim = weigh(same or near, far, lambda id: self._has_text(entries[id], sidecar))
        # Two XMP files may share a description, and differ in all the rest.
        return claim if same or self._format.holds_only_the_caption else Claim(claim.tiers)

    def _has_text(self, entry: Entry, sidecar: str) -> bool:
        with suppress(OSError, SidecarError):
            text = self._format.text(_read(self.origin / sidecar) or b"")
            return text in entry.known or (bool(text) and text == entry.owners_text)
        return False

    def _holder(self, sidecar: str) -> Entry | None:
        entries = self.state.select("folded_sidecar = ?", os.fsencode(fold(sidecar)))
        return next((x for x in entries if self._key(x.sidecar) == self._key(sidecar)), None)

    def _is_home(self, entry: Entry) -> bool:
        is_there = entry.place <= Place.HERE and os.path.lexists(self.origin / entry.name)
        return is_there and self._is_beside(entry.name, entry.sidecar)

    def _converted(self, photo: Photo) -> Entry | None:
        """A photo that has turned from a.jpg into a.png since the last run counts as retouched."""
        holder = self._holder(_beside(photo.name, self._format.names(photo.path)[0]))
        if holder and holder.id in self._just_left and holder.place == Place.AWAY:
            return self.state.put(replace(holder, name=photo.name, place=Place.MISSING))
        return None

    def _choose(self, entry: Entry) -> tuple[str, str | None]:
        """The photo's sidecar, and a warning if another photo has the usual name."""
        choices, rival = self._format.names(self.origin / entry.name), None
        for choice in choices:
            sidecar = _beside(entry.name, choice)
            holder = self._holder(sidecar)
            if holder and holder.id != entry.id and self._is_home(holder):
                rival = rival or PurePosixPath(holder.name).name
            elif holds_image(choice):
                rival = rival or choice.name
            else:
                detail = f"{choices[0].name} goes with {rival}, so this one's is {choice.name}"
                return sidecar, rival and f"two photos would share a sidecar ({detail})"
        raise SidecarError(f"it would share {choices[0].name} with {rival}. Rename one of them.")

    def _attach(self, entry: Entry, sidecar: str) -> Entry:
        """Bring the entry's sidecar to this place, and take up its edits."""
        if self._key(entry.sidecar) == self._key(sidecar):
            return self._take_up(entry)
        target, photo = self.origin / sidecar, self.origin / entry.name
        hidden = self._format.hides(target, photo)
        hidden_holder = hidden and self._holder(_beside(entry.name, hidden))
        if hidden_holder and hidden_holder.id != entry.id:
            hidden = None
        holder = self._holder(sidecar)
        if not self._policy.dry_run:
            if holder:
                self._set_aside(holder)
            if entry.sidecar and not (hidden and hidden_holder):
                self._set_aside(entry)
            if entry.id and self._held(entry).exists() and not os.path.lexists(target):
                self._move(self._held(entry), target)
            elif hidden and not os.path.lexists(target):
                _replace(target, None, hidden.read_bytes(), photo)
        if not os.path.lexists(target) or not self._has_text(entry, sidecar):
            entry = replace(entry, keywords=(), owners_text="")  # It is not the file that had them.
        entry = replace(entry, sidecar=sidecar, sidecar_stamp="", pending=entry.has_caption)
        return self._take_up(self.state.put(entry), is_new=True)

    def _set_aside(self, entry: Entry) -> None:
        """Keep the entry's sidecar beside the state, until there is a place for it."""
        path, is_gone = self.origin / entry.sidecar, entry.place > Place.HERE
        self.state.put(replace(entry, sidecar=""))
        # If its text is new, it came with the photo that has taken the name.
        if path.is_file() and (not is_gone or self._has_text(entry, entry.sidecar)):
            self._move(path, self._held(entry))
            if is_gone and (entry.review or not self._format.holds_only_the_caption):
                message = "%s: another photo has this name now. The earlier one's is kept as %s."
                log.warning(message, printable(entry.sidecar), printable(str(self._held(entry))))
        self.state.commit()

    def _held(self, entry: Entry) -> Path:
        return self._aside / f"{entry.id}{self._format.suffix}"

    def _move(self, path: Path, target: Path) -> None:
        target.parent.mkdir(exist_ok=True)
        (shutil.copy2 if self._format.is_shared(path) else shutil.move)(path, target)

    def _as_edited(self, entry: Entry) -> Entry:
        with suppress(OSError, SidecarError):  # Writing it will name the cause.
            return self._take_up(entry) if entry.sidecar else entry
        return entry

    def _take_up(self, old: Entry, *, is_new: bool = False) -> Entry:
        format, target = self._format, self.origin / old.sidecar
        stamp = stamp_of(target)
        # Parsing XMP is slow enough to be worth avoiding.
        if not stamp or (stamp == old.sidecar_stamp and not format.holds_only_the_caption):
            return old
        existing = _read(target) or b""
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
            if written and format.holds_only_the_caption and not self._policy.overwrite:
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

    def _write(self, entry: Entry) -> Verdict:
        """The verdict has a target if the file changed."""
        format, overwrite = self._format, self._policy.overwrite
        target, photo = self.origin / entry.sidecar, self.origin / entry.name
        existing, ours, review = _read(target), entry.contents, entry.review
        written = None if existing is None else format.text(existing)
        is_edit = review and review.is_from_file and format.plain(written or "") == review.text
        if review and is_edit and format.holds_only_the_caption:
            self.state.update("id = ?", entry.id, pending=False)
            return Verdict(skip=KEPT if review.state == "kept" else None)
        if existing and written in entry.known and not is_edit:
            ours = (*ours, format.as_ours(existing))

        result = entry.result(self.origin).reviewed()
        caption = result.caption if entry.listed and result.caption else _NO_CAPTION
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
        if merged != existing and not self._policy.dry_run:
            _replace(target, existing, merged, photo)
        keywords = tuple(x.label for x in caption.objects if x.label.casefold() in listed)
        entry = replace(entry, known=known, contents=(content,), keywords=keywords, pending=False)
        self.state.put(replace(entry, sidecar_stamp=stamp_of(target)))
        remark = None if overwrite or is_edit else format.remark(existing, (*ours, content))
        return Verdict(warning=remark, target=target if merged != existing else None)

    def _key(self, name: str) -> str:
        return fold(name) if self._ignores_case else name


def _beside(name: str, sidecar: Path) -> str:
    return str(PurePosixPath(name).with_name(sidecar.name))


def _replace(sidecar: Path, existing: bytes | None, merged: bytes | None, photo: Path) -> None:
    def check() -> None:
        if _read(sidecar) != existing:
            raise SidecarError("its sidecar was saved by another program just now, and was kept")

    if merged is None:
        check()
        sidecar.unlink()
        return
    _limit_access(sidecar, photo)
    with replacing(sidecar) as draft:
        draft.touch()
        _limit_access(draft, photo)
        draft.write_bytes(merged)
        check()


def _limit_access(sidecar: Path, photo: Path) -> None:
    """Those who may not read a photo may not read what it shows."""
    with suppress(FileNotFoundError, PermissionError):  # Not every drive has modes.
        own, photos = sidecar.stat(), photo.stat()
        others_read = photos.st_mode & stat.S_IROTH
        group_reads = photos.st_mode & stat.S_IRGRP if own.st_gid == photos.st_gid else others_read
        barred = (0 if group_reads else stat.S_IRWXG) | (0 if others_read else stat.S_IRWXO)
        if own.st_mode & barred:
            sidecar.chmod(stat.S_IMODE(own.st_mode) & ~barred)


def _read(sidecar: Path) -> bytes | None:
    if sidecar.is_file():
        return sidecar.read_bytes()
    if os.path.lexists(sidecar):
        raise SidecarError(f"{sidecar.name} is in the way of its sidecar, and is not a file")
    return None


def _failure(error: OSError | SidecarError) -> Verdict:
    if isinstance(error, SidecarError):
        return Verdict(error=str(error))
    if error.errno in _DISK_FULL:
        raise error
    return Verdict(error=f"its sidecar cannot be written: {str(error.strerror).lower()}")
