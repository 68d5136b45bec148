"""The trained model of Honda et al.'s method."""

from dataclasses import dataclass
from typing import Any, Self

from torch import nn

from gatecap.bundle.folder import CONDITION, DETECTOR
from gatecap_trainer.models.image_encoder import load_image_encoder
from gatecap_trainer.papers.honda.conditions import LabelShares, object_condition
from gatecap_trainer.papers.honda.decoder import GatedDecoder
from gatecap_trainer.papers.honda.detectors import LinearDetector, load_box_detector
from gatecap_trainer.papers.honda.gated import GatedModel, stored_decoder
from gatecap_trainer.papers.honda.settings import HondaRecipe
from gatecap_trainer.runs.trained import Saved, TorchGraph
from gatecap_trainer.tensor_files import Tensors


@dataclass(frozen=True, kw_only=True)
class HondaModel(GatedModel):
    recipe: HondaRecipe
    decoder: GatedDecoder
    condition: nn.Module
    detector_kind: str
    linear: LinearDetector | None  # of a tagger or a head

    @classmethod
    def load(cls, saved: Saved) -> Self:
        parts, recipe = saved.parts, saved.run.recipe
        assert isinstance(recipe, HondaRecipe)
        return cls(
            **saved.common_fields(),
            decoder=stored_decoder(saved),
            condition=object_condition(recipe, parts.get("condition", {})),
            detector_kind=saved.note["detector"],
            linear=LinearDetector(parts["detector"]) if "detector" in parts else None,
        )

    def tensors(self) -> dict[str, Tensors]:
        parts = {"condition": self.condition, "detector": self.linear}
        return {name: part.state_dict() for name, part in parts.items() if part is not None}

    def note(self) -> dict[str, Any]:
        return super().note() | {"detector": self.detector_kind}

    def pretrained(self) -> set[str]:
        settings = self.recipe.detector
        own = {"tagger": {settings.tagger.name}, "box": {settings.box.name}, "head": set[str]()}
        return super().pretrained() | own[self.detector_kind]

    def heads(self) -> list[TorchGraph]:
        detector, detector_input = self._detector()
        condition_input = "scores" if isinstance(self.condition, LabelShares) else "features"
        return [
            TorchGraph(DETECTOR, detector, (detector_input,), ("scores",)),
            TorchGraph(
                CONDITION, self.condition, (condition_input,), ("condition",), full_precision=True
            ),
        ]

    def _detector(self) -> tuple[nn.Module, str]:
        """The whole detector, and the name of the tensor that it takes."""
        settings = self.recipe.detector
        if self.linear is None:
            return load_box_detector(settings), "pixels"
        if self.detector_kind == "tagger" and settings.tagger != self.recipe.encoder:
            return nn.Sequential(load_image_encoder(settings.tagger), self.linear), "pixels"
        return self.linear, "features"
