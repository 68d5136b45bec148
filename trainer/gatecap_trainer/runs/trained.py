"""A trained model: what a method hands back, a run stores, and export turns into graphs."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple, Self

from torch import nn

from gatecap.bundle.folder import ENCODER
from gatecap.bundle.manifest import Manifest
from gatecap_trainer.models.image_encoder import load_image_encoder
from gatecap_trainer.recipes.schema import Recipe
from gatecap_trainer.runs.folder import MODEL, WEIGHTS, Run
from gatecap_trainer.tensor_files import Tensors, read_tensors, write_tensors


class TorchGraph(NamedTuple):
    """A module, with a name for each tensor that its `forward` takes and returns."""

    name: str
    module: nn.Module
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    full_precision: bool = False  # never FP16 on a GPU


@dataclass(frozen=True, kw_only=True)
class TrainedModel(ABC):
    """A method's subclass adds its own parts. Pretrained networks are named, and never stored."""

    recipe: Recipe
    manifest: Manifest  # of the bundle to be, without its graphs
    decoder: nn.Module
    scores: Mapping[str, float] = field(default_factory=dict)  # on held-out examples

    @abstractmethod
    def tensors(self) -> Mapping[str, Tensors]:
        """The state of each part but the decoder. `Saved.parts` gives it back."""

    @abstractmethod
    def heads(self) -> list[TorchGraph]:
        """The graphs after the encoder. Each takes "pixels" or outputs of those before it."""

    def encoder(self) -> TorchGraph:
        return TorchGraph(
            ENCODER, load_image_encoder(self.recipe.encoder), ("pixels",), ("features",)
        )

    @abstractmethod
    def decoder_step(self) -> TorchGraph:
        """The graph that writes one token."""

    def graphs(self) -> list[TorchGraph]:
        """All its graphs, in the order that they run."""
        return [self.encoder(), *self.heads(), self.decoder_step()]

    def space(self) -> Tensors:
        """What its bundle keeps beside the graphs, so that it can be adapted."""
        return {}

    def pretrained(self) -> set[str]:
        """The published models that went into it."""
        return {self.recipe.encoder.name}

    def note(self) -> dict[str, Any]:
        """What loading needs beside the tensors and the recipe, as JSON."""
        return {}

    def save(self, folder: Path, provenance: dict[str, Any]) -> None:
        groups = {"decoder": self.decoder.state_dict(), **self.tensors()}
        write_tensors(folder / WEIGHTS, groups, self.note())
        replace(self.manifest, provenance=provenance).write(folder / MODEL)


@dataclass(frozen=True)
class Saved:
    """What `TrainedModel.save` wrote, for a method to load its model from."""

    run: Run
    parts: dict[str, Tensors]
    note: dict[str, Any]

    @classmethod
    def read(cls, run: Run) -> Self:
        return cls(run, *read_tensors(run.folder / WEIGHTS))

    def common_fields(self) -> dict[str, Any]:
        """The arguments of every `TrainedModel`, but for the decoder."""
        recipe, manifest = self.run.recipe, self.run.manifest
        return {"recipe": recipe, "manifest": manifest, "scores": manifest.provenance["validation"]}
