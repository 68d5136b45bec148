"""The captions that people wrote or accepted, each with its photo, to adapt a model with."""

from pathlib import Path

from gatecap import SetupError
from gatecap_client.job.entry import Entry
from gatecap_client.job.identity import Content
from gatecap_client.job.walk import Collection
from gatecap_client.outputs.jobs import Job
from gatecap_client.outputs.source import open_source


def read_examples(
    file: Path, images: Path, file_column: str | None = None, text_column: str | None = None
) -> list[tuple[Path, str]]:
    """Each photo under `images` that has a person's caption, and that caption.

    `file` is a job's output or a sheet, and is left as it is. A model's caption counts only once
    someone has accepted it.
    """
    job, photos = Job.find(file), Collection([str(images)])
    with open_source(job, photos, file_column, text_column) as source:
        entries = ((photo.path, source.find(Content(photo))) for photo in photos)
        examples = [(path, text) for path, entry in entries if (text := _persons_text(entry))]
    if not examples:
        raise SetupError(f"{job} has no caption that a person wrote for a photo in {images}")
    return examples


def _persons_text(entry: Entry | None) -> str:
    if entry and entry.review and (entry.is_persons or entry.review.state == "accepted"):
        return entry.sentence
    return entry.owners_text if entry else ""
