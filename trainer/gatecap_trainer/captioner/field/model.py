"""A model of a text's own words: its planner's tables and its writer."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

from gatecap_trainer.captioner.field.planner import OUTPUT_NAMES, FieldPlanner
from gatecap_trainer.captioner.field.writer import FieldWriter
from gatecap_trainer.captioner.model import PLANNER, WritingModel
from gatecap_trainer.runs.trained import Saved, TorchGraph
from gatecap_trainer.tensor_files import Tensors


@dataclass(frozen=True, kw_only=True)
class FieldModel(WritingModel):
    decoder: FieldWriter
    tables: Tensors

    @classmethod
    def load(cls, saved: Saved) -> Self:
        fields = saved.common_fields()
        writer = FieldWriter.of(saved.run.manifest, fields["recipe"].field)
        writer.load_state_dict(saved.parts["decoder"])
        writer.eval().requires_grad_(False)
        return cls(**fields, decoder=writer, tables=saved.parts["tables"])

    def tensors(self) -> Mapping[str, Tensors]:
        return {"tables": self.tables}

    def space(self) -> Tensors:
        return {"photo_mean": self.tables["photo_mean"]}

    def heads(self) -> list[TorchGraph]:
        planner, views = FieldPlanner(self.tables), ("features", "regions")
        return [TorchGraph(PLANNER, planner, views, OUTPUT_NAMES, full_precision=True)]
