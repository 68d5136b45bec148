"""The one LSTM of the study, fitted on pairs."""

import json
import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from filelock import FileLock

from gatecap.arrays import Floats
from gatecap.bundle.manifest import DecoderInfo, Manifest, Preprocessing
from gatecap.errors import SetupError
from gatecap.files import cache_folder
from gatecap.text.vocabulary import Vocabulary, split_words
from gatecap_trainer.evaluation.scores import quick_cider
from gatecap_trainer.loop.distributed import Processes
from gatecap_trainer.loop.fit import Losses, Stage, StepContext, fit
from gatecap_trainer.papers.honda.decoder import GatedDecoder
from gatecap_trainer.papers.honda.losses import Batch, caption_losses
from gatecap_trainer.papers.honda.settings import HondaRecipe
from gatecap_trainer.papers.honda.validation import caption_conditions
from gatecap_trainer.tokens import token_rows
from gatecap_trainer.vector_cache import key_of

# The output layer is most of the cost, and greedy decoding never reaches the rarer words.
_MAX_VOCABULARY = 2500
# Raise this when the same data and settings would now be fitted differently.
_CACHE_VERSION = 1


@dataclass(frozen=True)
class Described:
    """Photos, each as a vector with its captions."""

    vectors: Floats
    captions: Sequence[Sequence[str]]


@dataclass(frozen=True)
class Supervised:
    decoder: GatedDecoder
    manifest: Manifest

    @classmethod
    def fit(
        cls,
        name: str,
        train: Described,
        validation: Described,
        recipe: HondaRecipe,
        processes: Processes,
    ) -> Self:
        """Checkpoints go to the cache, so a stopped study resumes and a finished row is free."""
        owners, sentences = _sentences(train.captions, recipe.text.max_words)
        counts = Counter(word for sentence in sentences for word in sentence)
        commonest = counts.most_common(_MAX_VOCABULARY)
        vocabulary = Vocabulary(word for word, n in commonest if n >= recipe.text.min_count)
        targets = torch.from_numpy(token_rows(sentences, vocabulary))
        conditions, settings = torch.from_numpy(train.vectors), recipe.fitting
        torch.manual_seed(recipe.seed)
        decoder = GatedDecoder(recipe.decoder, conditions.shape[1], len(vocabulary))
        manifest = Manifest(
            name=name,
            preprocessing=Preprocessing(0),
            decoder=DecoderInfo(decoder.state_size, False, **recipe.decoding.model_dump()),
            vocabulary=vocabulary.words,
            labels=(),
            detection_threshold=1,
        )
        model = cls(decoder, manifest)

        def losses(context: StepContext) -> Losses:
            rows = context.batch(len(targets), settings.batch_size)
            batch = (conditions[owners[rows]], targets[rows], torch.zeros_like(targets[rows]))
            return caption_losses(
                decoder, Batch(*(x.to(processes.device) for x in batch)), settings
            )

        def validate() -> dict[str, float]:
            ciders = quick_cider(model.caption(validation.vectors), validation.captions)
            return {"CIDEr": float(ciders.mean())}

        steps = max(math.ceil(len(targets) / settings.batch_size), settings.least_steps)
        folder = cache_folder("study", _digest(recipe, train, validation))
        with FileLock(folder / ".lock"):
            fit(
                Stage(name, decoder, losses, steps, settings, validate),
                folder,
                recipe.seed,
                processes,
            )
        return model

    def caption(self, vectors: Floats) -> list[str]:
        return [x.text for x in caption_conditions(self.decoder, self.manifest, vectors)]

    @torch.no_grad()
    def project(self, vectors: Floats) -> Floats:
        """The learnt projection (Eq. 1)."""
        on_device = torch.from_numpy(vectors).to(self.decoder.output.weight.device)
        return self.decoder.project_image(on_device).cpu().numpy()

    def unknown_share(self, captions: Sequence[Sequence[str]]) -> float:
        known = set(self.manifest.vocabulary)
        words = [word for own in captions for text in own for word in split_words(text)]
        return sum(word not in known for word in words) / len(words)


def _sentences(
    captions: Sequence[Sequence[str]], max_words: int
) -> tuple[np.ndarray, list[list[str]]]:
    """The captions that are short enough, and the photo of each."""
    split = ((at, split_words(text)) for at, own in enumerate(captions) for text in own)
    kept = [(at, words) for at, words in split if len(words) <= max_words]
    if not kept:
        raise SetupError(f"every caption has over {max_words} words. Pass --set text.max_words=N.")
    return np.array([at for at, _ in kept]), [sentence for _, sentence in kept]


def _digest(recipe: HondaRecipe, *sets: Described) -> str:
    used = recipe.model_dump(include={"seed", "text", "decoder", "fitting", "decoding"})
    parts = [[key_of(x.vectors.tobytes()).hex(), x.captions] for x in sets]
    return key_of(json.dumps([_CACHE_VERSION, used, parts]).encode()).hex()[:16]
