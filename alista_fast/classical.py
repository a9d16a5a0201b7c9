"""The classical solvers, for tensors and for arrays."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import torch
from torch import Tensor

from alista_fast._ops import classical
from alista_fast._ops.arrays import as_tensor, like
from alista_fast._ops.classical import LassoInfo
from alista_fast._ops.lasso_kernels import ConvergenceWarning

__all__ = ["ConvergenceWarning", "LassoInfo", "fista", "ista", "lasso"]


def _taking_arrays(solver: Callable[..., Any]) -> Callable[..., Any]:
    """Lets each of b, D and the penalty be an array. Results are the same kind of array as b."""

    @wraps(solver)
    def solve(b: Any, D: Any, penalty: Any, *args: Any, **options: Any) -> Any:
        device = next((t.device for t in (b, D) if isinstance(t, Tensor)), None)
        signals = _on(device, "b", b)
        if not isinstance(penalty, int | float):
            penalty = _on(signals.device, "penalty", penalty)
        with torch.set_grad_enabled(torch.is_grad_enabled() and signals is b):
            found = solver(signals, _on(signals.device, "D", D), penalty, *args, **options)
        if isinstance(found, Tensor):
            return like(b, found)
        x, info = found
        return like(b, x), LassoInfo(*(like(b, field) for field in info))

    return solve


def _on(device: torch.device | None, name: str, value: Any) -> Tensor:
    """An array joins the others on their device. A tensor stays where it is."""
    return value if isinstance(value, Tensor) else as_tensor(name, value).to(device)


lasso = _taking_arrays(classical.lasso)
ista = _taking_arrays(classical.ista)
fista = _taking_arrays(classical.fista)
