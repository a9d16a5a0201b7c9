"""How `AdaptiveALISTA` is fitted."""

import math

from tqdm import tqdm

from alista_fast.models.adaptive import AdaptiveALISTA
from alista_fast.models.dictionary import Stage
from alista_fast.training.examples import Examples
from alista_fast.training.scalars import train_scalars


def train_adaptive(model: AdaptiveALISTA, examples: Examples, steps: int, bar: tqdm) -> None:
    """Chooses the weights for the noise, and trains from starting values that suit them."""
    is_clean = examples.noise_db == (math.inf,) and examples.signals is None
    model.dictionary.configure([Stage(0, 0.0 if is_clean else 0.03)], examples.sparsity)
    model.reset_parameters()
    train_scalars(model, examples, steps, bar)
