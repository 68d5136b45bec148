"""What `adapt` tells the user about their material, and about what it learnt."""

from collections.abc import Iterator
from pathlib import Path

from gatecap.bundle.manifest import Manifest
from gatecap.bundle.sections import Field
from gatecap_trainer.adaptation.base import Base
from gatecap_trainer.adaptation.material import Material
from gatecap_trainer.data import text_report
from gatecap_trainer.data.corpus import Corpus


def describe_material(material: Material, base: Base, output: Path) -> Iterator[str]:
    """This also writes the list of dropped lines."""
    recipe, photos = base.recipe, len(material.photos or ())
    if corpus := material.corpus:
        yield from text_report.describe_files(material.texts)
        yield from text_report.describe_sentences(corpus)
        if corpus.dropped_lines:
            path = text_report.cached_list_for(output)
            text_report.write_dropped(path, corpus, material.texts)
            yield f"The dropped lines and their reasons are in {path}"
        if len(corpus.sentences) > (most := recipe.consensus.memory_size):
            yield f"Only {most:,} of the sentences are used, chosen at random."
        if material.has_field_photos(recipe):
            yield f"Photos: {photos:,}."
        elif photos:
            least = recipe.field.least_photos
            yield f"Photos: {photos:,}, too few to fit the text to. Give {least} or more."
    if material.names:
        known = {label.name for label in base.manifest.labels}
        new = sum(label.name not in known for label in material.names)
        examples = f", {len(material.examples):,} with example photos" * bool(photos)
        yield f"Names: {len(material.names):,}, of which {new:,} are new to the model{examples}."
    if material.stray_folders:
        yield f"  Folders that match no name: {text_report.listed(material.stray_folders)}"


def describe_field(field: Field, corpus: Corpus, manifest: Manifest) -> Iterator[str]:
    writable, given = len(field.vocabulary), len(corpus.words)
    yield f"The model can write {writable:,} of the text's {given:,} words."
    words = [phrase for phrases in field.object_words.values() for phrase in phrases]
    yield f"Object words: {', '.join(words) or 'none'}"
    yield "  Add others with --names, and remove any with --not-objects."
    if field.least_familiarity:
        yield "A photo that is unlike the text is captioned as it was before."
    else:
        yield "The text is not English, so it is used for every photo, with a warning if unlike it."
        lacking = [
            manifest.labels[x].name for x in manifest.own_names if x not in field.object_words
        ]
        if lacking:
            yield f"  Your names that it cannot write: {text_report.listed(lacking)}"
