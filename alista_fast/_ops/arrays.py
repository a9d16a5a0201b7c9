"""Takes arrays as users hold them."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from alista_fast._ops.checks import expect_tensor


def as_tensor(name: str, value: Any) -> Tensor:
    """A tensor with the same numbers, sharing memory where torch can. Nothing writes to it."""
    if isinstance(value, Tensor):
        expect_tensor(name, value)
        return value
    if hasattr(value, "__cuda_array_interface__"):
        # A negative stride would make torch abort the process.
        return torch.from_dlpack(value.copy() if min(value.strides, default=0) < 0 else value)
    if np.ma.is_masked(value):
        raise ValueError(
            f"{name} has masked entries, whose hidden values would be used. "
            "For missing measurements, call model(b.data, mask=~b.mask)"
        )
    array = np.asarray(value)
    if array.dtype.kind not in "biufc":
        raise TypeError(
            f"{name} is a {type(value).__name__} of dtype {array.dtype}, "
            "but must be a dense array of numbers"
        )
    dtype = array.dtype.newbyteorder("=")
    if dtype.char in "gG":  # Torch has no extended precision.
        dtype = np.dtype(np.complex128 if dtype.kind == "c" else np.float64)
    array = np.require(array, dtype, ("C", "ALIGNED", "WRITEABLE"))
    # An axis of length 1 counts as contiguous whatever its stride, which torch may refuse.
    return torch.from_numpy(array.reshape(-1).reshape(array.shape))


def like(given: Any, result: Tensor) -> Any:
    """The result as the kind of array that the caller gave."""
    if isinstance(given, Tensor):
        return result
    if hasattr(given, "__cuda_array_interface__"):
        import array_api_compat

        xp, result = array_api_compat.array_namespace(given), result.detach()
        return xp.asarray(result.numpy(force=True)) if result.is_cpu else xp.from_dlpack(result)
    return result.numpy(force=True)
