"""Finds the sparsity, noise and scale of signals whose codes are not known.

An untrained decoder's non-zeros and residuals are biased, but alike for alike signals. So simulated
signals are adjusted until that decoder treats them as it treats the real ones.
"""

import math
from typing import Any, NamedTuple

import torch
from torch import Tensor

from alista_fast._ops.specification import rms
from alista_fast.models.adaptive import AdaptiveALISTA
from alista_fast.models.base import Decoder
from alista_fast.training.examples import NOISELESS_DB, Examples
from alista_fast.training.limits import sparsity_at
from alista_fast.training.scores import median_db

_SIGNALS, _MOST_VALUES = 256, 2**22
_LAYERS = 48
_ROUNDS = 6
_HOPELESS_LOAD = 1.3  # Denser codes all look like noise, so they cannot be told apart.
_CLEARLY_DB = 2.0  # A residual this far above that of clean signals shows noise.


class _Traits(NamedTuple):
    density: float
    residual_db: float
    log_size: float


@torch.no_grad()
def examples_like(
    model: Decoder, sparsity: float | None, snr_db: float | None, signals: Any, seed: int
) -> Examples:
    """Random examples that resemble the signals. A `sparsity` or `snr_db` that is given stands."""
    plain = Examples(model, sparsity, snr_db, None, None, seed)
    rows = plain.rows("signals", signals, plain.D.shape[0])
    assert rows is not None
    rows, count = rows[rows.any(-1)], min(_SIGNALS, max(4, _MOST_VALUES // plain.D.shape[1]))
    rows = rows[torch.randperm(len(rows), generator=plain.generator, device=rows.device)[:count]]
    probe = AdaptiveALISTA(plain.D, _LAYERS, plain.nonnegative, plain.group_size)

    def traits(b: Tensor) -> _Traits:
        b = b[b.any(-1)]
        x = probe(b)
        values = (x != 0).double().mean(), median_db(b - plain.measure(x), b), rms(b).median().log()
        return _Traits(*map(plain.agreed, values))

    def simulated(share: float, level: float) -> _Traits:
        return traits(Examples(model, share, level, None, None, seed).draw(count)[0][0])

    real, least = traits(rows), 0.5 * plain.group_size / plain.D.shape[1]
    most = sparsity_at(_HOPELESS_LOAD, plain.D, plain.group_size)
    share = max(real.density, least) if sparsity is None else sparsity
    level = -real.residual_db if snr_db is None else snr_db
    for _ in range(_ROUNDS):
        like = simulated(share, level)
        if sparsity is None:
            share = min(most, max(least, share * real.density / max(like.density, least)))
        if snr_db is None:
            level = max(0.0, level + like.residual_db - real.residual_db)

    if snr_db is None:
        if real.residual_db < -NOISELESS_DB:
            snr_db = math.inf
        elif real.residual_db > simulated(share, math.inf).residual_db + _CLEARLY_DB:
            snr_db = (
                level  # Otherwise the decoder's own error hides the noise, which stays unknown.
            )
    examples = Examples(model, share, snr_db, None, None, seed)
    examples.amplitude = math.exp(real.log_size - like.log_size)
    return examples
