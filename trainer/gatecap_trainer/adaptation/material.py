"""What a user gives `adapt` to learn from: sentences, names and photos."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Any

from gatecap.errors import SetupError
from gatecap.text.labels import Label, LabelTable
from gatecap.text.pieces import Piece
from gatecap.text.vocabulary import split_words
from gatecap_trainer.adaptation.base import Base
from gatecap_trainer.adaptation.name_spelling import as_written
from gatecap_trainer.adaptation.settings import AdaptRecipe
from gatecap_trainer.data.corpus import Corpus, build_corpus
from gatecap_trainer.data.photos import Photos, list_photos
from gatecap_trainer.readers.labels import read_labels
from gatecap_trainer.readers.text import read_text
from gatecap_trainer.readers.texts import Texts

MAX_NAMES = 10_000
MAX_EXAMPLES = 20  # of each name


@dataclass(frozen=True)
class Material:
    texts: Texts
    corpus: Corpus | None
    not_objects: Sequence[str]
    names: Sequence[Label] = ()
    written: dict[str, list[Piece]] = field(default_factory=dict)  # each name, as it was spelt
    photos: Photos | None = None
    examples: dict[str, list[int]] = field(default_factory=dict)  # by name, places in `photos`
    stray_folders: Sequence[str] = ()  # of photos, which match no name

    @property
    def proper(self) -> set[str]:
        """The names that are one word with a capital."""
        return {name for name, x in self.written.items() if len(x) == 1 and x[0].form.istitle()}

    def has_field_photos(self, recipe: AdaptRecipe) -> bool:
        return len(self.photos or ()) >= recipe.field.least_photos

    def provenance(self, base: Base) -> dict[str, Any]:
        return {
            "model": base.manifest.model_id,
            "text": {
                "files": [x.name for x in dict.fromkeys(x.given_as for x in self.texts.files)],
                "sentences": len(self.corpus.sentences) if self.corpus else 0,
            },
            "names": len(self.names),
            "photos": len(self.photos or ()),
            "recipe": base.recipe.model_dump(),
        }


def read_material(
    base: Base, texts: Texts, not_objects: Sequence[str], listed: Path | None, images: Path | None
) -> Material:
    """With photos alone, their folders give the names."""
    corpus = build_corpus(texts.sentences, base.recipe.text) if texts.files else None
    files = list_photos(images) if images else []
    folders = sorted({_folder(file) for file in files} - {""})
    names: Sequence[Label] = ()
    lines = [folder.replace("_", " ") for folder in folders]
    if listed:
        names = read_labels(listed, english=corpus is None or corpus.is_english).labels
        lines = read_text(listed).split("\n")
    elif not corpus:
        spelt = dict.fromkeys(" ".join(split_words(line)) for line in lines)
        if not (names := [Label(name) for name in spelt if name]):
            raise SetupError(
                f"{images} has no folders to take names from. Put each thing's photos in a "
                "folder of its name, or pass --text or --names."
            )
    if len(names) + len(base.manifest.own_names) > MAX_NAMES:
        raise SetupError(f"a model takes at most {MAX_NAMES:,} names of your own.")

    # "golden-retriever" is a folder for "golden retriever".
    table = LabelTable(
        Label(_unhyphenated(x.name), tuple(map(_unhyphenated, x.forms))) for x in names
    )
    found = {folder: table.find(split_words(_unhyphenated(folder))) for folder in folders}
    owners = {folder: names[at].name for folder, at in found.items() if at is not None}
    by_name: defaultdict[str, list[str]] = defaultdict(list)
    for file in files:
        if name := owners.get(_folder(file)):
            by_name[name].append(file)
    chosen = {file: name for name, own in by_name.items() for file in own[:MAX_EXAMPLES]}
    used = list(dict.fromkeys([*chosen, *files[: base.recipe.photos.most if corpus else 0]]))
    if images and not used:
        raise SetupError(
            f"no folder in {images} has one of the names in {listed}. Put each thing's photos in "
            "a folder of its name, or leave out --images."
        )
    photos = Photos.read(images, used, base.manifest.preprocessing) if images else None
    examples: defaultdict[str, list[int]] = defaultdict(list)
    for at, file in enumerate(photos.names if photos else ()):
        if file in chosen:
            examples[chosen[file]].append(at)
    strays = [] if corpus else [folder for folder in folders if folder not in owners]
    written = as_written(names, lines)
    return Material(texts, corpus, not_objects, names, written, photos, dict(examples), strays)


def _folder(file: str) -> str:
    """The topmost, or none."""
    return "".join(PurePosixPath(file).parent.parts[:1])


def _unhyphenated(name: str) -> str:
    return name.replace("-", " ")
