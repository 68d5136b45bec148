"""What a training method is given."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Generic, TypeVar

from gatecap.arrays import Floats
from gatecap.bundle.manifest import DecoderInfo, Manifest
from gatecap.bundle.sections import SLOT, Spelling
from gatecap.text.vocabulary import Vocabulary
from gatecap_trainer.data.corpus import Corpus
from gatecap_trainer.data.labels import LabelChoice
from gatecap_trainer.data.photos import Photos
from gatecap_trainer.data.spelling import learn_spelling
from gatecap_trainer.loop.distributed import World
from gatecap_trainer.models.decoder import GatedDecoder
from gatecap_trainer.models.detectors import as_label_prompts, label_prompts
from gatecap_trainer.models.image_encoder import ImageEncoder, identity
from gatecap_trainer.models.text_encoder import TextEncoder
from gatecap_trainer.readers.texts import Texts
from gatecap_trainer.recipes.schema import Pretrained, Recipe
from gatecap_trainer.vector_cache import key_of

R = TypeVar("R", bound=Recipe)
_NEUTRAL_WORDS = 30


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
    world: World
    _text_encoders: dict[Pretrained, TextEncoder] = field(default_factory=dict)
    _spellings: dict[frozenset[str], Spelling] = field(default_factory=dict)

    def text_encoder(self, model: Pretrained) -> TextEncoder:
        """The same one each time, so that its tower is loaded once."""
        return self._text_encoders.setdefault(model, TextEncoder(model, self.world.device))

    def features(self, photos: Photos) -> Floats:
        return photos.through(self.encoder, identity(self.recipe.encoder), self.world.device)

    def label_prompts(self) -> list[str]:
        if self.corpus.is_english:
            return label_prompts(self.labels.table.labels)
        return as_label_prompts(self.bare_prompts(_NEUTRAL_WORDS))

    def bare_prompts(self, neutral: int) -> list[str]:
        """The labels' names, and then some of the text's words, to centre them on."""
        words = self.corpus.words
        others = words[:: max(len(words) // neutral, 1)][:neutral]
        return [*(label.name for label in self.labels.table.labels), *others]

    def manifest(self, vocabulary: Vocabulary, decoder: GatedDecoder) -> Manifest:
        recipe = self.recipe
        gated = decoder.settings.gate != "none"
        decoding = recipe.decoding.model_dump()
        decoding["max_words"] = self.corpus.tokens_for(recipe.decoding.max_words)
        return Manifest(
            name=recipe.name,
            preprocessing=self.encoder.preprocessing,
            decoder=DecoderInfo(decoder.state_size, gated, **decoding),
            tokenizer=self.corpus.tokenizer.name,
            vocabulary=vocabulary.words,
            labels=self.labels.table.labels,
            detection_threshold=recipe.detector.threshold,
            veto_threshold=recipe.detector.veto,
            spelling=self._spelling(vocabulary),
        )

    def _spelling(self, vocabulary: Vocabulary) -> Spelling:
        """Learnt once, though validation asks for many manifests."""
        names = self.labels.table.phrases if SLOT in vocabulary else []
        words = frozenset(vocabulary.words).union(*(phrase for x in names for phrase in x))
        if words not in self._spellings:
            corpus = self.corpus
            self._spellings[words] = learn_spelling(corpus.sentences, corpus.tokenizer, words)
        return self._spellings[words]

    def digests(self) -> dict[str, str | None]:
        """Of content, so that a run resumes after its files have moved or been saved again."""

        def of(value: Any) -> str:
            return key_of(json.dumps(value).encode()).hex()

        def of_photos(photos: Photos) -> str:
            return key_of(b"".join(photos.keys)).hex()

        given, photos, validation = self.labels.given, self.photos, self.validation
        tags = [given.tags_for(name) for name in photos.names] if given and photos else None
        is_weighted = self.recipe.consensus.repeat_weight and max(self.corpus.weights) > 1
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
