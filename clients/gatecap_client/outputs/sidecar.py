"""Results in a file beside each photo."""

import errno
import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path, PurePosixPath

from gatecap.files import STATE_FOLDER
from gatecap.images.walk import holds_image
from gatecap_client.job.output import ALREADY_DONE, Policy, Verdict, replacing
from gatecap_client.job.state import Entry, State, open_state, scratch_state
from gatecap_client.outputs.formats import SidecarError, SidecarFormat
from gatecap_client.results import Photo, Result

KEPT = "kept a sidecar that is not gatecap's; --overwrite replaces it"
RESTORED = "sidecar written from an earlier run"
# These would fail for every photo, so they stop the job.
_DISK_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_IGNORES_CASE = sys.platform in ("darwin", "win32")


class SidecarOutput:
    def __init__(self, base: Path, format: SidecarFormat, state: State, policy: Policy) -> None:
        self._base, self._format, self._state, self._policy = base, format, state, policy

    def plan(self, photo: Photo) -> Verdict:
        if not photo.stamp:
            return Verdict()  # There is no such photo, as reading it will report.
        try:
            target, warning = self._claim(photo)
            return replace(self._plan(photo, target), warning=warning)
        except (OSError, SidecarError) as error:
            return _failure(error)

    def write(self, result: Result) -> Verdict:
        photo = result.photo
        if result.caption is None:
            return Verdict()
        try:
            target, _ = self._claim(photo)
            existing, ours = _read(target), self._ours(photo)
            content = self._format.render(result.caption, photo.path, existing, ours)
            self._state.add(Entry(photo.name, photo.stamp, content))
            self._state.commit()
            return self._deliver(photo, target, content)
        except (OSError, SidecarError) as error:
            return _failure(error)

    def finish(self) -> None:
        self._state.commit()

    def _plan(self, photo: Photo, target: Path) -> Verdict:
        entry = self._state.current(photo.name)
        if entry is not None and entry.stamp != photo.stamp:
            entry = None
        overwrite = self._policy.overwrite
        if entry and entry.written and target.exists() and not overwrite:
            return Verdict(skip=ALREADY_DONE)
        existing = _read(target)
        if existing and not overwrite and self._format.must_keep(existing, self._ours(photo)):
            return Verdict(skip=KEPT)
        if entry is None:
            return Verdict(target=target)
        return self._deliver(photo, target, entry.content, again=True)

    def _deliver(self, photo: Photo, target: Path, content: bytes, again: bool = False) -> Verdict:
        # Read afresh: the file may have appeared while the photo was being captioned.
        existing, ours, overwrite = _read(target), self._ours(photo), self._policy.overwrite
        if existing and not overwrite and self._format.must_keep(existing, ours):
            return Verdict(skip=KEPT)
        merged = self._format.merge(content, existing, ours, overwrite=overwrite)
        if merged != existing and merged is not None and not self._policy.dry_run:
            with replacing(target) as draft:
                draft.write_bytes(merged)
        self._state.mark_written(photo.name)
        if not again:
            return Verdict(warning=None if overwrite else self._format.remark(existing, ours))
        changed = merged != existing
        return Verdict(skip=RESTORED, target=target) if changed else Verdict(skip=ALREADY_DONE)

    def _ours(self, photo: Photo) -> list[bytes]:
        return [entry.content for entry in self._state.history(photo.name)]

    def _claim(self, photo: Photo) -> tuple[Path, str | None]:
        """The photo's sidecar, and a warning if another photo has the usual name."""
        name = PurePosixPath(photo.name)
        choices = self._format.names(photo.path)
        holder = None
        for choice in choices:
            key = str(name.with_name(choice.name))
            key = key.casefold() if _IGNORES_CASE else key
            claimant = self._state.claimant(key)
            if claimant is not None and claimant != photo.name:
                if os.path.lexists(self._base / claimant):
                    holder = holder or PurePosixPath(claimant).name
                    continue
                self._state.inherit(claimant, photo.name)
            if holds_image(choice):
                holder = holder or choice.name
                continue
            if claimant != photo.name:
                self._state.claim(key, photo.name)
            if holder is None:
                return choice, None
            detail = f"{choices[0].name} goes with {holder}, so this one's is {choice.name}"
            return choice, f"two photos would share a sidecar ({detail})"
        raise SidecarError(f"it would share {choices[0].name} with {holder}. Rename one of them.")


@contextmanager
def open_sidecar_output(
    base: Path, format: SidecarFormat, settings: Mapping[str, object], policy: Policy
) -> Iterator[SidecarOutput]:
    folder = base / STATE_FOLDER / f"sidecars{format.suffix}.job"
    with scratch_state(folder) if policy.dry_run else open_state(folder) as state:
        state.adopt(settings, restart=policy.restart, insist=policy.overwrite)
        yield SidecarOutput(base, format, state, policy)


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
