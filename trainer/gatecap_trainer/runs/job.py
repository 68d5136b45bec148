"""What a training method is given, and what it hands back."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from torch import nn

from gatecap.arrays import Floats
from gatecap.bundle.manifest import DecoderInfo, Manifest
from gatecap.text.vocabulary import Vocabulary
from gatecap_trainer.data.corpus import Corpus
from gatecap_trainer.data.labels import LabelChoice
from gatecap_trainer.data.photos import Photos
from gatecap_trainer.loop.distributed import World
from gatecap_trainer.models.decoder import GatedDecoder
from gatecap_trainer.models.image_encoder import ImageEncoder, identity
from gatecap_trainer.models.text_encoder import TextEncoder
from gatecap_trainer.recipes.schema import Recipe


@dataclass(frozen=True)
class Referenced:
    """Photos with reference captions. They are only ever scored, never trained on."""

    photos: Photos
    references: list[list[str]]


@dataclass(frozen=True)
class Job:
    recipe: Recipe
    text_names: list[str]
    corpus: Corpus
    labels: LabelChoice
    encoder: ImageEncoder
    photos: Photos | None
    validation: Referenced | None
    work_folder: Path  # checkpoints and curves
    world: World

    @cached_property
    def text_encoder(self) -> TextEncoder:
        by_consensus = self.recipe.method == "consensus"
        model = self.recipe.encoder if by_consensus else self.recipe.detector.tagger
        return TextEncoder(model, self.world.device)

    def features(self, photos: Photos) -> Floats:
        return photos.through(self.encoder, identity(self.recipe.encoder), self.world.device)

    def manifest(self, vocabulary: Vocabulary, decoder: GatedDecoder) -> Manifest:
        recipe = self.recipe
        gated = decoder.settings.gate != "none"
        return Manifest(
            name=recipe.name,
            preprocessing=self.encoder.preprocessing,
            decoder=DecoderInfo(decoder.state_size, gated, **recipe.decoding.model_dump()),
            vocabulary=vocabulary.words,
            labels=self.labels.table.labels,
            detection_threshold=recipe.detector.threshold,
            veto_threshold=recipe.detector.veto,
        )


@dataclass(frozen=True)
class Trained:
    """Everything but the frozen, pretrained parts."""

    manifest: Manifest
    decoder: GatedDecoder
    condition: nn.Module
    detector: nn.Module | None  # the linear layer of a tagger or head
    scores: dict[str, float]
    memory_sentences: list[str] | None = None
