"""How a decoder's error on a batch of examples is measured."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from alista_fast._ops.specification import rms
from alista_fast.training import ranks

# Without this discount, gains on clean signals would outweigh every loss on noisy ones.
_AMPLE_DB, _WORTH_BEYOND = -60.0, 0.05

Decode = Callable[[Tensor], Tensor]
Batch = tuple[Tensor, Tensor]


def first(batch: Batch, count: int) -> Batch:
    """The first `count` examples of a batch, shared evenly among its noise levels."""
    signals, codes = batch
    each = count // len(signals)
    return signals[:, :each], codes[:, :each]


def median_db(parts: Tensor, wholes: Tensor) -> Tensor:
    """The median size of the parts in dB, relative to those wholes that are not zero."""
    sizes = rms(wholes)
    return in_db((rms(parts) / sizes)[sizes > 0].square().median())


def nmse_db(estimates: Tensor, codes: Tensor) -> Tensor:
    """The mean over noise levels of the error in dB, each pooled over its (signals, M) codes."""
    return in_db(pooled_errors(estimates, codes, codes)).mean()


@torch.no_grad()
def level_scores(decode: Decode, batch: Batch) -> Tensor:
    """The error in dB at each noise level, the same in every process. NaN counts as the worst."""
    signals, codes = batch
    errors = ranks.mean(pooled_errors(decode(signals), codes, codes))
    return in_db(errors).nan_to_num(math.inf, math.inf)


def score(decode: Decode, batch: Batch) -> float:
    """The mean of `level_scores`."""
    return float(level_scores(decode, batch).mean())


def sparing(decode: Decode, codes: Tensor, share: float) -> Decode:
    """`decode`, but with the true codes for the worst share of the signals at each noise level."""

    def spared(signals: Tensor) -> Tensor:
        estimates = decode(signals)
        errors = rms(estimates - codes)
        limit = errors.quantile(1 - share, dim=-2, keepdim=True, interpolation="higher")
        return torch.where(errors > limit, codes, estimates)

    return spared


def pooled_errors(estimates: Tensor, codes: Tensor, all_codes: Tensor) -> Tensor:
    """The squared errors of some codes, as a share of the energy of all."""
    values = all_codes.flatten(-2)
    size = rms(values)[..., None]  # Dividing by it first keeps the squares in range.
    scaled = (estimates - codes) / torch.where(size == 0, 1, size)
    return torch.linalg.vector_norm(scaled, dim=(-2, -1)).square() / values.shape[-1]


def in_db(share: Tensor) -> Tensor:
    """A share of energy in dB, which is finite for zero."""
    return 10 * share.clamp(min=torch.finfo(share.dtype).tiny).log10()


def worth(scores: Tensor) -> Tensor:
    """One number for the scores in dB at each noise level."""
    if len(scores) > 1:
        scores = scores.maximum(_AMPLE_DB + _WORTH_BEYOND * (scores - _AMPLE_DB))
    return scores.mean()
