"""`fit`, which hands each family of models to its recipe."""

from collections.abc import Callable
from typing import Any

from torch import nn
from tqdm import tqdm

from alista_fast.models.adaptive import AdaptiveALISTA
from alista_fast.models.alista import ALISTA
from alista_fast.models.base import Decoder
from alista_fast.models.fitted import Fitted
from alista_fast.training.adaptive import train_adaptive
from alista_fast.training.examples import Examples, score
from alista_fast.training.loop import progress_bar
from alista_fast.training.scalars import STEPS, train_alista

Recipe = Callable[[Any, Examples, int, tqdm], None]

# Each family's recipe, and its default number of steps.
_RECIPES: dict[type[Decoder], tuple[Recipe, int]] = {
    AdaptiveALISTA: (train_adaptive, STEPS),
    ALISTA: (train_alista, STEPS),
}


def fit(
    model: Any,
    *,
    sparsity: float | None = None,
    snr_db: float | None = None,
    codes: Any = None,
    signals: Any = None,
    seed: int = 0,
    steps: int | None = None,
    progress: bool | None = None,
) -> Any:
    """Trains a model afresh, in place, and returns it.

    Args:
        model: A model, or a dictionary D, which is short for `AdaptiveALISTA(D)`.
        sparsity: The fraction of non-zeros in the codes, which are then drawn as normal values.
        snr_db: The signal-to-noise ratio in dB. `math.inf` means no noise. Left out, it means
            unknown, and the model is trained on a mix from none to 20 dB.
        codes: Example codes, (..., M), in place of `sparsity`.
        signals: The measurements of `codes`, (..., N), if they are known.
        seed: The same seed gives the same model. No global random state is read or changed.
        steps: How many optimiser steps to take, in place of the model's default.
        progress: Whether to show a progress bar. By default, only on a terminal.
    """
    if not isinstance(model, nn.Module):
        model = AdaptiveALISTA(model)
    family = next((kind for kind in type(model).__mro__ if kind in _RECIPES), None)
    if family is None:
        raise TypeError(
            f"model is a {type(model).__name__}, but must be one of alista_fast's, or D"
        )
    recipe, default_steps = _RECIPES[family]
    steps = default_steps if steps is None else steps
    if not isinstance(steps, int) or steps < 1:
        raise ValueError(f"steps is {steps!r}, but must be a whole number of at least 1")
    examples = Examples(model, sparsity, snr_db, codes, signals, seed)
    with progress_bar(steps, progress) as bar:
        recipe(model, examples, steps, bar)
    model.fitted = Fitted(score(model, examples.fresh), examples.sparsity, examples.snr_db)
    return model
