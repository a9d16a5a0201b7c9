"""The lasso, ISTA and FISTA as public functions of tensors."""

import math
from typing import Any, NamedTuple

import torch
from torch import Tensor

from alista_fast._ops.checks import expect_count
from alista_fast._ops.choice import Engine, check_engine, needs_reference
from alista_fast._ops.lasso_gradient import WithEveryDerivative, with_gradient
from alista_fast._ops.lasso_kernels import solve_lasso
from alista_fast._ops.penalised import common_problem, penalty_rows
from alista_fast._ops.products import widened
from alista_fast._ops.real_form import complex_rows, real_matrix, real_rows
from alista_fast._ops.schedule import LOOKAHEAD, Schedule, State

_TOLERANCES = {torch.float32: 1e-5, torch.float64: 1e-9}


class LassoInfo(NamedTuple):
    """How the lasso ended. Each field has one entry for each signal.

    Attributes:
        converged: Whether the gap is within the tolerance, or the optimality conditions hold to
            the rounding of float64.
        gap: The duality gap as a share of the objective, which bounds the objective's excess.
        steps: How many steps the signal took.
    """

    converged: Any
    gap: Any
    steps: Any


def lasso(
    b: Tensor,
    D: Tensor,
    penalty: float | Tensor,
    *,
    nonnegative: bool = False,
    group_size: int = 1,
    tolerance: float | None = None,
    max_steps: int = 100_000,
    return_info: bool = False,
    engine: Engine = "auto",
) -> Any:
    """Minimises 0.5 ‖b - x Dᵀ‖² + penalty ‖x‖₁ for each signal, to a tolerance.

    Gradients for b, D and the penalty are those of the exact solution. A `ConvergenceWarning` says
    when some signals ran out of steps, unless `return_info` asks which did.

    Args:
        b: Signals, (..., N).
        D: The dictionary, (N, M), with atoms as columns.
        penalty: A number that is not negative, or one for each signal (..., 1), for each atom (M,)
            or for both (..., M). The batch's own shape also serves, unless it could mean atoms.
        nonnegative: Whether the codes must not be negative.
        group_size: How many neighbouring atoms are penalised together, by their Euclidean norm.
        tolerance: The largest duality gap, as a share of the objective. By default 1e-5 in single
            precision and 1e-9 in double.
        max_steps: The most steps for any one signal.
        return_info: Whether to return a `LassoInfo` as well.
        engine: "fused", "stepwise", "reference", or "auto" to choose from the shapes.

    Returns:
        Codes, (..., M). A signal that holds NaN or infinity gets a code of NaN.
    """
    problem = common_problem(b, D)
    problem.flags(nonnegative, group_size)
    check_engine(engine)
    expect_count("max_steps", max_steps)
    tolerance = _TOLERANCES[problem.real_dtype] if tolerance is None else tolerance
    if not tolerance >= 0:
        raise ValueError(f"tolerance is {tolerance}, but must not be negative or NaN")
    b, D, penalty = problem.b, problem.matrices.D, penalty_rows(penalty, problem, group_size)
    group = group_size
    if b.is_complex():
        b, D, group = real_rows(b), real_matrix(D.conj()), 2 * group
        penalty = penalty if penalty.shape[1] == 1 else penalty.repeat_interleave(2, dim=1)

    # The same problem for atoms of norm 1 and signals of size 1, where no square overflows.
    D, inverse_norms = _unit_groups(D, group)
    peak = b.detach().abs().amax(-1, keepdim=True)
    peak = torch.where(peak.isfinite() & (peak > 0), peak, 1)
    limits = torch.finfo(b.dtype)
    largest = inverse_norms.detach().max().clamp(min=limits.tiny)
    penalty = (penalty / peak * largest).clamp(max=limits.max).to(b.dtype)
    unit = b / peak, D, penalty * (inverse_norms / largest)

    options = group, nonnegative, float(tolerance), int(max_steps), engine, not return_info
    x, gap, steps, converged = solve_lasso(*(t.detach() for t in unit), *options)
    if needs_reference(b, engine):
        x = WithEveryDerivative.apply(x, *unit, group, nonnegative)
    else:
        (x,) = with_gradient(x, *unit, group, nonnegative)
    x = (x * inverse_norms).mul_(peak)
    x = complex_rows(x) if problem.dtype.is_complex else x
    x = x.reshape(*problem.batch_shape, problem.atoms).to(problem.code_dtype)
    if not return_info:
        return x
    return x, LassoInfo(*(t.reshape(problem.batch_shape) for t in (converged, gap, steps)))


