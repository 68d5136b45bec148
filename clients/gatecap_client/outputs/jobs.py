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
from gatecap_client.job.output import RunFlags
from gatecap_client.job.settings import (
    FILE_COLUMN,
    FOLDER,
    FORMAT,
    MODEL,
    TEXT_COLUMN,
    TRIGGER,
    Settings,
    is_a_default,
    mismatch,
    with_columns,
)
from gatecap_client.job.state import State, has_state, open_state, scratch_state
from gatecap_client.job.walk import STDIN, Collection
from gatecap_client.older.states import migrate
from gatecap_client.outputs.file import FileOutput, not_ours
from gatecap_client.outputs.formats import SidecarFormat, implied_format, make_format
from gatecap_client.outputs.formats.base import RowFormat
from gatecap_client.outputs.formats.sheet import Sheet
from gatecap_client.outputs.rows.catalogue import CatalogueOutput
from gatecap_client.outputs.rows.edits import RowOutput
from gatecap_client.outputs.sidecars.output import SidecarOutput
from gatecap_client.outputs.stored import Run, StoredOutput

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Job:
    path: Path  # the output file, or the folder that its sidecars are named from
    suffix: str = ""  # the sidecars'

    @classmethod
    def find(cls, output: Path, other_than: "Job | None" = None) -> "Job":
        """The job that wrote this file, this folder's sidecars, or this state's folder."""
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
        """The photos' folder, relative to the output if it can be, so both can move together."""
        if origin is None:
            return None
        try:
            return Path(os.path.relpath(origin.resolve(), self.path.parent)).as_posix()
        except ValueError:  # Windows has no relative path to another drive or a share.
            return origin.resolve().as_posix()

    @contextmanager
    def open(self, *, copy: bool = False, guess: Settings | None = None) -> Iterator[StoredOutput]:
        """Open the output with its own settings, or else `guess`. A copy writes nothing."""
        flags = RunFlags(dry_run=copy)
        with self._state(flags) as state:
            if copy and guess and guess.columns not in (None, Settings.stored(state).columns):
                state.clear()
            settings = Settings.stored(state)
            yield self._output(state, settings if settings.fixed else guess or settings, flags)

    @contextmanager
    def start(
        self, settings: Settings, flags: RunFlags, collection: Collection, notes: Counter[str]
    ) -> Iterator[StoredOutput]:
        """Open the output for a run with these settings, after reading people's edits."""
        exists = not self.suffix and self.path.exists()
        is_foreign = exists and self.path.stat().st_size and not has_state(self.state_folder)
        if is_foreign and not (flags.overwrite or flags.adopts or settings.columns):
            raise not_ours(
                self.path,
                "already exists, and gatecap has no record of writing it. To fill one of its "
                "columns, pass --file-column and --text-column. To keep its rows, first run with "
                + self.from_itself,
            )
        with self._state(flags) as state:
            earlier = Settings.stored(state)
            columns = settings.columns or earlier.columns
            if columns:
                if flags.overwrite or STDIN in collection.paths:
                    raise SetupError(
                        f"{self} is your own sheet, so --overwrite and `-` are refused"
                    )
                settings = replace(settings, fixed={**settings.fixed, FORMAT: "csv"})
                settings = with_columns(settings, *columns)
            deleted = not exists and bool(state.fact("stamp") or state.fact("digests"))
            differences = _differences(state, settings, collection, flags.restart)
            has_captions = state.exists("(record != x'' AND NOT outdated) OR review IS NOT NULL")
            if differences and has_captions and not (flags.restart or flags.overwrite or deleted):
                raise mismatch(differences)
            if columns and differences.keys() & {FOLDER, FILE_COLUMN, TEXT_COLUMN}:
                state.clear()  # The sheet holds all that is worth keeping.
                earlier, differences = Settings(), {}

            rewritten = differences.keys() & {FOLDER, FORMAT, TRIGGER}
            # What people changed is read as it was written.
            as_written = {key: x for key, x in earlier.fixed.items() if key in rewritten}
            (replace(earlier, fixed=settings.fixed) if flags.adopts else settings).store(state)
            now = Settings.stored(state)
            then = replace(now, fixed={**now.fixed, **as_written})
            output = self._output(state, then, flags, notes)
            if FOLDER in differences:
                output.begin(Collection([STDIN]))  # The earlier folder is not walked.
                # The same names now mean other photos.
                for entry in state.select():
                    output.save(entry, replace(entry, place=Place.DISPLACED))
            else:
                output.begin(collection)
            if differences or flags.restart:
                state.update("1", outdated=True)
            if FORMAT in differences:
                state.set_fact("layout", None)
                state.set_fact("incomplete", True)
                state.database.execute("DELETE FROM rows")
                state.update("1", known=None)
            if rewritten:
                output = self._output(state, now, flags, notes)
                output.collection = collection
            if rewritten or settings.min_confidence != earlier.min_confidence:
                for entry in state.select():
                    output.save(entry, entry, afresh=TRIGGER in differences)
            if flags.adopts:
                settings_of(output, settings).store(state)
            state.commit()
            yield output

    @contextmanager
    def _state(self, flags: RunFlags) -> Iterator[State]:
        if self.suffix:
            advice = "run the same command again: the sidecars then count as yours, and are kept"
        else:
            advice = f"run once with {self.from_itself}, which keeps every row of that file"
        opener = scratch_state if flags.dry_run else open_state
        with opener(
            self.state_folder, partial(migrate, sidecar_suffix=self.suffix), advice
        ) as state:
            yield state

    def _output(
        self, state: State, settings: Settings, flags: RunFlags, notes: Counter[str] | None = None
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
            aside = self.state_folder / "set-aside"
            return SidecarOutput(format, aside, Run(state, self.path, settings, flags, notes))
        origin = absolute(self.path.parent / (settings.fixed.get(FOLDER) or ""))
        run = Run(state, origin, settings, flags, notes)
        format = Sheet(*settings.columns) if settings.columns else format
        if isinstance(format, RowFormat):
            format.layout = state.fact("layout") or format.layout
            kind = CatalogueOutput if settings.columns else RowOutput
            return kind(self.path, format, run)
        return FileOutput(self.path, format, run)


def settings_of(source: StoredOutput, own: Settings) -> Settings:
    """`own` with the source's model and wording, so that a later run can go on from them."""
    theirs = source.settings
    about_the_file = FOLDER, FORMAT, TRIGGER, FILE_COLUMN, TEXT_COLUMN
    fixed = {key: value for key, value in theirs.fixed.items() if key not in about_the_file}
    first = source.state.first("record != x''")
    if first and first.caption and first.caption.model:
        fixed.setdefault(MODEL, first.caption.model)
    default = theirs.default_model or is_a_default(fixed.get(MODEL, ""))
    fixed |= own.fixed
    return replace(own, fixed=fixed, default_model=default, model_folder=theirs.model_folder)


def _differences(
    state: State, settings: Settings, collection: Collection, restart: bool
) -> dict[str, str]:
    """The changes of settings that keep a run from reusing any caption."""
    earlier = Settings.stored(state)
    if earlier.fixed:
        earlier = replace(earlier, fixed={FILE_COLUMN: None, TEXT_COLUMN: None, **earlier.fixed})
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
    return differences
