"""What is computed before any fitting: the memory, and the heads around it."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn
from torch.nn import functional as F

from gatecap.arrays import Ints
from gatecap.files import write_text
from gatecap.text.vocabulary import Vocabulary
from gatecap_trainer.captioner.names import Name, builtin_names
from gatecap_trainer.data.photos import Photos
from gatecap_trainer.methods.consensus.building import Remembered, stand_in_statistics
from gatecap_trainer.methods.consensus.memory import Memory
from gatecap_trainer.methods.naming.catalogue import Catalogue
from gatecap_trainer.methods.naming.heads import as_bytes
from gatecap_trainer.methods.naming.model import region_encoder
from gatecap_trainer.methods.naming.settings import NamingRecipe
from gatecap_trainer.models.image_encoder import ImageEncoder, identity
from gatecap_trainer.runs.job import Job
from gatecap_trainer.tensor_files import Tensors

REGION_MEAN = "region_mean.json"
_LABELS_A_SENTENCE, _CROWD, _NEUTRAL_NAMES = 4, 10, 60
_SHARE_RANGE = (1e-5, 0.1)
_SHORTEST_CODE = 3
_NEVER_SEEN = -30.0  # a log frequency that no sign in the photo makes up for
_FLAG_SIZE = 3.0  # beside components of unit size


def name_prompts(job: Job[NamingRecipe], catalogue: Catalogue) -> list[str]:
    """Prompts are centred on their mean. Where labels are few, other names keep it neutral."""
    if not job.corpus.is_english:
        return job.bare_prompts(_NEUTRAL_NAMES)
    builtin = builtin_names()
    others = builtin[:: len(builtin) // _NEUTRAL_NAMES][: max(0, 500 - len(catalogue.names))]
    return [name.prompt for name in (*catalogue.names, *others)]


@dataclass(frozen=True)
class Directions:
    """Where each label lies among the photos."""

    units: Tensor  # (labels, features)
    lengths: Tensor
    similarities: Tensor  # (labels, labels)

    @classmethod
    def of(cls, built: Remembered, named: sparse.csr_array, recipe: NamingRecipe) -> "Directions":
        prompts = F.normalize(built.prompts, dim=1)
        centred = (prompts - prompts.mean(dim=0))[: named.shape[1]]
        counts = torch.from_numpy(named.sum(axis=0)).unsqueeze(1) + recipe.tagging.few_sentences
        in_text = torch.from_numpy(named.T @ built.embeddings.numpy()) / counts
        units = F.normalize(F.normalize(centred) + recipe.names.sentences_weight * in_text)
        return cls(units, centred.norm(dim=1), units @ units.T)


def sentence_labels(named: sparse.csr_array) -> Tensor:
    """The first few labels of each sentence, as `LabelledMemory` has them."""
    entries = named.tocoo()
    places = np.arange(entries.nnz) - named.indptr[entries.row]
    kept = places < _LABELS_A_SENTENCE
    labels = np.full((named.shape[0], _LABELS_A_SENTENCE), named.shape[1], np.int16)
    labels[entries.row[kept], places[kept]] = entries.col[kept]
    return torch.from_numpy(labels)


def detector_tensors(
    catalogue: Catalogue, directions: Directions, named: sparse.csr_array, means: Tensors
) -> Tensors:
    similar = directions.similarities.topk(min(_CROWD + 1, len(directions.units))).values
    kinds = torch.tensor(catalogue.kinds)
    return (means | as_bytes(directions.units)) | {
        "breadth": _breadth(catalogue),
        "backdrop": torch.tensor(catalogue.backdrop).float(),
        "frequency": _frequency(named),
        "length": 10 * (directions.lengths - directions.lengths.mean()),
        "crowding": 5 * similar.mean(dim=1),
        "kinds": torch.where(kinds < 0, torch.arange(len(kinds)), kinds),
    }


def slot_codes(names: Sequence[Name], gists: Tensor, dimensions: int) -> Tensor:
    """What the decoder is told of each name: its meaning, as a memory has it, and its number."""
    meanings = F.normalize(gists[:, :dimensions])
    flags = [[True, not x.plural, bool(x.plural) and not x.is_countable] for x in names]
    return torch.cat([meanings * meanings.shape[1] ** 0.5, torch.tensor(flags) * _FLAG_SIZE], 1)


def chooser_tensors(
    catalogue: Catalogue, directions: Directions, memory: Memory, dimensions: int
) -> Tensors:
    codes = slot_codes(catalogue.names, directions.units @ memory.axes / memory.spread, dimensions)
    steps = codes.abs().amax(dim=0).clamp(min=1e-9) / 127
    return {
        "breadth": _breadth(catalogue),
        "ends": torch.from_numpy(catalogue.ends),
        "codes": (codes / steps).round().to(torch.int8),
        "steps": steps,
    }


def is_unreadable(word: str) -> bool:
    """A code, such as a product's number or a year, which the model cannot read in a photo."""
    return len(word) >= _SHORTEST_CODE and any(map(str.isdigit, word))


