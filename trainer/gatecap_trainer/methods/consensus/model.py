"""The trained model of the consensus method."""

from dataclasses import dataclass
from typing import Self

from torch import Tensor

from gatecap.bundle.folder import CONDITION, DETECTOR
from gatecap_trainer.captioner.student import Student
from gatecap_trainer.methods.consensus.memory import Memory
from gatecap_trainer.methods.consensus.settings import ConsensusRecipe
from gatecap_trainer.methods.consensus.text_map import Projection, TextMap
from gatecap_trainer.models.detectors import LinearDetector
from gatecap_trainer.runs.trained import Saved, TorchGraph, TrainedModel
from gatecap_trainer.tensor_files import Tensors


@dataclass(frozen=True, kw_only=True)
class ConsensusModel(TrainedModel):
    """`sentences` are the memory's, in its order."""

    memory: Memory
    tagger: LinearDetector
    text_map: TextMap | None  # runs that were finished in format 1 have none

    @classmethod
    def load(cls, saved: Saved) -> Self:
        parts, recipe, text_map = saved.parts, saved.run.recipe, None
        assert isinstance(recipe, ConsensusRecipe)
        if "student" in parts:
            text_map = TextMap(Student(parts["student"]), Projection(**parts["projection"]))
        return cls(
            **saved.common_fields(),
            decoder=saved.decoder(),
            memory=Memory(parts["condition"], recipe.memory),
            tagger=LinearDetector(parts["detector"]),
            text_map=text_map,
        )

    def tensors(self) -> dict[str, Tensors]:
        parts = {"condition": self.memory.state_dict(), "detector": self.tagger.state_dict()}
        if self.text_map:
            parts["student"] = self.text_map.student.tensors
            parts["projection"] = self.text_map.projection._asdict()
        return parts

    def neighbours(self, encoded: Tensors) -> tuple[Tensor, Tensor]:
        memory = self.memory
        return memory.search(memory.queries(memory.project(encoded["features"])), memory.vectors())

    def heads(self) -> list[TorchGraph]:
        outputs = ("condition", "familiarity")
        return [
            TorchGraph(DETECTOR, self.tagger, ("features",), ("scores",)),
            TorchGraph(CONDITION, self.memory, ("features",), outputs, full_precision=True),
        ]
