"""Errors that name the argument, what it is and what it should be."""

import torch
from torch import Tensor


def expect(
    name: str, tensor: Tensor, shape: tuple[int, ...], dtype: torch.dtype, device: torch.device
) -> None:
    """Raises unless `tensor` has this shape, dtype and device."""
    if tensor.shape != shape:
        raise ValueError(f"{name} has shape {tuple(tensor.shape)}, but must have {tuple(shape)}")
    if tensor.dtype != dtype:
        raise TypeError(f"{name} has dtype {tensor.dtype}, but must have {dtype}")
    if tensor.device != device:
        raise ValueError(f"{name} is on {tensor.device}, but must be on {device}")


def expect_tensor(name: str, value: object) -> None:
    """Raises unless `value` is an ordinary, dense tensor."""
    if not isinstance(value, Tensor):
        raise TypeError(f"{name} is a {type(value).__name__}, but must be a torch.Tensor")
    if value.layout != torch.strided:
        raise TypeError(f"{name} has layout {value.layout}, but must have torch.strided")


def expect_signals(b: Tensor, measurements: int, atoms: int) -> None:
    """Raises unless the last axis of `b` matches the rows of the dictionary."""
    if b.ndim > 0 and b.shape[-1] == measurements:
        return
    hint = ""
    if b.ndim > 0 and b.shape[-1] == atoms:
        hint = ". Is D transposed? Its columns are the atoms"
    elif b.ndim == 2 and b.shape[0] == measurements:
        hint = ". Is b transposed? Its rows are the signals"
    raise ValueError(
        f"b has shape {tuple(b.shape)}, but D has shape {(measurements, atoms)}, "
        f"so b must have (..., {measurements}){hint}"
    )


def expect_groups(group_size: int, atoms: int) -> None:
    """Raises unless the atoms fall into whole groups."""
    if not isinstance(group_size, int) or group_size < 1 or atoms % group_size:
        raise ValueError(f"group_size is {group_size!r}, but must divide the {atoms} atoms")


def for_kernel(
    name: str,
    tensor: Tensor | None,
    shape: tuple[int, ...],
    dtype: torch.dtype,
    device: torch.device,
) -> Tensor | None:
    """Checks a tensor whose address a kernel will get, and makes it contiguous."""
    if tensor is None:
        return None
    expect(name, tensor, shape, dtype, device)
    return tensor.contiguous().resolve_neg()