def word_uses(rows: Ints, vocabulary: Vocabulary) -> sparse.csr_array:
    """(sentences, tokens): 1 where the sentence has it."""
    places = (np.arange(rows.size) // rows.shape[1], rows.ravel())
    ones = np.ones(rows.size, np.float32)
    return sparse.csr_array((ones, places), (len(rows), len(vocabulary))).sign()


def verifier_tensors(
    rows: Ints, vocabulary: Vocabulary, judged: Sequence[bool], memory: Memory, means: Tensors
) -> Tensors:
    """A word's direction is the mean of the sentences that use it. `rows` are the memory's."""
    uses = word_uses(rows, vocabulary)
    is_code = torch.tensor(list(map(is_unreadable, vocabulary.tokens)))
    return (means | as_bytes(torch.from_numpy(uses.T @ memory.vectors().numpy()))) | {
        "axes": memory.axes.clone(),
        "spread": memory.spread.clone(),
        "frequency": _frequency(uses).masked_fill(is_code, _NEVER_SEEN),
        "is_judged": torch.tensor(judged).float(),
    }


def region_mean(job: Job[NamingRecipe]) -> Tensor:
    """Of the job's photos, or else of those that the default model was trained with."""
    photos, count = job.photos, job.recipe.regions.photos
    if stand_in_statistics(job):
        return torch.tensor(json.loads(Path(__file__).with_name(REGION_MEAN).read_bytes())["mean"])
    assert photos
    few = replace(photos, names=photos.names[:count], keys=photos.keys[:count])
    mean = F.normalize(embed_regions(job, few)[1], dim=2).mean(dim=(0, 1))
    if job.world.leads:
        content = {"format_version": 1, "mean": [round(x, 6) for x in mean.tolist()]}
        write_text(job.work_folder / REGION_MEAN, json.dumps(content) + "\n")
    return mean


def embed_regions(job: Job[NamingRecipe], photos: Photos) -> tuple[Tensor, Tensor]:
    """The photos' features and regions, through the cache."""
    recipe = job.recipe
    name = f"{identity(recipe.encoder)} in {recipe.regions.cells} cells"
    network = _Joined(region_encoder(job.encoder, recipe))
    joined = torch.from_numpy(photos.through(network, name, job.world.device))
    views = joined.unflatten(1, (len(network.encoder.tower.get_buffer("masks")), -1))
    return views[:, 0], views[:, 1:]


class _Joined(nn.Module):
    """The cache holds one vector a photo."""

    def __init__(self, encoder: ImageEncoder) -> None:
        super().__init__()
        self.encoder = encoder

    def forward(self, pixels: Tensor) -> Tensor:
        features, regions = self.encoder(pixels)
        return torch.cat([features, regions.flatten(1)], dim=1)


def _breadth(catalogue: Catalogue) -> Tensor:
    return (torch.from_numpy(catalogue.ends) - torch.arange(len(catalogue.names))).log()


def _frequency(uses: sparse.csr_array) -> Tensor:
    """How common a word is in the text stands in for how common it is in photos."""
    return torch.from_numpy(uses.mean(axis=0)).float().clamp(*_SHARE_RANGE).log()
