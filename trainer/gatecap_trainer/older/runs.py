"""The model in a finished run of a retired method, which can be exported but not trained."""

from collections.abc import Mapping
from dataclasses import dataclass

import torch
from torch import Tensor

from gatecap.arrays import Pixels
from gatecap.bundle.folder import CONDITION, DETECTOR, ENCODER, Bundle
from gatecap.encoder.cache import prepare_encoder
from gatecap.runtime.sessions import Session
from gatecap_trainer.captioner.regions import RegionTower
from gatecap_trainer.models.image_encoder import load_image_encoder
from gatecap_trainer.older.heads import RegionDetector, SubjectChooser, WordVerifier
from gatecap_trainer.older.memory import LabelledMemory, Memory, Settings
from gatecap_trainer.papers.honda.detectors import LinearDetector
from gatecap_trainer.papers.honda.gated import GatedModel, stored_decoder
from gatecap_trainer.runs.folder import Run
from gatecap_trainer.runs.trained import Saved, TorchGraph
from gatecap_trainer.tensor_files import Tensors

_SENTENCES_SHOWN = 10


@dataclass(frozen=True, kw_only=True)
class ConsensusModel(GatedModel):
    parts: Mapping[str, Tensors]
    settings: Settings

    def tensors(self) -> Mapping[str, Tensors]:
        return self.parts

    def neighbours(self, encoded: Tensors) -> tuple[Tensor, Tensor]:
        return Memory(self.parts["condition"], self.settings).search(encoded["features"])

    def heads(self) -> list[TorchGraph]:
        memory, photo = Memory(self.parts["condition"], self.settings), ("features",)
        return [
            TorchGraph(DETECTOR, LinearDetector(self.parts["detector"]), photo, ("scores",)),
            TorchGraph(CONDITION, memory, photo, ("condition", "familiarity"), full_precision=True),
        ]


class NamingModel(ConsensusModel):
    def neighbours(self, encoded: Tensors) -> tuple[Tensor, Tensor]:
        features, detector = encoded["features"], self.heads()[0].module
        presence = detector(features, encoded["regions"])[0]
        return LabelledMemory(self.parts, self.settings).search(features, presence)

    def encoder(self) -> TorchGraph:
        encoder = load_image_encoder(self.recipe.encoder)
        tower = RegionTower(encoder.tower.vision_model, self.settings["regions"]["cells"], {})
        return TorchGraph(ENCODER, encoder.with_tower(tower), ("pixels",), ("features", "regions"))

    def heads(self) -> list[TorchGraph]:
        parts, settings, photo = self.parts, self.settings, ("features", "regions")
        detector = RegionDetector(parts["detector"], settings)
        memory = LabelledMemory(parts, settings)
        chooser = SubjectChooser(parts["chooser"], settings)
        verifier = WordVerifier(parts["verifier"], settings)
        seen, recalled = ("presence", "prominence"), ("gist", "support", "familiarity")
        weighed = (*seen, "support", "gist", "familiarity")
        chosen = ("scores", "salience", "subject", "condition")
        return [
            TorchGraph(DETECTOR, detector, photo, (*seen, "boxes"), full_precision=True),
            TorchGraph("memory", memory, ("features", "presence"), recalled, full_precision=True),
            TorchGraph(CONDITION, chooser, weighed, chosen, full_precision=True),
            TorchGraph("verifier", verifier, (*photo, "gist"), ("evidence",)),
        ]


def load_retired(run: Run) -> ConsensusModel:
    saved, settings = Saved.read(run), run.manifest.provenance["recipe"]
    model = NamingModel if run.recipe.method == "naming" else ConsensusModel
    return model(
        **saved.common_fields(), decoder=stored_decoder(saved), parts=saved.parts, settings=settings
    )


def nearest_sentences(pixels: Pixels, bundle: Bundle, run: Run) -> list[tuple[str, float]]:
    """The run's sentences that are nearest to a photo, each with its weight in the caption."""
    encoded = Session(prepare_encoder(bundle).path).run({"pixels": pixels[None]})
    found = load_retired(run).neighbours({name: torch.from_numpy(x) for name, x in encoded.items()})
    rows, weights = (x[0, :_SENTENCES_SHOWN].tolist() for x in found)
    sentences = (run.folder / "sentences.txt").read_text("utf-8").splitlines()
    return [(sentences[row], weight) for row, weight in zip(rows, weights, strict=True)]
