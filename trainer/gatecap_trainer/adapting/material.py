"""What a user gives `adapt` to learn from: sentences, names and photos."""

from array import array
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Any

from gatecap.errors import SetupError
from gatecap.text.labels import Label, LabelTable
from gatecap.text.pieces import Piece
from gatecap.text.vocabulary import split_words
from gatecap_trainer.adapting.base import Base
from gatecap_trainer.adapting.name_spelling import as_written
from gatecap_trainer.data.corpus import Corpus, build_corpus
from gatecap_trainer.data.photos import Photos, list_photos
from gatecap_trainer.readers.labels import read_labels
from gatecap_trainer.readers.text import read_text
from gatecap_trainer.readers.texts import TextFile, Texts

MAX_NAMES = 10_000
MAX_EXAMPLES = 20  # of each name
MAX_CAPTIONED, MAX_PHOTOS = 5000, 500


@dataclass(frozen=True)
class Material:
    texts: Texts
    corpus: Corpus | None
    not_objects: Sequence[str]
    names: Sequence[Label] = ()
    written: dict[str, list[Piece]] = field(default_factory=dict)  # each name, as it was spelt
    photos: Photos | None = None
    of_names: dict[str, list[int]] = field(default_factory=dict)  # by name, places in `photos`
    examples: dict[int, int] = field(default_factory=dict)  # see `Given`
    stray_folders: Sequence[str] = ()  # of photos, which match no name

    @property
    def proper(self) -> set[str]:
        """The names that are one word with a capital."""
        return {name for name, x in self.written.items() if len(x) == 1 and x[0].form.istitle()}

    def provenance(self, base: Base) -> dict[str, Any]:
        return {
            "model": base.manifest.model_id,
            "text": {
                "files": [x.name for x in dict.fromkeys(x.given_as for x in self.texts.files)],
                "sentences": len(self.corpus.sentences) if self.corpus else 0,
            },
            "names": len(self.names),
            "photos": len(self.photos or ()),
            "examples": len(self.examples),
            "recipe": base.recipe.model_dump(include={"text", "student", "field"}),
        }


def read_material(
    base: Base,
    texts: Texts,
    not_objects: Sequence[str],
    listed: Path | None,
    images: Path | None,
    captioned: Mapping[str, str],
) -> Material:
    """`captioned` are photos in `images`. With photos alone, their folders give the names."""
    corpus = build_corpus(texts.sentences, base.recipe.text) if texts.files else None
    if not corpus and base.manifest.wording:
        raise SetupError(
            f"{base.bundle.folder} writes only the words of its text. Add --text with sentences "
            "that use your names, or leave out --model."
        )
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
    if len(names) + len(base.manifest.names) > MAX_NAMES:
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
    paired = [file for file in files if file in captioned][:MAX_CAPTIONED]
    # Beside examples, the folder's other photos are those still to caption, and would add little.
    others = files[:MAX_PHOTOS] if corpus and not captioned else []
    used = list(dict.fromkeys([*chosen, *paired, *others]))
    if images and not used:
        raise SetupError(
            f"no folder in {images} has one of the names in {listed}. Put each thing's photos in "
            "a folder of its name, or leave out --images."
        )
    photos = Photos.read(images, used, base.manifest.preprocessing) if images else None
    of_names: defaultdict[str, list[int]] = defaultdict(list)
    examples, rows = {}, {x.tokens: at for at, x in enumerate(corpus.sentences if corpus else ())}
    for at, file in enumerate(photos.names if photos else ()):
        if file in chosen:
            of_names[chosen[file]].append(at)
        if corpus and (words := tuple(corpus.tokenizer.split(captioned.get(file, "")))) in rows:
            examples[at] = rows[words]
    if captioned and len(examples) < (least := base.recipe.field.least_photos):
        raise SetupError(
            f"only {len(examples)} of the examples can be used, and learning needs {least}."
        )
    strays = [] if corpus else [folder for folder in folders if folder not in owners]
    written = as_written(names, lines)
    return Material(
        texts, corpus, not_objects, names, written, photos, dict(of_names), examples, strays
    )


def with_captions(texts: Texts, file: Path, captions: Sequence[str]) -> Texts:
    """The examples' captions are sentences too."""
    places = range(len(texts.sentences), len(texts.sentences) + len(captions))
    return Texts(
        [*texts.sentences, *captions],
        [*texts.files, TextFile(file, file, "examples", places)],
        texts.line_numbers + array("L", range(1, len(captions) + 1)),
    )


def _folder(file: str) -> str:
    """The topmost folder of a relative path, or "" if it has none."""
    return "".join(PurePosixPath(file).parent.parts[:1])


def _unhyphenated(name: str) -> str:
    return name.replace("-", " ")
