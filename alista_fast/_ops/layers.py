"""The two layers as public functions. `functional` and `reference` both present these."""

from collections.abc import Sequence

from torch import Tensor

from alista_fast._ops.arguments import Problem
from alista_fast._ops.choice import Engine
from alista_fast._ops.linear_maps import Map
from alista_fast._ops.schedule import ADAPTIVE, Schedule, State


def alista(
    b: Tensor,
    D: Map,
    W: Map,
    gamma: Tensor,
    theta: Tensor,
    support: Sequence[int] | Tensor | None = None,
    x0: Tensor | None = None,
    gram: Tensor | None = None,
    *,
    nonnegative: bool = False,
    group_size: int = 1,
    engine: Engine = "auto",
) -> Tensor:
    """Runs K layers of ALISTA.

    Layer k computes z = x + γₖ (b - x Dᵀ) conj(W). An entry stays as it is if |z| > θₖ and |z| is
    strictly greater than the (pₖ + 1)-th largest magnitude of its signal. The others are
    soft-thresholded by θₖ. Gradients treat that selection as a constant.

    Args:
        b: Signals, (..., N).
        D: The dictionary, (N, M), with atoms as columns. It may also be a `LinearOperator`, one
            matrix for each signal (..., N, M), or one for each last axis of them (..., 1, N, M).
        W: The weights, in any of D's forms, as from `analytic_weights`.
        gamma: Step sizes, (K,).
        theta: Thresholds that are not negative, (K,) or (K, M).
        support: The K counts pₖ. Without them every entry is thresholded. Under CUDA graph
            capture, pass a tensor that is on the device.
        x0: Starting codes, (..., M). Zero by default.
        gram: Dᵀ conj(W), for callers who keep it. Gradients go to D and W, not to this.
        nonnegative: Whether to clip z at zero.
        group_size: How many neighbouring atoms share one magnitude, their norm. `support` then
            counts groups.
        engine: "fused", "stepwise", "reference", or "auto" to choose from the shapes.

    Returns:
        Codes, (..., M). A signal that holds NaN or infinity gets a code of NaN.
    """
    problem = Problem(b, D, W, gram)
    flags = problem.flags(nonnegative, group_size)
    gamma = problem.step_sizes(gamma)
    shared, per_atom = problem.thresholds("theta", theta)
    counts = problem.counts(support, group_size)
    schedule = Schedule(gamma, shared, None, None, counts, per_atom, None, None, group_size, flags)
    return problem.decode(schedule, engine, State(problem.codes("x0", x0)))[0]


def adaptive_alista(
    b: Tensor,
    D: Map,
    W: Map,
    gamma: Tensor,
    beta: Tensor,
    c: Tensor,
    s: Tensor,
    start: tuple[Tensor, Tensor] | None = None,
    gram: Tensor | None = None,
    *,
    nonnegative: bool = False,
    group_size: int = 1,
    engine: Engine = "auto",
) -> tuple[Tensor, Tensor]:
    """Runs K adaptive layers: momentum, and a firm threshold that follows the residual.

    With u = (b - x Dᵀ) conj(W), layer k computes

        z = x + γₖ u + βₖ (x - x_previous),    θ = cₖ rms(u),
        x_next = sign(z) min(|z|, sₖ max(|z| - θ, 0)).

    It is continuous, and decoding a·b gives a times the code.

    Args:
        b: Signals, (..., N).
        D: The dictionary, (N, M), with atoms as columns. It may also be a `LinearOperator`, one
            matrix for each signal (..., N, M), or one for each last axis of them (..., 1, N, M).
        W: The weights, in any of D's forms, as from `analytic_weights`, or D itself.
        gamma: Step sizes, (K,).
        beta: Momentum factors, (K,).
        c: Threshold factors that are not negative, (K,) or (K, M).
        s: Slopes of at least 1, (K,).
        start: The pair that an earlier call returned. Zeros by default.
        gram: Dᵀ conj(W), for callers who keep it. Gradients go to D and W, not to this.
        nonnegative: Whether to clip z at zero.
        group_size: How many neighbouring atoms share one magnitude, their norm.
        engine: "fused", "stepwise", "reference", or "auto" to choose from the shapes.

    Returns:
        The codes x and x_previous, (..., M) each. A signal that holds NaN or infinity gets a code
        of NaN.
    """
    problem = Problem(b, D, W, gram)
    flags = problem.flags(nonnegative, group_size) | ADAPTIVE
    gamma = problem.step_sizes(gamma)
    shared, per_atom = problem.thresholds("c", c)
    beta, s = problem.scalars("beta", beta), problem.scalars("s", s)
    schedule = Schedule(gamma, shared, beta, s, None, per_atom, None, None, group_size, flags)
    state = State()
    if start is not None:
        if not isinstance(start, tuple | list) or len(start) != 2:
            raise TypeError(
                f"start is a {type(start).__name__}, but must be a pair (x, x_previous)"
            )
        state = State(problem.codes("start[0]", start[0]), problem.codes("start[1]", start[1]))
    x, previous = problem.decode(schedule, engine, state, keep_previous=True)
    return x, previous
