"""The captions that people wrote or accepted, each with its photo, to adapt a model with."""

from pathlib import Path

from gatecap import SetupError
from gatecap_client.job.entry import Entry
from gatecap_client.job.settings import FOLDER, Settings
from gatecap_client.outputs.jobs import Job


def read_examples(
    file: Path, images: Path, file_column: str | None = None, text_column: str | None = None
) -> list[tuple[Path, str]]:
    """Each photo under `images` that has a person's caption, and that caption.

    `file` is a job's output or a sheet, and is left as it is. A model's caption counts only once
    someone has accepted it.
    """
    job = Job.find(file)
    with job.open(copy=True, guess=Settings(fixed={FOLDER: job.name_folder(images)})) as output:
        output.take_up_edits()
        found = ((images / x.name, _persons_text(x)) for x in output.state.select("status != ''"))
        examples = [(path, text) for path, text in found if text and path.is_file()]
    if not examples:
        raise SetupError(f"{job} has no caption that a person wrote for a photo in {images}")
    return examples


def _persons_text(entry: Entry) -> str:
    is_vouched_for = entry.review and (entry.review.state != "kept" or not entry.record)
    return entry.sentence if is_vouched_for else entry.owners_text
