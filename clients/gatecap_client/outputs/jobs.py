"""Finding and opening a job that can be resumed: its output, with the state beside it."""

import logging
import os
import shlex
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from gatecap import SetupError
from gatecap.files import STATE_FOLDER, absolute, cause_of
from gatecap_client.escaping import printable
from gatecap_client.job.entry import Place
from gatecap_client.job.identity import is_same_collection
from gatecap_client.job.output import Policy
from gatecap_client.job.settings import FOLDER, FORMAT, MODEL, TRIGGER, Settings, mismatch
from gatecap_client.job.state import State, has_state, open_state, scratch_state
from gatecap_client.job.walk import STDIN, Collection
from gatecap_client.outputs.file import FileOutput, not_ours
from gatecap_client.outputs.formats import SidecarFormat, implied_format, make_format
from gatecap_client.outputs.formats.base import RowFormat
from gatecap_client.outputs.migration import migrate
from gatecap_client.outputs.rows import RowOutput
from gatecap_client.outputs.sidecar import SidecarOutput
from gatecap_client.outputs.stored import StoredOutput

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Job:
    path: Path  # the output file, or the folder that its sidecars are named from
    suffix: str = ""  # the sidecars'

    @classmethod
    def find(cls, output: Path, other_than: "Job | None" = None) -> "Job":
        """From a file that a job wrote, the folder of its sidecars, or its state's folder."""
        try:
            path = output.resolve(strict=True)
        except OSError as error:
            raise SetupError(f"{printable(str(output))}: {cause_of(error, output)}") from error
        if path.is_file():
            above = (cls(folder, path.suffix.lower()) for folder in path.parents)
            jobs = (job for job in (cls(path), *above) if has_state(job.state_folder))
            is_sidecar = implied_format(path) == "text" and path.suffix
            return next(jobs, cls(path)) if is_sidecar else cls(path)
        folders = [path] if has_state(path) else sorted((path / STATE_FOLDER).glob("*"))
        found = [cls._of(folder) for folder in folders if has_state(folder)]
        found = [job for job in found if job != other_than] or found
        if not found:
            raise SetupError(
                f"{printable(str(output))} holds no job. Name the file that `gatecap caption` "
                "wrote, or the folder that it was given for sidecars."
            )
        if len(found) > 1:
            choices = " or ".join(str(x.state_folder if x.suffix else x.path) for x in found)
            raise SetupError(printable(f"{output} holds several jobs. Name one: {choices}"))
        return found[0]

    @classmethod
    def _of(cls, state_folder: Path) -> "Job":
        home, name = state_folder.parents[1], state_folder.name
        if name.startswith("sidecars.") and name.endswith(".job"):
            return cls(home, name.removeprefix("sidecars").removesuffix(".job"))
        return cls(home / name)

    @property
    def state_folder(self) -> Path:
        if self.suffix:
            return self.path / STATE_FOLDER / f"sidecars{self.suffix}.job"
        return self.path.parent / STATE_FOLDER / self.path.name

    def __str__(self) -> str:
        return printable(
            f"{self.suffix} sidecars in {self.path}" if self.suffix else str(self.path)
        )

    @property
    def from_itself(self) -> str:
        """The flag that makes a state for a file that has none."""
        return printable(f"--from {shlex.quote(str(self.path))}")

    def name_folder(self, origin: Path | None) -> str | None:
        """Relative if it can be, so that photos and output can move together."""
        if origin is None:
            return None
        try:
            return Path(os.path.relpath(origin.resolve(), self.path.parent)).as_posix()
        except ValueError:  # Windows has no relative path to another drive or a share.
            return origin.resolve().as_posix()

    @contextmanager
    def open(self, *, copy: bool = False, guess: Settings | None = None) -> Iterator[StoredOutput]:
        """With the settings that it has, or `guess` if it has none. A copy writes nothing."""
        policy = Policy(dry_run=copy)
        with self._state(policy) as state:
            settings = Settings.stored(state)
            yield self._output(state, settings if settings.fixed else guess or settings, policy)

    @contextmanager
    def start(
        self, settings: Settings, policy: Policy, collection: Collection, notes: Counter[str]
    ) -> Iterator[StoredOutput]:
        """For a run with these settings, after taking up what people have changed."""
        is_file = not self.suffix
        exists = is_file and self.path.exists()
        is_foreign = exists and self.path.stat().st_size and not has_state(self.state_folder)
        if is_foreign and not (policy.overwrite or policy.adopts):
            why = "already exists, and gatecap has no record of writing it"
            raise not_ours(self.path, f"{why}. To keep its rows, first run with {self.from_itself}")
        with self._state(policy) as state:
            earlier = Settings.stored(state)
            deleted = is_file and not exists and bool(state.fact("stamp") or state.fact("digests"))
            output = self._output(state, earlier if earlier.fixed else settings, policy, notes)
            if isinstance(output, FileOutput) and policy.overwrite:
                output.discard_edits()
            elif is_file:
                output.take_up_edits()
            _adopt(state, settings, collection, policy.restart, policy.overwrite or deleted)

            reformat = earlier.fixed.get(FORMAT) not in (None, settings.fixed[FORMAT])
            if reformat:
                state.set_fact("layout", None)
                state.update("1", contents=b"", known=None, pending=True)
            output = self._output(state, Settings.stored(state), policy, notes)
            retrigger = TRIGGER in settings.differences(earlier)
            if reformat or retrigger or settings.min_confidence != earlier.min_confidence:
                for entry in state.select():
                    output.save(entry, entry, afresh=retrigger)
            state.commit()
            yield output

    @contextmanager
    def _state(self, policy: Policy) -> Iterator[State]:
        if self.suffix:
            advice = "run the same command again: the sidecars then count as yours, and are kept"
        else:
            advice = f"run once with {self.from_itself}, which keeps every row of that file"
        opener = scratch_state if policy.dry_run else open_state
        with opener(
            self.state_folder, partial(migrate, sidecar_suffix=self.suffix), advice
        ) as state:
            yield state

    def _output(
        self, state: State, settings: Settings, policy: Policy, notes: Counter[str] | None = None
    ) -> StoredOutput:
        name = settings.fixed.get(FORMAT) or implied_format(self.path)
        if self.suffix:
            name = "xmp" if self.suffix == ".xmp" else "sidecar"
        trigger = settings.fixed.get(TRIGGER, "")
        format = make_format(
            name, trigger=trigger, keep_suffix=settings.keep_suffix, suffix=self.suffix
        )
        notes = Counter() if notes is None else notes
        if isinstance(format, SidecarFormat):
            return SidecarOutput(format, state, self.path, settings, policy, notes)
        origin = absolute(self.path.parent / (settings.fixed.get(FOLDER) or ""))
        if isinstance(format, RowFormat):
            format.layout = state.fact("layout") or format.layout
            return RowOutput(self.path, format, state, origin, settings, policy, notes)
        return FileOutput(self.path, format, state, origin, settings, policy, notes)


def _adopt(
    state: State, settings: Settings, collection: Collection, restart: bool, insist: bool
) -> None:
    """Take on a run's settings. If they differ from the earlier ones, no caption is reused."""
    earlier = Settings.stored(state)
    differences = settings.differences(earlier)
    if MODEL in differences and settings.follows_default_of(earlier) and not restart:
        del differences[MODEL]
        log.info(
            "The default model was %s and is now %s. Earlier captions stay; --restart redoes them.",
            earlier.fixed[MODEL],
            settings.fixed[MODEL],
        )
    if FOLDER in differences:
        photos = () if STDIN in collection.paths else collection
        if is_same_collection(state, collection.origin or Path(), photos):
            del differences[FOLDER]
    has_captions = state.exists("(record != x'' AND NOT outdated) OR review IS NOT NULL")
    if differences and has_captions and not (restart or insist):
        raise mismatch(differences)
    if differences or restart:
        state.update("1", outdated=True)
    if FOLDER in differences:
        # The same names now mean other photos.
        for entry in state.select():
            state.put(replace(entry, place=Place.DISPLACED, listed=False))
        state.set_fact("incomplete", True)
    settings.store(state)
