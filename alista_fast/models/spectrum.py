"""The largest eigenvalue of an iteration's matrix, which bounds its stable steps."""

import torch
from torch import Tensor

from alista_fast._ops.products import matmul

_ITERATIONS = 12


def spectral_radius(*factors: Tensor) -> Tensor:
    """That of the product of matrices, or of stacks of them, by power iteration. It is (..., 1, 1).

    The estimate may be a few percent low.
    """
    last = factors[-1]
    # A chirp stands in for a random start: it has a part in every frequency.
    index = torch.arange(1, last.shape[-1] + 1, dtype=torch.float32, device=last.device)
    vector = index.square().sin().to(last.dtype)[:, None].expand(*last.shape[:-2], -1, 1)
    for _ in range(_ITERATIONS):
        for factor in reversed(factors):
            vector = matmul(factor, vector)
        growth = torch.linalg.vector_norm(vector, dim=-2, keepdim=True)
        vector = vector / torch.where(growth == 0, 1, growth)
    return growth
