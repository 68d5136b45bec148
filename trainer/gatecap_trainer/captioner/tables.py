"""Large tables in few bytes, as a bundle stores them."""

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn

from gatecap_trainer.tensor_files import Tensors

_LEVELS = 255


def as_bytes(name: str, rows: Tensor) -> Tensors:
    """Vectors in int8. `Tables.vectors` gives them back."""
    steps = rows.abs().amax(dim=1, keepdim=True).clamp(min=1e-9) / 127
    return {name: (rows / steps).round().to(torch.int8), f"{name}_steps": steps}


def as_shares(shares: np.ndarray) -> Tensor:
    """Numbers from 0 to 1 in a byte each, with the finest steps near 0."""
    return torch.from_numpy(np.round(shares.clip(0, 1) ** (1 / 3) * _LEVELS).astype(np.uint8))


def from_shares(codes: Tensor) -> Tensor:
    roots = codes.float() / _LEVELS
    return roots * roots * roots


def largest(name: str, shares: sparse.csr_array, count: int) -> Tensors:
    """Each row's largest shares and their columns. The column after the last pads a row."""
    columns = np.full((shares.shape[0], count), shares.shape[1], np.int32)
    values = np.zeros(columns.shape, np.float32)
    for row in range(shares.shape[0]):
        own = slice(*shares.indptr[row : row + 2])
        best = np.argsort(-shares.data[own], kind="stable")[:count]
        columns[row, : len(best)] = shares.indices[own][best]
        values[row, : len(best)] = shares.data[own][best]
    return {name: torch.from_numpy(columns), f"{name}_shares": as_shares(values)}


class Tables(nn.Module):
    """Named tensors as a module, so that an exported graph holds those that it uses."""

    def __init__(self, tensors: Tensors) -> None:
        super().__init__()
        for name, tensor in tensors.items():
            self.register_buffer(name, tensor)

    def __getitem__(self, name: str) -> Tensor:
        return self.get_buffer(name)

    def vectors(self, name: str, rows: Tensor) -> Tensor:
        return self[name][rows].float() * self[f"{name}_steps"][rows]

    def dot(self, name: str, queries: Tensor) -> Tensor:
        """From (..., dimensions) to (..., rows)."""
        return queries @ self[name].float().T * self[f"{name}_steps"][:, 0]

    def entries(self, name: str, rows: Tensor) -> tuple[Tensor, Tensor]:
        """The columns and shares that `largest` kept of these rows."""
        return self[name][rows].long(), from_shares(self[f"{name}_shares"][rows])
