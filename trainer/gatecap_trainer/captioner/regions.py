"""An embedding for each part of the photo, from the same pass of the encoder."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from gatecap_trainer.captioner.merging import SCHEDULE, run_layers
from gatecap_trainer.models.image_encoder import ImageEncoder, load_image_encoder
from gatecap_trainer.recipes.schema import Pretrained

_CELLS = 7  # along a side


class RegionTower(nn.Module):
    """SigLIP's pooling head, run again with its attention held to each cell of a grid."""

    masks: Tensor  # (1 + cells, patches): the whole photo, then the cells row by row

    def __init__(self, vision_model: Any, cells: int, schedule: Mapping[float, float]) -> None:
        super().__init__()
        self.schedule = schedule
        self.vision_model = getattr(vision_model, "vision_model", vision_model)
        side = vision_model.config.image_size // vision_model.config.patch_size
        cells = min(cells, side)
        lines = F.one_hot(torch.arange(side) * cells // side).T.float()
        masks = torch.cat([torch.ones(1, side * side), torch.kron(lines, lines)])
        self.register_buffer("masks", masks)

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        model = self.vision_model
        tokens, held = run_layers(model.encoder.layers, model.embeddings(images), self.schedule)
        tokens = model.post_layernorm(tokens)
        head, attention = model.head, model.head.attention
        weights, biases = attention.in_proj_weight.chunk(3), attention.in_proj_bias.chunk(3)
        query, keys, values = (
            F.linear(x, weight, bias).unflatten(-1, (attention.num_heads, -1))
            for x, weight, bias in zip((head.probe, tokens, tokens), weights, biases, strict=True)
        )
        logits = (query * keys).sum(dim=-1) / keys.shape[-1] ** 0.5  # (batch, tokens, heads)
        inside = (self.masks @ held.transpose(1, 2))[:, None]  # each token's patches in each cell
        bias = inside.clamp(min=0.01).log() - 1e4 * (inside == 0)  # finite, for FP16
        shares = (logits.transpose(1, 2).unsqueeze(2) + bias).softmax(dim=-1)
        pooled = attention.out_proj((shares @ values.transpose(1, 2)).transpose(1, 2).flatten(2))
        pooled = pooled + head.mlp(head.layernorm(pooled))
        return pooled[:, 0], pooled[:, 1:]


def region_encoder(model: Pretrained) -> ImageEncoder:
    encoder = load_image_encoder(model)
    return encoder.with_tower(RegionTower(encoder.tower.vision_model, _CELLS, SCHEDULE))


def cell_boxes(maps: Tensor, sharpness: float, reach: float) -> Tensor:
    """From (batch, cells, labels) of similarities to (batch, labels, 4): where each peaks."""
    side = round(maps.shape[1] ** 0.5)
    steps = (torch.arange(side) + 0.5) / side
    centres = torch.cartesian_prod(steps, steps).flip(1)  # (cells, 2): across, then down
    # A lone bright cell is mostly noise, so each is averaged with those around it.
    near = (-((centres[:, None] - centres) * side).square().sum(dim=2)).softmax(dim=1)
    maps = (near @ maps).transpose(1, 2)
    low, high = maps.mean(dim=2, keepdim=True), maps.amax(dim=2, keepdim=True)
    weights = (sharpness * (maps - high) / (high - low + 1e-3)).softmax(dim=2)
    middle = weights @ centres
    variance = (weights @ centres.square() - middle.square()).clamp(min=0)
    half = reach * (variance + 1 / (12 * side**2)).sqrt()
    return torch.cat([middle - half, middle + half], dim=2).clamp(0.0, 1.0)
