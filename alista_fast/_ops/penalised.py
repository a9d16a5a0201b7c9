"""The arguments that ISTA, FISTA and the lasso share: signals, a dictionary and a penalty."""

from numbers import Real

import torch
from torch import Tensor

from alista_fast._ops.arguments import Problem
from alista_fast._ops.checks import can_read, expect_tensor
from alista_fast._ops.precision import code_dtype, working_dtype


def common_problem(b: Tensor, D: Tensor) -> Problem:
    """The problem with W = D, in the wider of the two precisions."""
    expect_tensor("b", b)
    expect_tensor("D", D)
    if D.ndim > 2:
        raise ValueError(f"D has shape {tuple(D.shape)}, but must have (N, M)")
    dtype = torch.promote_types(working_dtype(b.dtype), working_dtype(D.dtype))
    _expect_all("D", D, D.isfinite(), "be finite")
    D = D.to(dtype)
    problem = Problem(b.to(dtype), D, D, None)
    problem.code_dtype = code_dtype(b.dtype, dtype)
    return problem


def penalty_rows(penalty: float | Tensor, problem: Problem, group_size: int) -> Tensor:
    """The checked penalty as (B or 1, M or 1), in float64: it scales as b times D does."""
    if isinstance(penalty, Real):
        if not penalty >= 0:
            raise ValueError(f"penalty is {penalty}, but must not be negative or NaN")
        return problem.b.new_full((1, 1), float(penalty), dtype=torch.float64)
    expect_tensor("penalty", penalty)
    assert isinstance(penalty, Tensor)
    if penalty.is_complex():
        raise TypeError(f"penalty has dtype {penalty.dtype}, but must be real")
    if penalty.ndim > 0 and penalty.device != problem.device:
        raise ValueError(f"penalty is on {penalty.device}, but must be on {problem.device}")
    _expect_all("penalty", penalty, penalty >= 0, "not be negative or NaN")

    penalty = _along_codes(penalty, tuple(problem.batch_shape), problem.atoms)
    width = penalty.shape[-1]
    if group_size > 1 and width > 1:
        groups = penalty.unflatten(-1, (-1, group_size))
        shared = (groups == groups[..., :1]).flatten(-2)
        _expect_all("penalty", penalty, shared, f"be equal within each group of {group_size}")
    if penalty.numel() != width:
        penalty = penalty.expand(*problem.batch_shape, width)
    return penalty.reshape(-1, width).to(problem.device, torch.float64)


def _along_codes(penalty: Tensor, batch: tuple[int, ...], atoms: int) -> Tensor:
    """The penalty in a shape that broadcasts against the codes."""
    shape, codes = tuple(penalty.shape), (*batch, atoms)
    pairs = zip(reversed(shape), reversed(codes), strict=False)
    broadcasts = len(shape) <= len(codes) and all(n == 1 or n == m for n, m in pairs)
    per_signal = len(shape) == len(batch) and shape == batch and penalty.numel() != 1
    if broadcasts and not per_signal:
        return torch.atleast_1d(penalty)
    if per_signal and not broadcasts:
        return penalty[..., None]
    fault = (
        "could be one for each signal or for each atom"
        if per_signal
        else "fits neither signals nor atoms"
    )
    raise ValueError(
        f"penalty has shape {shape}, which {fault}: the codes have shape {codes}, so give it "
        f"{(*batch, 1)} for each signal or {(*[1] * len(batch), atoms)} for each atom"
    )


def _expect_all(name: str, values: Tensor, valid: Tensor, demand: str) -> None:
    """Raises at the first invalid value, unless the values are being traced and cannot be read."""
    if can_read(values) and not valid.all():
        index = tuple((~valid).nonzero()[0].tolist())
        raise ValueError(f"{name} holds {values[index].item()} at {index}, but must {demand}")
