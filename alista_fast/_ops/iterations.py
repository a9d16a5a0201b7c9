"""What the operators that iterate until each signal is done have in common."""

from typing import Any

import torch
from torch import Tensor


def empty_results(b: Tensor, D: Tensor, *_: Any) -> tuple[Tensor, ...]:
    """Room for the codes, and for each signal's error, its count of steps and its success."""
    per_signal = (b.dtype, torch.int64, torch.bool)
    x = b.new_empty((b.shape[0], D.shape[1]))
    return x, *(b.new_empty(b.shape[:1], dtype=dtype) for dtype in per_signal)


def no_gradient(*_: Any) -> list[Tensor]:
    """The backward pass of an operator that is only given detached tensors."""
    raise RuntimeError("no gradient passes through iterations to convergence; detach the inputs")