def _unit_groups(D: Tensor, group: int) -> tuple[Tensor, Tensor]:
    """D with a mean squared norm of 1 in each group of atoms, and the factors that gave it."""
    precise = widened(D)
    peaks = precise.detach().abs().amax(0).unflatten(0, (-1, group)).amax(1, keepdim=True)
    peaks = torch.where(peaks == 0, 1, peaks)
    squares = (precise.unflatten(1, (-1, group)) / peaks).square().sum(0).mean(1, keepdim=True)
    inverse = torch.where(squares == 0, 1, squares).rsqrt() * (squares != 0) / peaks
    inverse = inverse.expand(-1, group).flatten()
    return (precise * inverse).to(D.dtype), inverse.to(D.dtype)


def ista(
    b: Tensor,
    D: Tensor,
    penalty: float | Tensor,
    steps: int,
    *,
    step_size: float | Tensor | None = None,
    nonnegative: bool = False,
    group_size: int = 1,
    engine: Engine = "auto",
) -> Tensor:
    """Takes a fixed number of steps x = shrink(x + γ (b - x Dᵀ) conj(D), γ penalty) from zero.

    Args:
        b: Signals, (..., N).
        D: The dictionary, (N, M), with atoms as columns.
        penalty: As for `lasso`, for each signal or for each atom but not for both.
        steps: How many steps to take. Gradients pass through all of them.
        step_size: γ. By default 1 / ‖D‖₂², which takes a singular value decomposition.
        nonnegative: Whether the codes must not be negative.
        group_size: How many neighbouring atoms are penalised together, by their Euclidean norm.
        engine: "fused", "stepwise", "reference", or "auto" to choose from the shapes.

    Returns:
        Codes, (..., M). A signal that holds NaN or infinity gets a code of NaN.
    """
    return _unrolled(b, D, penalty, steps, False, step_size, nonnegative, group_size, engine)


def fista(
    b: Tensor,
    D: Tensor,
    penalty: float | Tensor,
    steps: int,
    *,
    step_size: float | Tensor | None = None,
    nonnegative: bool = False,
    group_size: int = 1,
    engine: Engine = "auto",
) -> Tensor:
    """`ista` with the momentum of Beck and Teboulle (2009), and the same arguments."""
    return _unrolled(b, D, penalty, steps, True, step_size, nonnegative, group_size, engine)


def _unrolled(
    b: Tensor,
    D: Tensor,
    penalty: float | Tensor,
    steps: int,
    accelerated: bool,
    step_size: float | Tensor | None,
    nonnegative: bool,
    group_size: int,
    engine: Engine,
) -> Tensor:
    problem = common_problem(b, D)
    flags = problem.flags(nonnegative, group_size)
    expect_count("steps", steps)
    weights = penalty_rows(penalty, problem, group_size).to(problem.real_dtype)
    per_atom = weights.shape[1] > 1
    if per_atom and weights.shape[0] != 1:
        raise ValueError("penalty varies over both signals and atoms, which only lasso allows")

    if step_size is None:
        curvature = torch.linalg.matrix_norm(problem.matrices.D, 2).square()
        step_size = 1 / torch.where(curvature == 0, 1, curvature)
    elif not isinstance(step_size, Tensor) and not 0 < step_size < math.inf:
        raise ValueError(f"step_size is {step_size}, but must be positive and finite")
    step = torch.as_tensor(step_size, dtype=problem.real_dtype, device=problem.device)
    gamma = problem.checked("step_size", step, (), real=True).expand(steps)
    schedule = Schedule(
        gamma,
        theta=gamma,
        beta=gamma.new_tensor(_momenta(steps)) if accelerated else None,
        atom_weight=weights[0] if per_atom else None,
        signal_weight=None if per_atom else weights[:, 0].expand(problem.b.shape[0]),
        group=group_size,
        flags=flags | (LOOKAHEAD if accelerated else 0),
    )
    return problem.decode(schedule, engine, State())[0]


def _momenta(steps: int) -> list[float]:
    momenta, t = [0.0], 1.0
    for _ in range(steps - 1):
        following = (1 + math.sqrt(1 + 4 * t * t)) / 2
        momenta.append((t - 1) / following)
        t = following
    return momenta
