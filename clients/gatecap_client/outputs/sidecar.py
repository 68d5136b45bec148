"""Results in a file beside each photo."""

import errno
import json
import os
from collections import Counter
from collections.abc import Iterable
from contextlib import nullcontext, suppress
from dataclasses import replace
from pathlib import Path, PurePosixPath

from gatecap import Caption, SetupError
from gatecap.files import STATE_FOLDER
from gatecap.images.walk import holds_image
from gatecap_client.escaping import printable
from gatecap_client.job.entry import Entry
from gatecap_client.job.identity import Content, fold, stamp_of
from gatecap_client.job.output import ALREADY_DONE, Policy, Verdict, replacing
from gatecap_client.job.settings import Settings
from gatecap_client.job.state import State
from gatecap_client.outputs.formats import SidecarError, SidecarFormat
from gatecap_client.outputs.stored import Pause, StoredOutput
from gatecap_client.results import Photo, Result, Review

KEPT = "kept a sidecar that is not gatecap's; --overwrite replaces it"
RESTORED = "sidecar written from an earlier run"
# These would fail for every photo, so they stop the job.
_DISK_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_NO_CAPTION = Caption("", (), (), (), "")


class SidecarOutput(StoredOutput):
    """A sidecar is written only when its entry has news, or the file is gone."""

    def __init__(
        self,
        format: SidecarFormat,
        state: State,
        origin: Path,
        settings: Settings,
        policy: Policy,
        notes: Counter[str],
    ) -> None:
        super().__init__(state, origin, settings, policy, notes)
        self._format = format
        # It is the drive that decides, not the system: Linux too has USB disks and shares.
        self._ignores_case = (origin / STATE_FOLDER.upper()).exists()

    @property
    def has_sentence(self) -> bool:
        return self._format.has_sentence

    def take_up_edits(self, entries: Iterable[Entry] | None = None) -> None:
        for entry in self.state.select() if entries is None else entries:
            if self.can_write(entry):
                with suppress(OSError, SidecarError):  # Writing it will name the cause.
                    self._take_up(entry)
        self.state.commit()

    def can_write(self, entry: Entry) -> bool:
        """Once a photo has moved, the sidecar of that name may be another's."""
        path = self.origin / entry.name
        content = Content(Photo(path, entry.name, stamp_of(path)))
        if not (entry.sidecar and entry.has_name and content.photo.stamp):
            return False
        return content.matches(entry) or not any(content.twins(self.state, self._last_id))

    def save(self, old: Entry, new: Entry, *, afresh: bool = False) -> Entry:
        listed = new.has_caption and new.has_name and not self.held_back(new)
        listed = listed and not (new.review and new.review.state == "rejected")
        news = afresh or old.outdated > new.outdated or old.digest not in ("", new.digest)
        news |= (old.record, old.review, old.listed) != (new.record, new.review, listed)
        if old.id and old.has_name and (not new.has_name or old.name != new.name):
            self._leave_behind(old)
        return self.state.put(replace(new, listed=listed, pending=new.pending or news))

    def flush(self, pause: Pause = nullcontext) -> None:
        failure = None
        for entry in self.state.select("pending"):
            if not self.can_write(entry):
                continue  # A later run writes it, wherever the photo is then.
            try:
                self._write(entry)
            except (OSError, SidecarError) as error:
                failure = failure or f"{entry.name}: {_failure(error).error}"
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
        try:
            sidecar, warning = self._claim(photo)
            return replace(self._plan_sidecar(photo, entry, sidecar, done), warning=warning)
        except (OSError, SidecarError) as error:
            return _failure(error)

    def _plan_sidecar(self, photo: Photo, entry: Entry | None, sidecar: str, done: str) -> Verdict:
        target = self.origin / sidecar
        entry = self._attach(entry or Entry(photo.name), sidecar)
        if entry.review and not entry.stamp:
            entry = self._settle(entry, Content(photo))
        if self._policy.overwrite:
            review = None if entry.review and entry.review.is_from_file else entry.review
            entry = replace(self.with_review(entry, review), deleted_keywords=(), keywords=())
            entry = self.save(entry, entry, afresh=True)
        if entry.review and entry.review.state == "kept" and entry.review.is_from_file:
            if entry.stamp != photo.stamp:
                entry = self._settle(replace(entry, digest=""), Content(photo))
            if not entry.pending and target.exists():
                return Verdict(skip=KEPT)
            if not entry.pending:  # Deleting one's own sidecar asks for a caption.
                entry = self.save(entry, replace(self.with_review(entry, None), known=()))

        verdict = self._skip_if_done(photo, entry, done)
        if not verdict.skip:
            if existing := _read(target):
                self._format.text(existing)  # One that cannot be read fails before the model runs.
            return Verdict(target=target)
        if entry.pending or (entry.listed and not target.exists()):
            changed = self._write(entry).target
            if changed and verdict.skip == ALREADY_DONE:
                return Verdict(skip=RESTORED, target=target)
        return verdict

    def _deliver(self, old: Entry, new: Entry) -> Verdict:
        if new.error:
            self.save(old, new)
            return Verdict()
        try:
            sidecar, _ = self._claim(new.result(self.origin).photo)
            entry = self.save(old, new)
            return self._write(self._attach(entry, sidecar)) if entry.pending else Verdict()
        except (OSError, SidecarError) as error:
            return _failure(error)

    def _attach(self, entry: Entry, sidecar: str) -> Entry:
        """Give the entry this sidecar, and take up the edits that go with its photo."""
        left = self.state.fact(_left_at(self._key(sidecar)))
        if self._key(entry.sidecar) == self._key(sidecar) and not left:
            return self._take_up(entry)
        existing = _read(self.origin / sidecar)
        is_leftover = bool(left and existing and self._format.text(existing) in left["known"])
        if existing is None or is_leftover:
            # The photo has moved without its sidecar.
            former = self.state.claimant(self._key(entry.sidecar)) if entry.sidecar else None
            holder = self.state.named(former) if former else None
            if former and not (
                holder and holder.id != entry.id and holder.sidecar == entry.sidecar
            ):
                entry = self._take_up(entry)
                self._leave_behind(entry)
            entry = replace(entry, pending=entry.has_caption, keywords=(), owners_text="")
        if is_leftover:
            ours = (content.encode() for content in left["contents"])
            known = (*left["known"], *entry.known)
            entry = replace(entry, known=known, contents=(*ours, *entry.contents), pending=True)
        self.state.set_fact(_left_at(self._key(sidecar)), None)
        entry = replace(entry, sidecar=sidecar, sidecar_stamp="")
        return self._take_up(self.state.put(entry) if entry.id or is_leftover else entry)

    def _leave_behind(self, entry: Entry) -> None:
        """Note what gatecap knows to be in a sidecar, which the next photo there may replace."""
        if entry.sidecar and entry.known:
            left = {"known": entry.known, "contents": [x.decode() for x in entry.contents]}
            self.state.set_fact(_left_at(self._key(entry.sidecar)), left)

    def _take_up(self, old: Entry) -> Entry:
        format, target = self._format, self.origin / old.sidecar
        stamp = stamp_of(target)
        # Parsing XMP is slow enough to be worth avoiding.
        if not stamp or (stamp == old.sidecar_stamp and not format.holds_only_the_caption):
            return old
        existing = _read(target) or b""
        written = format.text(existing)
        new = replace(old, sidecar_stamp=stamp)
        if old.keywords:
            present = format.keywords(existing)
            deleted = [label for label in old.keywords if label.casefold() not in present]
            new = replace(new, deleted_keywords=(*old.deleted_keywords, *deleted))
            new = replace(new, keywords=tuple(x for x in old.keywords if x not in deleted))

        if not old.known:
            if not (written and format.holds_only_the_caption):
                return old
            review = Review("kept", format.plain(written), "edit")
            new = replace(self.with_review(new, review), known=(written,), pending=False)
        elif written in (old.owners_text or old.known[-1], old.known[-1]):
            return old if new == old else self.state.put(new)
        elif self._is_old_copy(old, written):
            return self.state.put(replace(new, pending=True))
        else:
            new = self._with_edit(
                new, written, format.plain(written), in_sentence=format.has_sentence
            )
            new = replace(new, pending=False, owners_text="")
        return self.state.put(replace(new, listed=bool(new.text)))

    def _write(self, entry: Entry) -> Verdict:
        """The verdict has a target if the file changed."""
        format, target, overwrite = (
            self._format,
            self.origin / entry.sidecar,
            self._policy.overwrite,
        )
        # Read afresh: the file may have been edited while the photo was being captioned.
        entry = entry if overwrite else self._take_up(entry)
        existing, ours, review = _read(target), entry.contents, entry.review
        written = None if existing is None else format.text(existing)
        if review and review.is_from_file and format.plain(written or "") == review.text:
            self.state.update("id = ?", entry.id, pending=False)
            return Verdict(skip=KEPT if review.state == "kept" else None)
        if existing and written in entry.known:
            ours = (*ours, format.as_ours(existing))

        result = entry.result(self.origin).reviewed()
        caption = result.caption if entry.listed and result.caption else _NO_CAPTION
        content = format.render(caption, result.photo.path, existing, ours)
        merged = format.merge(content, existing, ours, overwrite=overwrite)
        if format.holds_only_the_caption and not entry.listed:
            merged = None
        text, now = format.text_in(content), format.text(merged or b"")
        listed = format.keywords(merged or b"")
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
            _replace(target, existing, merged)
        keywords = tuple(x.label for x in caption.objects if x.label.casefold() in listed)
        entry = replace(entry, known=known, contents=(content,), keywords=keywords, pending=False)
        self.state.put(replace(entry, sidecar_stamp=stamp_of(target)))
        remark = None if overwrite else format.remark(existing, (*ours, content))
        return Verdict(warning=remark, target=target if merged != existing else None)

    def _key(self, sidecar: str) -> str:
        return fold(sidecar) if self._ignores_case else sidecar

    def _claim(self, photo: Photo) -> tuple[str, str | None]:
        """The photo's sidecar, and a warning if another photo has the usual name."""
        name = PurePosixPath(photo.name)
        choices = self._format.names(photo.path)
        holder = None
        for choice in choices:
            sidecar = str(name.with_name(choice.name))
            claimant = self.state.claimant(self._key(sidecar))
            if claimant is not None and self._key(claimant) != self._key(photo.name):
                if os.path.lexists(self.origin / claimant):
                    holder = holder or PurePosixPath(claimant).name
                    continue
                if (gone := self.state.named(claimant)) and gone.sidecar == sidecar:
                    gone = self._take_up(gone)
                    if not gone.review:
                        self._leave_behind(gone)
            if holds_image(choice):
                holder = holder or choice.name
                continue
            if claimant != photo.name:
                self.state.claim(self._key(sidecar), photo.name)
            if holder is None:
                return sidecar, None
            detail = f"{choices[0].name} goes with {holder}, so this one's is {choice.name}"
            return sidecar, f"two photos would share a sidecar ({detail})"
        raise SidecarError(f"it would share {choices[0].name} with {holder}. Rename one of them.")


def _left_at(sidecar: str) -> str:
    return f"left at {json.dumps(sidecar)}"


def _replace(sidecar: Path, existing: bytes | None, merged: bytes | None) -> None:
    def check() -> None:
        if _read(sidecar) != existing:
            raise SidecarError("its sidecar was saved by another program just now, and was kept")

    if merged is None:
        check()
        sidecar.unlink()
        return
    with replacing(sidecar) as draft:
        draft.write_bytes(merged)
        check()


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
