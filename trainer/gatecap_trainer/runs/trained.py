"""A finished run's four networks, which become a bundle's four graphs."""

from dataclasses import dataclass
from typing import Self

from torch import Tensor, nn

from gatecap.text.vocabulary import Vocabulary
from gatecap_trainer.methods.consensus.memory import Memory
from gatecap_trainer.methods.honda.conditions import object_condition
from gatecap_trainer.models.decoder import GatedDecoder
from gatecap_trainer.models.detectors import LinearDetector, load_box_detector
from gatecap_trainer.models.image_encoder import load_image_encoder
from gatecap_trainer.recipes.schema import Decoder
from gatecap_trainer.runs.folder import WEIGHTS, Run
from gatecap_trainer.tensor_files import read_tensors


@dataclass(frozen=True)
class Parts:
    """The trained parts. The encoder is the recipe's, unchanged."""

    run: Run
    decoder: GatedDecoder
    condition: nn.Module
    detector_kind: str
    linear: LinearDetector | None

    @classmethod
    def load(cls, run: Run) -> Self:
        groups, note = read_tensors(run.folder / WEIGHTS)
        words = len(Vocabulary(run.manifest.vocabulary))
        decoder = GatedDecoder(Decoder(**note["decoder"]), note["condition_size"], words)
        decoder.load_state_dict(groups["decoder"])
        tensors = groups.get("condition", {})
        by_consensus = run.recipe.method == "consensus"
        condition = Memory(tensors) if by_consensus else object_condition(run.recipe, tensors)
        linear = LinearDetector(groups["detector"]) if "detector" in groups else None
        return cls(run, decoder.eval().requires_grad_(False), condition, note["detector"], linear)

    def detector(self) -> tuple[nn.Module, str]:
        """The whole detector, and the name of the tensor that it takes."""
        recipe = self.run.recipe
        if self.linear is None:
            return load_box_detector(recipe.detector), "pixels"
        has_own_encoder = recipe.method == "objects" and recipe.detector.tagger != recipe.encoder
        if self.detector_kind == "tagger" and has_own_encoder:
            return nn.Sequential(load_image_encoder(recipe.detector.tagger), self.linear), "pixels"
        return self.linear, "features"


class DecoderStep(nn.Module):
    def __init__(self, decoder: GatedDecoder) -> None:
        super().__init__()
        self.decoder = decoder

    def forward(self, token: Tensor, state: Tensor, condition: Tensor) -> tuple[Tensor, ...]:
        return self.decoder.step(token, state, condition)
