"""How `fit` ends: it scores the model, compares it with the lasso, and says what went wrong."""

import math
import warnings
from collections.abc import Callable
from functools import cache
from statistics import fmean

import torch
from torch import Tensor

from alista_fast._ops.classical import lasso
from alista_fast._ops.products import exact_matmul
from alista_fast.models.adaptive import AdaptiveALISTA
from alista_fast.models.base import Decoder
from alista_fast.models.fitted import Fitted
from alista_fast.training import ranks
from alista_fast.training.examples import Examples
from alista_fast.training.limits import needed_measurements, useful_measurements
from alista_fast.training.scores import Decode, score
from alista_fast.weights import coherence

_GLANCE = 128  # held-out examples on which the lasso must come near to get the full comparison
_NEAR_DB = 2.0
_SPARED = 0.01  # the share of signals, its worst, without which the lasso must still come near
_BEYOND_LASSO_DB = -60.0  # The lasso's bias keeps it from such errors in any reasonable time.
_FIRST_PENALTY, _LEAST_PENALTY = 0.02, 1e-5
_LASSO_STEPS = 3000
_RECOVERED_DB = (-20.0, -10.0)  # An error must lie below half the noise in dB, within these limits.
_ALIKE = 0.9


class FitWarning(UserWarning):
    """`fit` has finished, but the layers do not recover the codes well."""


@torch.no_grad()
def conclude(model: Decoder, examples: Examples) -> list[str]:
    """Sets `model.fitted`, and returns what the user should be told."""
    own = best = score(model, examples.fresh)
    model.fitted = fitted = Fitted(own, examples.sparsity, examples.snr_db)
    messages = []
    if isinstance(model, AdaptiveALISTA) and (penalty := _winning_penalty(model, examples)):
        model.fitted = fitted._replace(lasso_penalty=penalty)
        best = min(own, rival := score(_lasso(model, penalty), examples.fresh))
        messages.append(
            f"the lasso did better than the layers on held-out signals, so solve() will use it. On "
            f"fresh ones its NMSE is {rival:.1f} dB, and that of calling the model is {own:.1f} dB"
        )
    if best > _acceptable_db(examples):
        messages.append(
            f"the codes are not recovered well: the NMSE on fresh signals is {best:.1f} dB. "
            f"The likely cause is that {_likely_cause(model, examples)}"
        )
    return messages


def warn(messages: list[str]) -> None:
    """Passes the messages on to the caller of `fit`."""
    for message in messages if ranks.is_first() else ():
        warnings.warn(message, FitWarning, stacklevel=3)


def _lasso(model: AdaptiveALISTA, share: float) -> Decode:
    """The lasso on the unit atoms, at this share of each signal's largest correlation."""
    (stage, *_), inverse_norms = model.dictionary.matrices()

    def decode(b: Tensor) -> Tensor:
        peak = exact_matmul(b, stage.D.conj()).abs().amax(-1, keepdim=True)
        x, _ = lasso(
            b,
            stage.D,
            share * peak,
            nonnegative=model.nonnegative,
            group_size=model.group_size,
            tolerance=1e-4,
            max_steps=_LASSO_STEPS,
            return_info=True,
        )
        return x if inverse_norms is None else x * inverse_norms

    return decode


def _winning_penalty(model: AdaptiveALISTA, examples: Examples) -> float | None:
    """The lasso's best penalty, if that beats `solve`'s layers on the held-out examples."""

    def layers(b: Tensor) -> Tensor:
        return model.solve(b)[0]

    if examples.is_operator or (own := examples.judge(layers, _GLANCE)) < _BEYOND_LASSO_DB:
        return None
    share, loss = _descend(lambda s: examples.judge(_lasso(model, s), _GLANCE), _FIRST_PENALTY, 2.5)
    if loss > own + _NEAR_DB:
        return None
    share, loss = _descend(lambda s: examples.judge(_lasso(model, s)), share, 1.5)
    if loss >= examples.judge(layers):
        return None
    # A few failures can outweigh all the other signals, and `solve` reports those anyway.
    rival, own = (
        examples.judge(decode, spared=_SPARED) for decode in (_lasso(model, share), layers)
    )
    return share if rival < own + _NEAR_DB else None


def _descend(loss: Callable[[float], float], start: float, factor: float) -> tuple[float, float]:
    """Walks from a penalty, by this factor, while the loss falls. Returns where, and the loss."""
    at = cache(lambda steps: loss(start * factor**steps))
    here = 0
    for direction in (1, -1):
        while _LEAST_PENALTY < start * factor ** (here + direction) < 1:
            if not at(here + direction) < at(here) - 0.01:
                break
            here += direction
    return start * factor**here, at(here)


def _acceptable_db(examples: Examples) -> float:
    best, worst = _RECOVERED_DB
    rows, atoms = examples.D.shape
    if examples.codes is not None and examples.sparsity * atoms > rows:
        return worst  # Such codes, as of photographs, can only ever be approximated.
    return fmean(min(worst, max(best, -level / 2)) for level in examples.noise_levels)


def _likely_cause(model: Decoder, examples: Examples) -> str:
    D, norms, snr_db = examples.D, examples.norms, examples.snr_db
    rows, atoms = D.shape
    if snr_db is not None and snr_db < 15:
        if examples.signals is not None:
            return f"the signals are only {snr_db:.0f} dB above their difference from codes @ D.T"
        return f"the noise is only {snr_db:.0f} dB below the signals"
    needed = needed_measurements(examples.sparsity, atoms, examples.group_size)
    too_many = (
        f"{examples.sparsity * atoms:.0f} non-zeros among {atoms} atoms need about {needed:.0f} "
        "measurements and a margin, but"
    )
    if needed > 0.85 * rows:
        return f"{too_many} there are {rows}"
    if not examples.is_operator and (correlation := coherence(D, D)) > _ALIKE:
        return f"some atoms are nearly alike: their correlation is {correlation:.3f}"
    if snr_db != math.inf and (spread := float(norms.max() / norms[norms > 0].min())) > 10:
        return f"the noise hides the weak atoms: D's norms differ by a factor of {spread:.3g}"
    if needed > 0.85 * (useful := useful_measurements(D)):
        return f"{too_many} D is ill-conditioned, and only {useful} of its {rows} are independent"
    if examples.is_operator:
        return "an operator has no analytic weights, so it needs more layers, or D.to_matrix()"
    return f"{model.layers} layers, or the steps of training, are too few for this problem"
