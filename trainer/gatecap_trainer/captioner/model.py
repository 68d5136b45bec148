"""A built model: its tables, its judges and its writer."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

from torch import nn

from gatecap.bundle.folder import DECODER, ENCODER
from gatecap_trainer.captioner.evidence import Evidence
from gatecap_trainer.captioner.judge import Judge
from gatecap_trainer.captioner.planner import JUDGES, OUTPUT_NAMES, Planner, PlannerGraph
from gatecap_trainer.captioner.regions import region_encoder
from gatecap_trainer.captioner.settings import PlanningRecipe
from gatecap_trainer.captioner.writer import Writer
from gatecap_trainer.runs.trained import Saved, TorchGraph, TrainedModel
from gatecap_trainer.tensor_files import Tensors

PLANNER = "planner"
_SPACE = ("directions", "directions_steps", "lengths", "photo_mean")


@dataclass(frozen=True, kw_only=True)
class WritingModel(TrainedModel):
    """One whose decoder writes from a plan."""

    recipe: PlanningRecipe

    def encoder(self) -> TorchGraph:
        encoder = region_encoder(self.recipe.encoder)
        return TorchGraph(ENCODER, encoder, ("pixels",), ("features", "regions"))

    def decoder_step(self) -> TorchGraph:
        """The condition holds the numbers of concepts, which FP16 would round."""
        inputs, outputs = ("token", "state", "condition"), ("log_probs", "gate", "next_state")
        return TorchGraph(DECODER, self.decoder, inputs, outputs, full_precision=True)


@dataclass(frozen=True, kw_only=True)
class PlanningModel(WritingModel):
    decoder: Writer
    parts: Mapping[str, Tensors]  # "tables", and each judge by its name

    @classmethod
    def load(cls, saved: Saved) -> Self:
        parts, fields = dict(saved.parts), saved.common_fields()
        weights, manifest = parts.pop("decoder"), saved.run.manifest
        assert manifest.lexicon
        table = nn.Embedding(*weights["meanings.weight"].shape)
        joiners, slots = len(manifest.vocabulary), manifest.lexicon.slots
        writer = Writer(table, joiners, slots, fields["recipe"].writing)
        writer.load_state_dict(weights)
        return cls(**fields, decoder=writer.eval().requires_grad_(False), parts=parts)

    def tensors(self) -> Mapping[str, Tensors]:
        return self.parts

    def space(self) -> Tensors:
        return {name: self.parts["tables"][name] for name in _SPACE}

    def planner(self) -> PlannerGraph:
        evidence = Evidence(self.parts["tables"], self.recipe.topics)
        return PlannerGraph(Planner(evidence, {x: Judge.of(self.parts[x]) for x in JUDGES}))

    def heads(self) -> list[TorchGraph]:
        inputs = ("pixels", "features", "regions")
        return [TorchGraph(PLANNER, self.planner(), inputs, OUTPUT_NAMES, full_precision=True)]
