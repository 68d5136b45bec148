"""What `adapt` tells the user about their material, and about what it learnt."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import torch

from gatecap.bundle.adapted import OwnField
from gatecap.text.labels import Label, LabelTable
from gatecap_trainer.adapting.base import Base
from gatecap_trainer.adapting.material import Material
from gatecap_trainer.captioner.field.building import field_teachers
from gatecap_trainer.captioner.field.estimate import writer_seconds
from gatecap_trainer.captioner.field.unseen import seen_words
from gatecap_trainer.captioner.names import Name
from gatecap_trainer.data import text_report
from gatecap_trainer.data.corpus import Corpus
from gatecap_trainer.models.text_encoder import TextEncoder
from gatecap_trainer.progress import duration
from gatecap_trainer.runs.estimate import text_cost

# Reading the words and exporting the graphs take about as long as this many of the writer's steps.
_EXPORT_STEPS = 600


def describe_material(material: Material, base: Base, output: Path) -> Iterator[str]:
    """The lines of the report on the user's material. Also writes the list of dropped lines."""
    settings, photos = base.recipe.field, len(material.photos or ())
    if corpus := material.corpus:
        yield from text_report.describe_files(material.texts)
        yield from text_report.describe_sentences(corpus)
        if corpus.dropped_lines:
            path = text_report.cached_list_for(output)
            text_report.write_dropped(path, corpus, material.texts)
            yield f"The dropped lines and their reasons are in {path}"
        if len(corpus.sentences) > settings.most_sentences:
            yield f"Only {settings.most_sentences:,} of the sentences are used, chosen at random."
        if material.examples:
            yield f"Examples: {len(material.examples):,} photos with a person's caption."
        elif photos >= settings.least_photos:
            yield f"Photos: {photos:,}."
        elif photos:
            least = settings.least_photos
            yield f"Photos: {photos:,}, too few to fit the text to. Give {least} or more."
    if material.names:
        known = {x.name for x in (*base.manifest.labels, *(y.label for y in base.manifest.names))}
        new = sum(label.name not in known for label in material.names)
        examples = f", {len(material.of_names):,} with example photos" * bool(photos)
        yield f"Names: {len(material.names):,}, of which {new:,} are new to the model{examples}."
    if material.stray_folders:
        yield f"  Folders that match no name: {text_report.listed(material.stray_folders)}"


def describe_time(material: Material, base: Base, tower: TextEncoder, device: torch.device) -> str:
    """The time to expect, from short trials. Embedding photos shows its own time left."""
    known = {label.name for label in base.manifest.labels} | material.of_names.keys()
    texts, seconds = [Name(x, "").prompt for x in material.names if x.name not in known], 0.0
    if corpus := material.corpus:
        texts += field_teachers(corpus, base.recipe.field)
        seconds = writer_seconds(corpus, base.recipe, device, _EXPORT_STEPS)
    seconds += text_cost(tower, texts)[1]
    photos = ", once the photos are embedded" * bool(material.photos)
    return f"Time to expect on {device.type}: about {duration(max(seconds, 10))}{photos}."


def describe_field(field: OwnField, corpus: Corpus, names: Sequence[Label]) -> Iterator[str]:
    kept, given = len(field.vocabulary), len(corpus.words)
    yield f"The model can write {kept:,} of the text's {given:,} words."
    seen = {word for row in seen_words(corpus, names) for word in row}
    if unseen := [word for word in corpus.words if word not in seen]:
        yield f"  Left out as brands, names or codes: {text_report.listed(unseen)}"
        yield "  To have one written, list it in --names."
    yield f"Object words: {', '.join(x.name for x in field.labels) or 'none'}"
    yield "  Add others with --names, and remove any with --not-objects."
    if field.least_familiarity:
        yield "A photo that is unlike the text is captioned as it was before."
        return
    yield "The text is not English, so it is used for every photo, with a warning if unlike it."
    table = LabelTable(field.labels, corpus.tokenizer)
    if lacking := [x.name for x in names if table.find(corpus.tokenizer.split(x.name)) is None]:
        yield f"  Your names that it cannot write: {text_report.listed(lacking)}"
