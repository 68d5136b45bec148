"""A memory that knows which objects each sentence names, and prefers those that the photo shows."""

from collections.abc import Mapping

from torch import Tensor, nn

from gatecap_trainer.methods.consensus.memory import Memory
from gatecap_trainer.methods.naming.nibble_matrix import NibbleMatrix
from gatecap_trainer.methods.naming.settings import Reranking

_SHORTLIST = 2  # times the neighbours
_LEAST_SHARE = 0.03


class LabelledMemory(nn.Module):
    """`forward` is the bundle's memory graph."""

    labels: Tensor  # (sentences, a few): each label once, and then the number of labels

    def __init__(self, memory: Memory, tensors: Mapping[str, Tensor], settings: Reranking) -> None:
        super().__init__()
        self.memory, self.settings = memory, settings
        self.register_buffer("labels", tensors["labels"])
        self._packed = NibbleMatrix(memory.codes)

    def search(self, features: Tensor, presence: Tensor) -> tuple[Tensor, Tensor]:
        """The rows of each photo's neighbours, best first, and their weights."""
        memory = self.memory
        queries = memory.queries(memory.project(features)) * memory.steps
        count = min(_SHORTLIST * memory.neighbours, len(self.labels))
        nearness, rows = (self._packed.dot(queries) - memory.hubness).topk(count, dim=1)
        lack = (presence.sigmoid() / self.settings.below).clamp(_LEAST_SHARE, 1.0).log()
        lack = nn.functional.pad(lack, (0, 1)).gather(1, self.labels[rows].long().flatten(1))
        lack = self.settings.weight * lack.unflatten(1, (count, -1)).sum(dim=2)
        scores, order = (nearness + lack).topk(memory.neighbours, dim=1)
        return rows.gather(1, order), (scores / memory.temperature).softmax(dim=1)

    def forward(self, features: Tensor, presence: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The neighbours' mean, the share of them that name each label, and familiarity."""
        rows, weights = self.search(features, presence)
        memory, labels = self.memory, self.labels[rows].long()
        neighbours = self._packed.take(rows) * memory.steps
        shares = weights.unsqueeze(2).expand_as(labels).flatten(1)
        support = nn.functional.pad(presence * 0, (0, 1)).scatter_add(1, labels.flatten(1), shares)
        familiarity = memory.familiarity(memory.project(features), neighbours)
        return memory.blend(neighbours, weights), support[:, :-1], familiarity
