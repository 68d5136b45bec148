"""Where each photo's sidecar is, and where it belongs."""

import logging
import os
import shutil
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path, PurePosixPath

from gatecap.files import STATE_FOLDER
from gatecap.images.names import folded
from gatecap.images.walk import holds_image
from gatecap_client.escaping import printable
from gatecap_client.job.entry import Entry, Place
from gatecap_client.job.identity import size_and_time, stamp_of
from gatecap_client.job.state import State
from gatecap_client.outputs.formats import SidecarError, SidecarFormat
from gatecap_client.outputs.owners import Claim, Owner, weigh
from gatecap_client.outputs.sidecars.files import read_sidecar

log = logging.getLogger(__name__)


class SidecarPlaces:
    """An entry's `sidecar` is where that file was last seen. `aside` keeps those with no place."""

    def __init__(self, format: SidecarFormat, state: State, origin: Path, aside: Path) -> None:
        self._format, self.state, self.origin, self._aside = format, state, origin, aside
        # It is the drive that decides, not the system: Linux too has USB disks and shares.
        self._ignores_case = (origin / STATE_FOLDER.upper()).exists()

    def choose(self, entry: Entry) -> tuple[str, str | None]:
        """The photo's sidecar, and a warning if another photo has the usual name."""
        choices, rival = self._format.names(self.origin / entry.name), None
        for choice in choices:
            sidecar = beside(entry.name, choice)
            holder = self.holder(sidecar)
            if holder and holder.id != entry.id and self._is_home(holder):
                rival = rival or PurePosixPath(holder.name).name
            elif holds_image(choice):
                rival = rival or choice.name
            else:
                detail = f"{choices[0].name} goes with {rival}, so this one's is {choice.name}"
                return sidecar, rival and f"two photos would share a sidecar ({detail})"
        raise SidecarError(f"it would share {choices[0].name} with {rival}. Rename one of them.")

    def strays(self) -> list[int]:
        """The entries whose photo has moved, and whose sidecar has yet to follow."""
        query = "SELECT id, name, sidecar FROM entries WHERE sidecar != x'' AND place <= 0"
        rows = self.state.database.execute(query)
        return [id for id, *names in rows if not self.is_beside(*map(os.fsdecode, names))]

    def holder(self, sidecar: str) -> Entry | None:
        entries = self.state.select("folded_sidecar = ?", os.fsencode(folded(sidecar)))
        return next((x for x in entries if self.key(x.sidecar) == self.key(sidecar)), None)

    def is_beside(self, name: str, sidecar: str) -> bool:
        stems = os.path.splitext(name)[0], name  # noqa: PTH122
        return self.key(sidecar[: -len(self._format.suffix)]) in map(self.key, stems)

    def claim(self, sidecar: str, arrivals: Sequence[Entry]) -> Claim:
        holder = self.holder(sidecar)
        if holder and holder.id and self._is_home(holder):
            return Claim([[holder.id]], True)
        entries: dict[Owner, Entry] = {x.id: x for x in (holder, *arrivals) if x and x.id}
        stamp = size_and_time(stamp_of(self.origin / sidecar))
        same = [id for id, x in entries.items() if size_and_time(x.sidecar_stamp) == stamp]
        near = [id for id, x in entries.items() if x.place <= Place.HERE]
        far = [id for id in entries if id not in near]
        claim = weigh(same or near, far, lambda id: self.has_text(entries[id], sidecar))
        # Two XMP files may share a description, and differ in all the rest.
        return claim if same or self._format.holds_only_the_caption else Claim(claim.tiers)

    def has_text(self, entry: Entry, sidecar: str) -> bool:
        with suppress(OSError, SidecarError):
            text = self._format.text(read_sidecar(self.origin / sidecar) or b"")
            return text in entry.known or (bool(text) and text == entry.owners_text)
        return False

    def set_aside(self, entry: Entry) -> None:
        """Keep the entry's sidecar beside the state, until there is a place for it."""
        path, is_gone = self.origin / entry.sidecar, entry.place > Place.HERE
        self.state.put(replace(entry, sidecar=""))
        # If its text is new, it came with the photo that has taken the name.
        if path.is_file() and (not is_gone or self.has_text(entry, entry.sidecar)):
            self.move(path, self.held(entry))
            if is_gone and (entry.review or not self._format.holds_only_the_caption):
                message = "%s: another photo has this name now. The earlier one's is kept as %s."
                log.warning(message, printable(entry.sidecar), printable(str(self.held(entry))))
        self.state.commit()

    def held(self, entry: Entry) -> Path:
        return self._aside / f"{entry.id}{self._format.suffix}"

    def move(self, path: Path, target: Path) -> None:
        target.parent.mkdir(exist_ok=True)
        (shutil.copy2 if self._format.is_shared(path) else shutil.move)(path, target)

    def key(self, name: str) -> str:
        return folded(name) if self._ignores_case else name

    def _is_home(self, entry: Entry) -> bool:
        is_there = entry.place <= Place.HERE and os.path.lexists(self.origin / entry.name)
        return is_there and self.is_beside(entry.name, entry.sidecar)


def beside(name: str, sidecar: Path) -> str:
    return str(PurePosixPath(name).with_name(sidecar.name))
