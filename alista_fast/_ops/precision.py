"""In which dtype things are computed and returned."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch import Tensor

_REAL = {torch.complex64: torch.float32, torch.complex128: torch.float64}
_COMPLEX = {real: complex_ for complex_, real in _REAL.items()}
_FULL = (*_REAL, *_COMPLEX)


def working_dtype(dtype: torch.dtype) -> torch.dtype:
    """The dtype itself if the kernels have it. Half precision and integers work in float32."""
    if dtype in _FULL:
        return dtype
    return torch.complex64 if dtype.is_complex else torch.float32


def real_dtype(dtype: torch.dtype) -> torch.dtype:
    """The dtype of a working dtype's real part."""
    return _REAL.get(dtype, dtype)


def code_dtype(signals: torch.dtype, working: torch.dtype) -> torch.dtype:
    """Codes have a floating signal's precision, and are complex if the dictionary is."""
    if signals.is_complex:
        return signals
    if working.is_complex:
        return _COMPLEX.get(signals, working)
    return signals if signals.is_floating_point else working


def in_precision(tensor: Tensor, dtype: torch.dtype) -> Tensor:
    """Converts integers, half precision and the real form of `dtype`, and leaves the rest."""
    if tensor.is_complex() and not dtype.is_complex:
        return tensor
    if tensor.dtype not in _FULL or tensor.dtype == real_dtype(dtype):
        return tensor.to(dtype)
    return tensor


def without_autocast(like: Tensor) -> AbstractContextManager[Any]:
    """A context in which plain torch keeps its precision on this tensor's device."""
    device = like.device.type
    if torch.amp.is_autocast_available(device) and torch.is_autocast_enabled(device):
        return torch.autocast(device, enabled=False)
    return nullcontext()
