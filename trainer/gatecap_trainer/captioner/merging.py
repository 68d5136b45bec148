"""A vision transformer that merges similar tokens as it goes, and so does less arithmetic.

After Bolya et al., "Token Merging" (2023), but any token may join any other, and those that get
little attention go first. That about halves the error. Shapes are fixed, and no weight changes.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

# At each share of the depth, the share of the patches that is left.
SCHEDULE = {0.5: 0.776, 0.67: 0.592, 0.84: 0.449}
_FARTHEST = 2.0  # a cosine distance


def run_layers(
    layers: Sequence[Any], tokens: Tensor, schedule: Mapping[float, float]
) -> tuple[Tensor, Tensor]:
    """The tokens that are left, and (batch, tokens, patches) with 1 where one holds a patch."""
    patches, bias = tokens.shape[1], None
    left = {int(at * len(layers)): round(share * patches) for at, share in schedule.items()}
    held = torch.eye(patches)[None]
    for at, layer in enumerate(layers):
        attention, normed = layer.self_attn, layer.layer_norm1(tokens)
        queries, keys, values = (
            project(normed).unflatten(2, (attention.num_heads, -1))
            for project in (attention.q_proj, attention.k_proj, attention.v_proj)
        )
        heads = [x.transpose(1, 2) for x in (queries, keys, values)]
        mixed = F.scaled_dot_product_attention(heads[0], heads[1], heads[2], bias)
        tokens = tokens + attention.out_proj(mixed.transpose(1, 2).flatten(2))
        if at in left:
            sizes = held.sum(dim=2)
            joins = _match(queries, keys, sizes, left[at])
            weights = joins * sizes[:, None]
            tokens, held = weights / weights.sum(dim=2, keepdim=True) @ tokens, joins @ held
            # A token draws as much attention as all its patches would.
            bias = held.sum(dim=2).log()[:, None, None]
        tokens = tokens + layer.mlp(layer.layer_norm2(tokens))
    return tokens, held


def _match(queries: Tensor, keys: Tensor, sizes: Tensor, count: int) -> Tensor:
    """(batch, count, tokens): 1 where a token joins one that is kept, shared out in a tie."""
    logits = (queries.mean(dim=1, keepdim=True) * keys).sum(dim=3) / keys.shape[3] ** 0.5
    attention = (logits.transpose(1, 2) + sizes.log()[:, None]).softmax(dim=2).mean(dim=1)
    units = F.normalize(keys.flatten(2), dim=2)
    distances = 1 - units @ units.transpose(1, 2)
    # A token is spare if a more important one is like it, so two never stand in for each other.
    outranks = attention[:, :, None] >= attention[:, None]
    loss = (distances + _FARTHEST * outranks).amin(dim=2) * attention.sqrt()
    kept = loss.topk(count, dim=1).indices[..., None].expand(-1, -1, keys.shape[1])
    to_kept = (distances - torch.eye(keys.shape[1])).gather(1, kept)
    joins = (to_kept == to_kept.amin(dim=1, keepdim=True)).float()
    return joins / joins.sum(dim=1, keepdim=True)
