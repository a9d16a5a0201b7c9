"""How `RobustALISTA` is fitted: encoder and decoder together, on perturbed dictionaries."""

import copy
import math

import torch
from tqdm import tqdm

from alista_fast.models.robust import RobustALISTA
from alista_fast.training.absolute import Objective, fit_scalars, record_range
from alista_fast.training.examples import Examples
from alista_fast.training.scores import Decode
from alista_fast.weights.atoms import unit_atoms


def train_robust(model: RobustALISTA, examples: Examples, steps: int, bar: tqdm) -> None:
    """Trains with a new observed dictionary in every step."""
    fit_scalars(model, _Perturbed(model, examples), [list(model.dictionary.stages)], steps, bar)
    record_range(model, examples)


class _Perturbed(Objective):
    """Measures and decodes each batch with its own dictionary, perturbed by up to `sigma`."""

    model: RobustALISTA

    def _next_problem(self) -> tuple[Examples, Decode]:
        examples = copy.copy(self.examples)  # It shares the generator.
        D, norms, sigma = examples.D, examples.norms, self.model.sigma
        sigma = 0.5 / math.sqrt(len(D)) if sigma is None else sigma
        share = torch.rand((), generator=examples.generator, device=D.device)
        moved = D + share * sigma * norms * examples.normal(D.shape)
        examples.D = (unit_atoms(moved) * norms).to(D.dtype)
        # Signals that were measured with the nominal dictionary can only lend their noise level.
        examples.signals = None
        examples.noise_db = examples.noise_levels
        return examples, lambda signals: self.model(signals, examples.D)
