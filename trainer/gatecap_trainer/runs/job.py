"""What a training method is given."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Generic, TypeVar

from gatecap.arrays import Floats
from gatecap_trainer.data.corpus import Corpus
from gatecap_trainer.data.labels import LabelChoice
from gatecap_trainer.data.photos import Photos
from gatecap_trainer.loop.distributed import Processes
from gatecap_trainer.models.image_encoder import ImageEncoder, identity
from gatecap_trainer.models.text_encoder import TextEncoder
from gatecap_trainer.readers.texts import Texts
from gatecap_trainer.recipes.schema import Pretrained, Recipe
from gatecap_trainer.vector_cache import key_of

R = TypeVar("R", bound=Recipe)


@dataclass(frozen=True)
class Referenced:
    """Photos with reference captions. They are only ever scored, never trained on."""

    photos: Photos
    references: list[list[str]]


@dataclass(frozen=True)
class Job(Generic[R]):
    recipe: R
    texts: Texts
    corpus: Corpus
    labels: LabelChoice
    encoder: ImageEncoder
    photos: Photos | None
    validation: Referenced | None
    work_folder: Path  # checkpoints and curves
    processes: Processes
    _text_encoders: dict[Pretrained, TextEncoder] = field(default_factory=dict)

    def text_encoder(self, model: Pretrained) -> TextEncoder:
        """The model's text encoder, which is kept so that its tower is loaded once."""
        return self._text_encoders.setdefault(model, TextEncoder(model, self.processes.device))

    def features(self, photos: Photos) -> Floats:
        return photos.through(self.encoder, identity(self.recipe.encoder), self.processes.device)

    def digests(self) -> dict[str, str | None]:
        """Digests of the inputs' content, so that a run resumes after its files have moved."""

        def of(value: Any) -> str:
            return key_of(json.dumps(value).encode()).hex()

        def of_photos(photos: Photos) -> str:
            return key_of(b"".join(photos.keys)).hex()

        given, photos, validation = self.labels.given, self.photos, self.validation
        tags = [given.tags_for(name) for name in photos.names] if given and photos else None
        # Honda et al.'s method takes a repeated sentence once.
        is_weighted = self.recipe.method != "objects" and max(self.corpus.weights) > 1
        return {
            "text": of([self.corpus.digest(), self.corpus.weights])
            if is_weighted
            else self.corpus.digest(),
            "labels": of([[asdict(label) for label in self.labels.table.labels], tags]),
            "photos": of_photos(photos) if photos else None,
            "validation": of([of_photos(validation.photos), validation.references])
            if validation
            else None,
        }
