"""The objects in each photo: from its tags, or from a detector."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from gatecap_trainer.data.photos import Photos
from gatecap_trainer.models.image_encoder import identity, load_image_encoder
from gatecap_trainer.papers.honda.detectors import (
    LinearDetector,
    label_prompts,
    load_box_detector,
    naming_matrix,
)
from gatecap_trainer.papers.honda.settings import HondaRecipe
from gatecap_trainer.readers.labels import LabelFile
from gatecap_trainer.runs.job import Job


class Seen(NamedTuple):
    features: Tensor  # (photos, features)
    scores: Tensor  # (photos, labels)


@dataclass(frozen=True)
class Detection:
    job: Job[HondaRecipe]
    linear: LinearDetector | None  # the box detector has no part of our making

    @classmethod
    def fit(cls, job: Job[HondaRecipe], photos: Photos) -> Self:
        labels, recipe = job.labels, job.recipe
        if labels.detector == "box":
            return cls(job, None)
        inputs = detector_inputs(job, photos)
        if labels.detector == "head":
            assert labels.given
            tags = tag_matrix(job, labels.given, photos)
            return cls(job, LinearDetector.head(inputs, tags, recipe.detector.head_penalty))
        texts = label_prompts(labels.table.labels, job.corpus)
        encoder = job.text_encoder(recipe.detector.tagger)
        prompts = torch.from_numpy(encoder.embed(texts, "Embedding labels"))
        photo_mean = F.normalize(inputs, dim=1).mean(dim=0)
        named = naming_matrix(
            labels.table, job.corpus.sentences[: recipe.tagging.sampled_sentences]
        )
        return cls(job, LinearDetector.tagger(prompts, photo_mean, named, recipe.tagging))

    def perceive(self, photos: Photos) -> Seen:
        """The photos' features and label scores, as the exported ensemble would give them."""
        inputs = detector_inputs(self.job, photos)
        features = torch.from_numpy(self.job.features(photos))
        return Seen(features, self.linear(inputs) if self.linear else inputs)


def own_network(job: Job[HondaRecipe]) -> tuple[nn.Module, str] | None:
    """The detector's pretrained network and its name in the cache, unless it is the encoder."""
    settings = job.recipe.detector
    if job.labels.detector == "box":
        return load_box_detector(settings), f"{identity(settings.box)} at {settings.box_size}"
    if job.labels.detector == "tagger" and settings.tagger != job.recipe.encoder:
        return load_image_encoder(settings.tagger), identity(settings.tagger)
    return None


def detector_inputs(job: Job[HondaRecipe], photos: Photos) -> Tensor:
    """The output of the pretrained network that the detector is, or stands on."""
    own = own_network(job)
    return torch.from_numpy(
        photos.through(*own, job.processes.device) if own else job.features(photos)
    )


def tag_matrix(job: Job[HondaRecipe], tags: LabelFile, photos: Photos) -> Tensor:
    """(photos, labels), 1 where the photo has the tag."""
    columns = {label.name: at for at, label in enumerate(job.labels.table.labels)}
    matrix = torch.zeros(len(photos), len(columns))
    for row, name in zip(matrix, photos.names, strict=True):
        row[[columns[tag] for tag in tags.tags_for(name) or ()]] = 1
    return matrix
