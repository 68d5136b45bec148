from dataclasses import dataclass

from torch import nn

from gatecap.text.labels import Label, LabelTable
from gatecap.text.vocabulary import Vocabulary
from gatecap_trainer.data.labels import LabelChoice
from gatecap_trainer.methods.base import Method
from gatecap_trainer.models.decoder import GatedDecoder
from gatecap_trainer.runs.trained import Saved, TorchGraph, TrainedModel


class WithEnergy(nn.Module):
    def __init__(self, encoder):
        super().__init__()
        self.encoder = encoder

    def forward(self, pixels):
        features = self.encoder(pixels)
        return features, features.square()


@dataclass(frozen=True, kw_only=True)
class ToyModel(TrainedModel):
    layer: nn.Linear

    def tensors(self):
        return {"layer": self.layer.state_dict()}

    def encoder(self):
        plain = super().encoder()
        return plain._replace(module=WithEnergy(plain.module), outputs=("features", "energy"))

    def heads(self):
        return [
            TorchGraph("summary", self.layer, ("energy",), ("summarised",)),
            TorchGraph("detector", nn.Sigmoid(), ("summarised",), ("scores",)),
            TorchGraph("condition", nn.Tanh(), ("scores",), ("condition",)),
        ]


class ToyMethod(Method):
    work_files = ()

    def check(self, recipe, inputs):
        pass

    def choose_labels(self, recipe, corpus, given):
        labels = LabelTable(map(Label, corpus.words[-recipe.toy.size :]))
        return LabelChoice("toy", labels, given, [])

    def estimate(self, job):
        yield "playing", 42

    def train(self, job):
        vocabulary, size = Vocabulary(job.corpus.words), job.recipe.toy.size
        decoder = GatedDecoder(job.recipe.decoder, size, len(vocabulary))
        manifest, layer = job.manifest(vocabulary, decoder), nn.Linear(32, size)
        return ToyModel(recipe=job.recipe, manifest=manifest, decoder=decoder, layer=layer)

    def load(self, run):
        saved, layer = Saved.read(run), nn.Linear(32, run.recipe.toy.size)
        layer.load_state_dict(saved.parts["layer"])
        return ToyModel(**saved.common_fields(), decoder=saved.decoder(), layer=layer)


METHOD = ToyMethod()
