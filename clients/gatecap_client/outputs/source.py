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
from gatecap_client.job.settings import FOLDER, Settings, with_columns
from gatecap_client.job.state import HAS_CAPTION
from gatecap_client.job.walk import Collection
from gatecap_client.outputs.jobs import Job, settings_of
from gatecap_client.outputs.stored import StoredOutput
from gatecap_client.results import Photo, Result

NOT_THERE = "the other output has no caption for it"


class Source:
    def __init__(self, output: StoredOutput) -> None:
        self._output, self._state = output, output.state
        self._found: dict[str, tuple[Entry, Content]] = {}

    def settings(self, own: Settings) -> Settings:
        return settings_of(self._output, own)

    def objection(self, photo: Photo) -> str | None:
        content = Content(photo)
        if entry := self.find(content):
            self._found = {photo.name: (entry, content)}
        return None if entry else NOT_THERE

    def results(self, task: Task, photos: Iterable[Photo]) -> Generator[Result, None, None]:
        """An engine, for photos that had no `objection` just before."""
        for photo in photos:
            entry, content = self._found[photo.name]
            digest = (entry.stamp == photo.stamp and entry.digest) or content.digest
            photo = replace(photo, prefix=entry.prefix)
            result = replace(entry.result(Path()), photo=photo, digest=digest, error=None)
            try:
                if photo.problem:
                    raise ImageError(photo.problem)
                if task.thumbnail_side and not result.thumbnail:
                    with open_file(photo.path, task.limits) as file:
                        result = replace(result, thumbnail=task.thumbnail(file))
            except ImageError as error:
                result = Result(photo, error=str(error))
            yield result if task.thumbnail_side else replace(result, thumbnail=None)

    def find(self, content: Content) -> Entry | None:
        photo, origin = content.photo, self._output.origin
        path = absolute(photo.path)
        inside = path.resolve().is_relative_to(origin)
        names = [(path.resolve().relative_to(origin) if inside else path).as_posix(), photo.name]
        named = next((x for x in map(self._state.named, names) if x and x.has_caption), None)
        if not photo.stamp:
            return None
        if named and (not named.stamp or content.matches(named)):
            return named
        twin = content.twin(self._state, condition=HAS_CAPTION)
        # A person's caption outlasts a retouch, and the model's does not.
        return twin or (named if named and named.review and named.name == names[0] else None)


@contextmanager
def open_source(
    job: Job, collection: Collection, file_column: str | None, text_column: str | None
) -> Iterator[Source]:
    """The job is left as it is. The columns are those of a user's own sheet."""
    guess = None
    if file_column or text_column:
        here = Settings(fixed={FOLDER: job.name_folder(collection.origin)})
        guess = with_columns(here, file_column, text_column)
    with job.open(copy=True, guess=guess) as output:
        if output.origin.resolve() == (collection.origin or Path()).resolve():
            output.begin(collection)
        output.read_edits()
        if not output.state.exists(HAS_CAPTION):
            raise SetupError(
                f"there are no captions in {job}. To fill it, give it as --output too, with "
                "--file-column and --text-column."
            )
        yield Source(output)
