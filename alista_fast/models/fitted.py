"""What `fit` found out, kept on the model."""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn


class Fitted(NamedTuple):
    """The problem that a model was fitted for, and how well it does there.

    Attributes:
        score_db: The layers' NMSE on examples that took no part in fitting. With unknown noise, it
            is the mean over the noise levels of training.
        sparsity: The share of non-zeros in the examples' codes.
        snr_db: The signal-to-noise ratio: `math.inf` for no noise, and None for unknown.
        lasso_penalty: None, unless the lasso beat the layers on held-out examples. Then it is the
            best penalty, as a share of a signal's largest correlation with the atoms at norm 1.
    """

    score_db: float
    sparsity: float
    snr_db: float | None = None
    lasso_penalty: float | None = None


class Fittable(nn.Module):
    """A module with a `fitted` record, which is None before `fit`.

    The record is extra state, not a buffer, so that `.half()` and `.to()` leave it alone.
    """

    fitted: Fitted | None = None

    def get_extra_state(self) -> Tensor:
        values = self.fitted or [None] * len(Fitted._fields)
        numbers = [math.nan if value is None else value for value in values]
        return torch.tensor(numbers, dtype=torch.float64, device="cpu")

    def set_extra_state(self, state: Tensor) -> None:
        values = [None if math.isnan(number) else number for number in state.tolist()]
        self.fitted = Fitted._make(values) if any(v is not None for v in values) else None
