"""The three detectors. Each gives a score from 0 to 1 for every label."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from gatecap.bundle.manifest import Preprocessing
from gatecap.text.labels import Label, LabelTable
from gatecap.text.vocabulary import split_words
from gatecap_trainer.data.corpus import Corpus
from gatecap_trainer.models.image_encoder import ImageEncoder, loading
from gatecap_trainer.papers.honda.settings import Detector, Tagging
from gatecap_trainer.recipes.schema import Pretrained
from gatecap_trainer.tokens import Sentence

_PROMPTS = ("a photo of {}", "there is {} in the scene")
# Prompts are centred on their mean, which these keep neutral when there are few labels.
_BACKGROUND = (
    "person",
    "car",
    "tree",
    "chair",
    "bird",
    "book",
    "cake",
    "building",
    "bottle",
    "boat",
)
_NEUTRAL_WORDS = 30
_HEAD_ITERATIONS = 100
_IMAGENET_MEAN, _IMAGENET_DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


class LinearDetector(nn.Module):
    """One matrix product on unit-length image features: the tagger and the head alike."""

    weight: Tensor  # (labels, features)
    bias: Tensor

    def __init__(self, tensors: Mapping[str, Tensor]) -> None:
        super().__init__()
        for name in ("weight", "bias"):
            self.register_buffer(name, tensors[name].detach())

    def forward(self, features: Tensor) -> Tensor:
        return F.linear(F.normalize(features, dim=1), self.weight, self.bias).sigmoid()

    @classmethod
    def tagger(cls, prompts: Tensor, photo_mean: Tensor, named: Tensor, settings: Tagging) -> Self:
        """Open vocabulary, from the embeddings of `label_prompts`, and `naming_matrix`."""
        prompts = F.normalize(prompts, dim=1)
        by_label = (prompts - prompts.mean(dim=0)).reshape(-1, len(_PROMPTS), prompts.shape[1])
        directions = F.normalize(by_label[: len(named)].mean(dim=1), dim=1)
        counts = named.sum(dim=1)
        weight = settings.scale * F.normalize(directions, dim=1)
        # How common a label is in the text stands in for how common it is in photos.
        prior = (counts / named.shape[1]).clamp(settings.min_share, settings.max_share).log()
        bias = settings.bias + settings.prior_weight * prior - weight @ photo_mean
        return cls({"weight": weight, "bias": bias})

    @classmethod
    def head(cls, features: Tensor, tags: Tensor, penalty: float) -> Self:
        """A logistic regression for each label. `tags` is (photos, labels), 0 or 1."""
        inputs = F.normalize(features, dim=1)
        mean = inputs.mean(dim=0)
        inputs = inputs - mean
        weight = torch.zeros(tags.shape[1], inputs.shape[1], requires_grad=True)
        bias = tags.mean(dim=0).logit(eps=1e-4).requires_grad_()
        optimiser = torch.optim.LBFGS(
            [weight, bias],
            max_iter=_HEAD_ITERATIONS,
            history_size=10,
            line_search_fn="strong_wolfe",
        )

        def loss() -> Tensor:
            optimiser.zero_grad()
            logits = F.linear(inputs, weight, bias)
            total = F.binary_cross_entropy_with_logits(logits, tags, reduction="sum")
            total = total + penalty * weight.square().sum()
            total.backward()
            return total

        optimiser.step(loss)
        return cls({"weight": weight, "bias": bias - weight @ mean})


def label_prompts(labels: Sequence[Label], corpus: Corpus) -> list[str]:
    """Each label's prompts, and then some neutral ones to centre them on."""
    names = [label.name for label in labels]
    if not corpus.is_english:  # so no English goes around them
        others = corpus.words[:: max(len(corpus.words) // _NEUTRAL_WORDS, 1)][:_NEUTRAL_WORDS]
        return [name for name in (*names, *others) for _ in _PROMPTS]
    return [
        prompt.format(f"{'an' if name[0] in 'aeiou' else 'a'} {name}")
        for name in (*names, *_BACKGROUND)
        for prompt in _PROMPTS
    ]


def naming_matrix(labels: LabelTable, sentences: Sequence[Sentence]) -> Tensor:
    """(labels, sentences): 1 where the sentence names the label."""
    named = np.zeros((len(sentences), len(labels)), np.float32)
    for row, sentence in zip(named, sentences, strict=True):
        row[[mention.label for mention in labels.mentions(sentence.tokens)]] = 1
    return torch.from_numpy(named).T


class _Boxes(nn.Module):
    """For each label, the score of its best box; or how many of its boxes pass `count_over`."""

    def __init__(self, detector: nn.Module, classes: list[int], count_over: float | None) -> None:
        super().__init__()
        self.detector, self.classes, self.count_over = detector, classes, count_over

    def forward(self, images: Tensor) -> Tensor:
        logits: Tensor = self.detector(pixel_values=images).logits  # (batch, boxes, classes + 1)
        scores = logits.softmax(dim=2)[:, :, self.classes]
        if self.count_over is None:
            return scores.amax(dim=1)
        return (scores >= self.count_over).float().sum(dim=1)


def load_box_detector(settings: Detector, *, counting: bool = False) -> ImageEncoder:
    """DETR, on pixels. facebook/detr-resnet-50 was trained on COCO's boxes."""
    from transformers import DetrForObjectDetection

    with loading(settings.box):
        detector = DetrForObjectDetection.from_pretrained(settings.box.name)
    classes = list(_box_classes(settings.box).values())
    tower = _Boxes(detector, classes, settings.threshold if counting else None)
    preprocessing = Preprocessing(settings.box_size)
    return ImageEncoder(tower, preprocessing, _IMAGENET_MEAN, _IMAGENET_DEVIATION)


def box_label_names(model: Pretrained) -> list[str]:
    return list(_box_classes(model))


def _box_classes(model: Pretrained) -> dict[str, int]:
    from transformers import AutoConfig

    with loading(model):
        config: Any = AutoConfig.from_pretrained(model.name)
    named = sorted((int(index), name) for index, name in config.id2label.items() if name != "N/A")
    return {" ".join(split_words(name)): index for index, name in named}
