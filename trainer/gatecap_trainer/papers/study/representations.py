"""What each row gives the LSTM in place of the image (the paper's sections 3.1 to 3.3, and 4.1)."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from sklearn.decomposition import PCA, FastICA
from sklearn.exceptions import ConvergenceWarning

from gatecap.arrays import Floats
from gatecap.errors import SetupError
from gatecap.text.vocabulary import split_words
from gatecap_trainer.data.photos import Photos
from gatecap_trainer.models.image_encoder import ImageEncoder, identity, load_image_encoder, loading
from gatecap_trainer.papers.honda.detectors import load_box_detector
from gatecap_trainer.papers.honda.parser import load_spacy
from gatecap_trainer.papers.honda.settings import HondaRecipe
from gatecap_trainer.papers.study.pairs import Pairs
from gatecap_trainer.recipes.schema import Pretrained

_RANDOM_SIZE, _PSEUDORANDOM_SIZE, _REDUCED_SIZE = 300, 120, 80
_MIN_CLASS_SHARE = 0.05
# One length for every row, so that one learning rate suits them all.
_LENGTH = 4.0


@dataclass(frozen=True)
class Representations:
    """A vector for each photo of `sets`, one set after another. Fitted on the `train` rows only."""

    sets: Sequence[Pairs]
    train: list[int]
    recipe: HondaRecipe
    device: torch.device

    def of(self, row: str) -> Floats:
        values = self._unscaled(row)
        values = values - values[self.train].mean(axis=0)
        length = max(np.linalg.norm(values[self.train], axis=1).mean(), 1e-9)
        return np.asarray(values * (_LENGTH / length), np.float32)

    def _unscaled(self, row: str) -> np.ndarray:
        random = np.random.default_rng(self.recipe.seed)
        match row:
            case "random":
                return random.random((len(self.sets[0].names), _RANDOM_SIZE), np.float32)
            case "gold-counts" | "photo-gold-counts":
                return self._counts
            case "gold-binary":
                return np.asarray(np.sign(self._counts))
            case "pseudorandom-binary" | "pseudorandom-counts":
                vectors = random.standard_normal((self._counts.shape[1], _PSEUDORANDOM_SIZE))
                return np.asarray(self._unscaled(row.replace("pseudorandom", "gold")) @ vectors)
            case "penultimate":
                return self._penultimate
            case "softmax":
                return self._softmax
            case "word-vectors":
                return self._mean_word_vectors()
            case "detected-counts":
                settings = self.recipe.detector
                name = f"{identity(settings.box)} at {settings.box_size} over {settings.threshold}"
                return self._through(load_box_detector(settings, counting=True), name)
            case "siglip":
                siglip = self.recipe.detector.tagger
                return self._through(load_image_encoder(siglip), identity(siglip))
        return reduce(self._penultimate, self.train, row)

    @cached_property
    def _counts(self) -> Floats:
        photos = self.sets[0].counts or []
        names = sorted({name for counts in photos for name in counts})
        return np.array([[counts.get(name, 0) for name in names] for counts in photos], np.float32)

    @cached_property
    def _penultimate(self) -> Floats:
        model = self.recipe.encoder
        return self._through(load_image_encoder(model), identity(model))

    @cached_property
    def _softmax(self) -> Floats:
        with torch.no_grad():
            logits = _classifier(self.recipe.encoder)(torch.from_numpy(self._penultimate))
        return np.asarray(logits.softmax(dim=1))

    def _mean_word_vectors(self) -> Floats:
        """The mean word vector of a photo's classes above 5%, or of its likeliest if none is."""
        vectors = _class_vectors(self.recipe.mining.parser)
        least = self._softmax.max(axis=1, keepdims=True).clip(max=_MIN_CLASS_SHARE)
        chosen = (self._softmax >= least).astype(np.float32)
        return np.asarray(chosen @ vectors / chosen.sum(axis=1, keepdims=True))

    def _through(self, network: ImageEncoder, name: str) -> Floats:
        photos = (
            Photos.read(x.folder, x.names, network.preprocessing) for x in self.sets if x.folder
        )
        return np.concatenate([each.through(network, name, self.device) for each in photos])


def reduce(values: Floats, train: list[int], method: str) -> Floats:
    """The values in fewer dimensions, by "pca", "ica" or "ppca"."""
    size = min(_REDUCED_SIZE, len(train) // 2, values.shape[1] // 2)
    pca = PCA(size, svd_solver="full").fit(values[train])
    components: Floats = pca.transform(values)
    if method == "ppca":  # the posterior mean, which has a closed form (Tipping and Bishop, 1999)
        variances = pca.explained_variance_
        components *= np.sqrt((variances - pca.noise_variance_).clip(0)) / variances.clip(1e-12)
    elif method == "ica":
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            ica = FastICA(random_state=0, max_iter=1000).fit(components[train])
        components = ica.transform(components)
    return components


def _classifier(model: Pretrained) -> torch.nn.Module:
    """The layer that `load_image_encoder` leaves off."""
    import timm

    if not model.is_timm:
        raise SetupError(f"{model.name} has no ImageNet classes. Set encoder.name to timm/NAME.")
    with loading(model):
        whole: Any = timm.create_model(
            model.name.removeprefix("timm/"), pretrained=not model.random_weights
        )
    classifier: torch.nn.Module = whole.get_classifier()
    return classifier


def _class_vectors(spacy_model: str) -> Floats:
    """For each ImageNet class, the mean vector of the words of its names."""
    from timm.data.imagenet_info import ImageNetInfo

    words, classes = load_spacy(spacy_model).vocab, ImageNetInfo()
    if not len(words.vectors):
        raise SetupError(
            f"{spacy_model} has no word vectors. Pass --set mining.parser=en_core_web_lg."
        )
    names = (split_words(classes.index_to_description(at)) for at in range(classes.num_classes()))
    return np.array([np.array([words.get_vector(x) for x in name]).mean(axis=0) for name in names])
