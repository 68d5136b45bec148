"""A matrix of 4-bit codes, which an exported graph searches without unpacking."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

_ZERO, _BLOCK = 8, 32


class NibbleMatrix(nn.Module):
    packed: Tensor  # (rows, blocks, half a block), as MatMulNBits reads it

    def __init__(self, codes: Tensor) -> None:
        """`codes` are (rows, dimensions), from -8 to 7."""
        super().__init__()
        self.dimensions = codes.shape[1]
        nibbles = (F.pad(codes, (0, -self.dimensions % _BLOCK)) + _ZERO).to(torch.uint8)
        packed = nibbles[:, 0::2] | nibbles[:, 1::2] << 4
        self.register_buffer("packed", packed.unflatten(1, (-1, _BLOCK // 2)), persistent=False)

    def take(self, rows: Tensor) -> Tensor:
        """(batch, count) to (batch, count, dimensions)."""
        return self._unpack(self.packed[rows])

    def dot(self, vectors: Tensor) -> Tensor:
        """(batch, dimensions) to (batch, rows)."""
        if not torch.onnx.is_in_onnx_export():
            return vectors @ self._unpack(self.packed).T
        rows, blocks, _ = self.packed.shape
        return torch.onnx.ops.symbolic(
            "com.microsoft::MatMulNBits",
            (vectors, self.packed, torch.ones(rows, blocks)),
            {"K": self.dimensions, "N": rows, "bits": 4, "block_size": _BLOCK},
            dtype=torch.float32,
            shape=(vectors.shape[0], rows),
            version=1,
        )

    def _unpack(self, packed: Tensor) -> Tensor:
        pairs = packed.flatten(-2).float()
        high = (pairs / 16).floor()
        nibbles = torch.stack([pairs - 16 * high, high], dim=-1).flatten(-2)
        return nibbles[..., : self.dimensions] - _ZERO
