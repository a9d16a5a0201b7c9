"""Errors that name the argument, what it is and what it should be."""

import cmath
from collections.abc import Iterable
from numbers import Integral
from typing import Any

import torch
from torch import Tensor


def expect(
    name: str, tensor: Any, shape: tuple[int, ...], dtype: torch.dtype, device: torch.device
) -> None:
    """Raises unless a tensor or an operator has this shape, dtype and device."""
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


def expect_stack(name: str, matrices: Tensor, b: Tensor, shape: tuple[int, ...]) -> None:
    """Raises unless there is a matrix for all signals, for each, or for each last axis of them."""
    batch = tuple(b.shape[:-1])
    shapes = [(*leading, *shape) for leading in ((), batch, (*batch[:-1], 1)[: len(batch)])]
    if not any(matrices.ndim == len(each) and matrices.shape == each for each in shapes):
        hint = ". Is it transposed?" if matrices.shape[-2:] == tuple(shape)[::-1] else ""
        raise ValueError(
            f"{name} has shape {tuple(matrices.shape)}, but b has shape {tuple(b.shape)}, "
            f"so it must have {' or '.join(map(str, dict.fromkeys(shapes)))}{hint}"
        )


def expect_finite(name: str, tensor: Tensor) -> None:
    """Raises if the tensor holds NaN or infinity, and says where."""
    # A sum is far quicker than a test of each value, and only overflow makes it a false alarm.
    if tensor.is_meta or cmath.isfinite(tensor.detach().sum().item()):
        return
    if (finite := tensor.isfinite()).all():
        return
    index = tuple((~finite).nonzero()[0].tolist())
    raise ValueError(f"{name} holds {tensor[index].item()} at {index}, but must be finite")


def can_read(tensor: Tensor) -> bool:
    """Whether Python may branch on the tensor's values, which it may not while they are traced."""
    return not (
        torch.compiler.is_compiling()
        or torch._C._are_functorch_transforms_active()
        or torch._C._len_torch_dispatch_stack()
        or tensor.is_meta
    )


def is_at_hand(tensor: Tensor) -> bool:
    """Whether the values can be read without making a GPU wait."""
    return tensor.is_cpu and can_read(tensor)


def expect_count(name: str, count: int) -> None:
    """Raises unless `count` can be a number of steps or layers."""
    if not isinstance(count, (int, Integral)) or count < 1:
        raise ValueError(f"{name} is {count!r}, but must be a whole number of at least 1")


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
