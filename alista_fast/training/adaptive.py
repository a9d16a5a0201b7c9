"""How `AdaptiveALISTA` is fitted."""

import copy
import math

import torch
from torch import Tensor
from tqdm import tqdm

from alista_fast._ops.specification import rms
from alista_fast.models.adaptive import AdaptiveALISTA
from alista_fast.models.dictionary import Stage
from alista_fast.training.examples import Examples, nmse_db, score
from alista_fast.training.loop import Group, optimise
from alista_fast.training.scalars import BATCH, RATE, train_scalars

_LEAST_GAIN_DB = 0.1  # Weights that gain less are not worth their time.


def train_adaptive(model: AdaptiveALISTA, examples: Examples, steps: int, bar: tqdm) -> None:
    """Chooses the weights for the noise, and trains from starting values that suit them."""
    is_clean = examples.noise_db == (math.inf,) and examples.signals is None
    model.dictionary.configure([Stage(0, 0.0 if is_clean else 0.03)], examples.sparsity)
    model.reset_parameters()
    if examples.codes is None:
        train_scalars(model, examples, steps, bar)
    else:
        train_scalars(model, examples, steps // 2, bar)
        plain, plain_score = copy.deepcopy(model.state_dict()), score(model, examples.held_out)
        _train_weights(model, examples, steps - steps // 2, bar)
        if score(model, examples.held_out) > plain_score - _LEAST_GAIN_DB:
            model.load_state_dict(plain)
    with torch.no_grad():
        density = (model.estimates(examples.held_out[0][:, :16]) != 0).float().mean()
    model.dictionary.configure(model.dictionary.stages, float(density))


def _train_weights(model: AdaptiveALISTA, examples: Examples, steps: int, bar: tqdm) -> None:
    codes = examples.draw(4096)[1].flatten(0, 1) * examples.D.norm(dim=0)
    sizes = rms(codes.T.reshape(-1, model.group_size * len(codes)))[:, 0]
    log_weight = -0.5 * (sizes / sizes.max()).clamp(min=1e-4).log()
    log_weight = (log_weight - log_weight.mean()).requires_grad_()

    def loss() -> Tensor:
        model.atom_weight = log_weight.exp().repeat_interleave(model.group_size)
        signals, codes = examples.draw(BATCH)
        return nmse_db(model(signals), codes)

    optimise(loss, [Group([*model.parameters(recurse=False), log_weight], RATE)], steps, bar)
    model.atom_weight = log_weight.detach().exp().repeat_interleave(model.group_size)
