"""`fit`, which hands each family of models to its recipe."""

import copy
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from numbers import Integral
from typing import Any

import torch
from torch import nn
from tqdm import tqdm

from alista_fast._ops.checks import expect_count
from alista_fast.models.adaptive import AdaptiveALISTA
from alista_fast.models.alista import ALISTA
from alista_fast.models.base import Decoder
from alista_fast.models.conv import ConvALISTA
from alista_fast.models.learned import LearnedDecoder
from alista_fast.models.operator_dictionary import OperatorDictionary
from alista_fast.models.robust import RobustALISTA
from alista_fast.training import absolute, adaptive, learned, ranks, robust, verdict
from alista_fast.training.examples import Examples
from alista_fast.training.images import IMAGE_STEPS, Crops, train_on_images
from alista_fast.training.loop import progress_bar
from alista_fast.training.scalars import STEPS
from alista_fast.training.survey import examples_like

Recipe = Callable[[Any, Examples, int, tqdm], None]

# Very long codes make each step slow, but also less noisy.
_VALUES_IN_ALL, _FEWEST_STEPS = 2**24, 60

# Each family's recipe, and its default number of steps.
_RECIPES: dict[type[Decoder], tuple[Recipe, int]] = {
    AdaptiveALISTA: (adaptive.train_adaptive, adaptive.STEPS),
    ALISTA: (absolute.train_alista, STEPS),
    LearnedDecoder: (learned.train_learned, learned.STEPS),
    RobustALISTA: (robust.train_robust, STEPS),
}


def fit(
    model: Any,
    *,
    sparsity: float | None = None,
    snr_db: float | None = None,
    codes: Any = None,
    signals: Any = None,
    images: Any = None,
    noise_std: float | tuple[float, float] | None = None,
    seed: int = 0,
    steps: int | None = None,
    progress: bool | None = None,
) -> Any:
    """Trains a model afresh, in place, and returns it.

    Its score on fresh data is kept in `model.fitted`, and a `FitWarning` says if that is poor.

    Args:
        model: A model, or a dictionary D, which is short for `AdaptiveALISTA(D)`. If the
            model is wrapped in `DistributedDataParallel`, its processes share the work.
        sparsity: The fraction of non-zeros in the codes, which are then drawn as normal values.
            With nothing to go by, the model is trained on the range that D can recover.
        snr_db: The signal-to-noise ratio in dB. `math.inf` means no noise. Left out, it means
            unknown, and the model is trained on a mix from none to 20 dB.
        codes: Example codes, (..., M), in place of `sparsity`.
        signals: The measurements of `codes`, (..., N), if they are known. Without `codes`, the
            sparsity, noise and scale are estimated from them.
        images: For a `ConvALISTA`, clean images: a batch, or a list of any sizes.
        noise_std: The noise to add to `images`, in their units: a level, or a range of levels.
        seed: The same seed gives the same model. No global random state is read or changed.
        steps: How many optimiser steps to take, in place of the model's default.
        progress: Whether to show a progress bar. By default, only on a terminal.
    """
    with torch.inference_mode(False):
        if not isinstance(model, nn.Module):
            model = AdaptiveALISTA(model)
        with ranks.unwrapped(model) as decoder:
            if not isinstance(seed, Integral):
                raise TypeError(f"seed is {seed!r}, but must be a whole number")
            if isinstance(decoder, ConvALISTA):
                if any(given is not None for given in (sparsity, snr_db, codes, signals)):
                    raise ValueError("a ConvALISTA takes only `images` and `noise_std` as examples")
                crops = Crops(decoder, images, noise_std, int(seed))
                steps = _steps(steps, IMAGE_STEPS)
                with _restored_on_failure(decoder), progress_bar(steps, progress) as bar:
                    train_on_images(decoder, crops, steps, bar)
                return model
            if images is not None or noise_std is not None:
                raise ValueError("`images` and `noise_std` are for a ConvALISTA. Use `snr_db`")
            recipe, steps = _recipe(decoder, steps)
            if codes is None and signals is not None:
                examples = examples_like(decoder, sparsity, snr_db, signals, int(seed))
            else:
                examples = Examples(decoder, sparsity, snr_db, codes, signals, int(seed))
            with _restored_on_failure(decoder), progress_bar(steps, progress) as bar:
                recipe(decoder, examples, steps, bar)
                ranks.adopt_first(decoder)
                messages = verdict.conclude(decoder, examples)
            verdict.warn(messages)
    return model


def _recipe(model: nn.Module, steps: int | None) -> tuple[Recipe, int]:
    family = next((kind for kind in type(model).__mro__ if kind in _RECIPES), None)
    if family is None:
        raise TypeError(
            f"model is a {type(model).__name__}, but must be one of alista_fast's, or D"
        )
    recipe, default_steps = _RECIPES[family]
    if isinstance(dictionary := model.dictionary, OperatorDictionary):
        default_steps = min(default_steps, max(_FEWEST_STEPS, _VALUES_IN_ALL // dictionary.atoms))
    return recipe, _steps(steps, default_steps)


def _steps(steps: int | None, default: int) -> int:
    if steps is None:
        return default
    expect_count("steps", steps)
    return int(steps)


@contextmanager
def _restored_on_failure(model: nn.Module) -> Iterator[None]:
    """An error or Ctrl-C must not leave the model in the middle of a search."""
    before = copy.deepcopy(model.state_dict())
    try:
        yield
    except BaseException:
        model.load_state_dict(before)
        raise
