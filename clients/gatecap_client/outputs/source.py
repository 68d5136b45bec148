"""`--from`: captions that come from another output, with their reviews, and from no model."""

from collections.abc import Generator, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from gatecap import ImageError, SetupError
from gatecap.files import absolute
from gatecap.images import open_file
from gatecap_client.job.engines import Task
from gatecap_client.job.entry import Entry
from gatecap_client.job.identity import Content
from gatecap_client.job.settings import FOLDER, FORMAT, MODEL, TRIGGER, Settings, is_a_default
from gatecap_client.outputs.jobs import Job
from gatecap_client.outputs.stored import StoredOutput
from gatecap_client.results import Photo, Result

NOT_THERE = "the other output has no caption for it"


class Source:
    def __init__(self, output: StoredOutput, task: Task) -> None:
        self._output, self._state, self._task = output, output.state, task
        self._last_id = self._state.highest("id")
        self._found: dict[str, tuple[Entry, Content]] = {}

    def settings(self, own: Settings) -> Settings:
        """With the source's model and wording, so that a later run can go on from here."""
        theirs = self._output.settings
        fixed = {k: v for k, v in theirs.fixed.items() if k not in (FOLDER, FORMAT, TRIGGER)}
        first = next(self._state.select("record != x''"), None)
        if first and first.caption and first.caption.model:
            fixed.setdefault(MODEL, first.caption.model)
        default = theirs.default_model or is_a_default(fixed.get(MODEL, ""))
        return replace(
            own,
            fixed={**fixed, **own.fixed},
            default_model=default,
            model_folder=theirs.model_folder,
        )

    def objection(self, photo: Photo) -> str | None:
        content = Content(photo)
        if entry := self._find(content):
            self._found = {photo.name: (entry, content)}
        return None if entry else NOT_THERE

    def results(self, photos: Iterable[Photo]) -> Generator[Result, None, None]:
        """An engine, for photos that had no `objection` just before."""
        for photo in photos:
            entry, content = self._found[photo.name]
            digest = (entry.stamp == photo.stamp and entry.digest) or content.digest
            photo = replace(photo, prefix=entry.prefix)
            result = replace(entry.result(Path()), photo=photo, digest=digest, error=None)
            try:
                if photo.problem:
                    raise ImageError(photo.problem)
                if self._task.thumbnail_side and not result.thumbnail:
                    with open_file(photo.path, self._task.limits) as file:
                        result = replace(result, thumbnail=self._task.thumbnail(file))
            except ImageError as error:
                result = Result(photo, error=str(error))
            yield result if self._task.thumbnail_side else replace(result, thumbnail=None)

    def _find(self, content: Content) -> Entry | None:
        photo, origin = content.photo, self._output.origin
        path = absolute(photo.path)
        inside = path.resolve().is_relative_to(origin)
        names = [(path.resolve().relative_to(origin) if inside else path).as_posix(), photo.name]
        named = next((x for x in map(self._state.named, names) if x and x.has_caption), None)
        if not photo.stamp:
            return None
        if named and (not named.stamp or content.matches(named)):
            return named
        twin = next(content.twins(self._state, self._last_id), None)
        # A person's caption outlasts a retouch, and the model's does not.
        return twin or (named if named and named.review and named.name == names[0] else None)


@contextmanager
def open_source(job: Job, task: Task, guess: Settings | None) -> Iterator[Source]:
    """`guess` is how to read a file that has no state."""
    with job.open(copy=True, guess=guess) as output:
        output.take_up_edits()
        if not output.state.exists("status != 'failed'"):
            raise SetupError(f"there are no captions in {job}")
        yield Source(output, task)
