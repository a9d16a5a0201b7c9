"""Errors that name the argument, what it is and what it should be."""

from collections.abc import Iterable
from numbers import Integral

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


def expect_structure(nonnegative: bool, group_size: int, atoms: int, dtype: torch.dtype) -> None:
    """Raises unless codes for such a dictionary can have this structure."""
    expect_groups(group_size, atoms)
    if nonnegative and dtype.is_complex:
        raise ValueError(f"nonnegative is True, but codes for a {dtype} dictionary have no sign")


def expect_counts(support: Iterable[int], most: int) -> None:
    """Raises unless each count of support selection is possible."""
    for count in support:
        if not isinstance(count, (int, Integral)) or not 0 <= count <= most:
            raise ValueError(f"support holds {count!r}, but must hold counts from 0 to {most}")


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
