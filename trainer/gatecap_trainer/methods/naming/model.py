"""The trained model of the naming method."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from gatecap.backend import Perception, split_outputs
from gatecap.bundle.folder import CONDITION, DETECTOR, ENCODER
from gatecap_trainer.captioner.regions import RegionTower
from gatecap_trainer.captioner.student import Student
from gatecap_trainer.methods.consensus.memory import Memory
from gatecap_trainer.methods.consensus.text_map import Projection, TextMap
from gatecap_trainer.methods.naming.heads import RegionDetector, SubjectChooser, WordVerifier
from gatecap_trainer.methods.naming.memory import LabelledMemory
from gatecap_trainer.methods.naming.settings import NamingRecipe
from gatecap_trainer.models.image_encoder import ImageEncoder, load_image_encoder
from gatecap_trainer.runs.trained import Saved, TorchGraph, TrainedModel
from gatecap_trainer.tensor_files import Tensors

EXTRA_OUTPUTS = ("boxes", "salience", "subject", "evidence")
_PHOTOS_AT_ONCE = 128


def region_encoder(encoder: ImageEncoder, recipe: NamingRecipe) -> ImageEncoder:
    """It shares `encoder`'s weights."""
    tower = RegionTower(encoder.tower.vision_model, recipe.regions.cells)
    return encoder.with_tower(tower)


@dataclass(frozen=True, kw_only=True)
class NamingModel(TrainedModel):
    """`sentences` are the memory's, in its order."""

    recipe: NamingRecipe
    parts: Mapping[str, Tensors]

    @classmethod
    def load(cls, saved: Saved) -> Self:
        parts = {name: part for name, part in saved.parts.items() if name != "decoder"}
        return cls(**saved.common_fields(), decoder=saved.decoder(), parts=parts)

    @property
    def text_map(self) -> TextMap:
        return TextMap(Student(self.parts["student"]), Projection(**self.parts["projection"]))

    @property
    def detector(self) -> RegionDetector:
        return RegionDetector(self.parts["detector"], self.recipe)

    @property
    def memory(self) -> LabelledMemory:
        memory = Memory(self.parts["memory"], self.recipe.memory)
        return LabelledMemory(memory, self.parts["labels"], self.recipe.reranking)

    @property
    def verifier(self) -> WordVerifier:
        return WordVerifier(self.parts["verifier"], self.recipe)

    def neighbours(self, encoded: Tensors) -> tuple[Tensor, Tensor]:
        presence = self.detector(encoded["features"], encoded["regions"])[0]
        return self.memory.search(encoded["features"], presence)

    def tensors(self) -> Mapping[str, Tensors]:
        return self.parts

    def encoder(self) -> TorchGraph:
        encoder = region_encoder(load_image_encoder(self.recipe.encoder), self.recipe)
        return TorchGraph(ENCODER, encoder, ("pixels",), ("features", "regions"))

    def heads(self) -> list[TorchGraph]:
        parts, recipe, photo = self.parts, self.recipe, ("features", "regions")
        return [
            TorchGraph(
                DETECTOR,
                self.detector,
                photo,
                ("presence", "prominence", "boxes"),
                full_precision=True,
            ),
            TorchGraph(
                "memory",
                self.memory,
                ("features", "presence"),
                ("gist", "support", "familiarity"),
                full_precision=True,
            ),
            TorchGraph(
                CONDITION,
                SubjectChooser(parts["chooser"], recipe),
                ("presence", "prominence", "support", "gist", "familiarity"),
                ("scores", "salience", "subject", "condition"),
                full_precision=True,
            ),
            TorchGraph("verifier", self.verifier, (*photo, "gist"), ("evidence",)),
        ]

    @torch.no_grad()
    def run_heads(self, features: Tensor, regions: Tensor) -> Tensors:
        """Every tensor that the graphs before the decoder make of these photos."""
        tensors = {"features": features, "regions": regions}
        for _, module, inputs, outputs, _ in self.heads():
            batches = zip(*(tensors[name].split(_PHOTOS_AT_ONCE) for name in inputs), strict=True)
            results = [module(*batch) for batch in batches]
            columns = zip(*results, strict=True) if len(outputs) > 1 else [results]
            tensors |= dict(zip(outputs, map(torch.cat, columns), strict=True))
        return tensors


def perceptions(tensors: Tensors) -> list[Perception]:
    """From what `run_heads` gives."""
    arrays = {name: tensor.numpy() for name, tensor in tensors.items()}
    return split_outputs(arrays, EXTRA_OUTPUTS)
