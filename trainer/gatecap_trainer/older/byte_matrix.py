"""An int8 matrix that an exported graph multiplies by without ever widening it to floats."""

import torch
from torch import Tensor, nn

# Unsigned on both sides: on AVX2, ONNX Runtime's signed products are slow or overflow.
_ZERO = 128
_LARGEST, _FINER, _PLACES = 127, 254, 3


class ByteMatrix(nn.Module):
    """Reading it is what a product costs, so a quarter of the bytes is several times the speed."""

    columns: Tensor  # (dimensions, rows)
    zero: Tensor

    def __init__(self, codes: Tensor) -> None:
        super().__init__()
        columns = (codes.T.short() + _ZERO).to(torch.uint8).contiguous()
        self.register_buffer("columns", columns, persistent=False)
        self.register_buffer("zero", torch.tensor(_ZERO, dtype=torch.uint8), persistent=False)

    def take(self, rows: Tensor) -> Tensor:
        """(batch, count) to (batch, count, dimensions)."""
        taken = self.columns.index_select(1, rows.flatten()).float() - _ZERO
        return taken.T.reshape(*rows.shape, -1)

    def dot(self, vectors: Tensor) -> Tensor:
        """(batch, dimensions) to (batch, rows)."""
        if not torch.onnx.is_in_onnx_export():
            return vectors @ (self.columns.float() - _ZERO)
        # Each value becomes three bytes, from coarse to fine, which are as exact as a float.
        largest = vectors.abs().amax(dim=1, keepdim=True).clamp(min=1e-20)
        units = [largest / _LARGEST / _FINER**place for place in range(_PLACES)]
        digits = []
        for unit in units:
            digits.append((vectors / unit).round().clamp(-_LARGEST, _LARGEST))
            vectors = vectors - digits[-1] * unit
        stacked = (torch.stack(digits, dim=1) + _ZERO).to(torch.uint8)
        products = torch.onnx.ops.symbolic(
            "MatMulInteger",
            (stacked, self.columns, self.zero, self.zero),
            dtype=torch.int32,
            shape=(vectors.shape[0], _PLACES, self.columns.shape[1]),
        )
        return (torch.stack(units, dim=2) @ products.float()).squeeze(1)
