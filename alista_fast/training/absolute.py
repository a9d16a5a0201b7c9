"""Fits the step sizes and absolute thresholds of ALISTA's layers, for all the paper's models."""

import copy
import math
from collections.abc import Callable, Sequence

import torch
from torch import Tensor
from tqdm import tqdm

from alista_fast._ops.products import matmul
from alista_fast._ops.specification import rms
from alista_fast.models.absolute import AbsoluteDecoder
from alista_fast.models.alista import ALISTA
from alista_fast.models.dictionary import Stage
from alista_fast.training.examples import Examples
from alista_fast.training.loop import Group, optimise
from alista_fast.training.scalars import BATCH, dictionary_groups
from alista_fast.training.scores import Decode, nmse_db

_START_SAMPLES, _RANGE_SAMPLES = 1024, 4096
_RIDGES = (0.0, 0.001, 0.03, 0.3)  # to try for an ill-conditioned dictionary
_TRIAL_SHARE = 0.4  # of the steps, which go to comparing the candidates
_RATE, _CAUTIOUS_RATE = 0.03, 0.012
# Like Chebyshev's steps, these together shrink the error faster than three equal ones.
_STEP_CYCLE = (2.2, 0.6, 1.0)
_SEARCH_MOVE, _LEAST_GAIN_DB = 0.25, 0.005

# The best steps for sparse codes make the layers explode on other signals. So every batch has a few
# of those, at these multiples of the examples' size. Their residual is free up to an allowance.
_DENSE_SIZES = (0.25, 4.0)
_DENSE_ALLOWANCE_DB, _DENSE_WEIGHT = 3.0, 0.4


class Objective:
    """A model's error in dB on the examples, plus a penalty for being unstable."""

    def __init__(self, model: AbsoluteDecoder, examples: Examples) -> None:
        self.model, self.examples = model, examples
        self.signal_size = examples.agreed(rms(examples.held_out[0].flatten())[0])
        self.held_out_dense = self._not_sparse(examples, 8)

    def minimise(self, groups: Sequence[Group], steps: int, bar: tqdm) -> None:
        """Trains these parameters, and a learned dictionary."""
        optimise(self._loss, [*groups, *dictionary_groups(self.model, self.examples)], steps, bar)

    @torch.no_grad()
    def judge(self) -> float:
        """The objective on held-out signals."""
        examples, dense = self.examples, self.held_out_dense
        penalty = _instability(dense, examples.measure(self.model(dense)))
        return examples.judge(self.model) + examples.agreed(penalty.nan_to_num(math.inf))

    def _next_problem(self) -> tuple[Examples, Decode]:
        """Where the next batch comes from, and how it is decoded."""
        return self.examples, self.model

    def _loss(self) -> Tensor:
        examples, decode = self._next_problem()
        dense, penalties = self._not_sparse(examples, 2), []

        def decode_with_dense(signals: Tensor) -> Tensor:
            x = decode(torch.cat((dense, signals.flatten(0, 1))))
            penalties.append(_instability(dense, matmul(x[: len(dense)], examples.D.T)))
            return x[len(dense) :].unflatten(0, signals.shape[:2])

        return examples.loss(decode_with_dense, BATCH) + penalties[0]

    def _not_sparse(self, examples: Examples, count: int) -> Tensor:
        """This many signals of dense codes, and as many of white noise."""
        rows, atoms = examples.D.shape
        dense = examples.measure(examples.normal((count, atoms)))
        signals = torch.cat((dense, examples.normal((count, rows))))
        levels = rms(signals)
        logs = torch.empty_like(levels).uniform_(
            *map(math.log, _DENSE_SIZES), generator=examples.generator
        )
        return signals / levels * logs.exp() * self.signal_size


def _instability(signals: Tensor, rebuilt: Tensor) -> Tensor:
    levels = rms(signals)
    excess = nmse_db(rebuilt / levels, signals / levels) - _DENSE_ALLOWANCE_DB
    return _DENSE_WEIGHT * excess.relu()


def train_alista(model: ALISTA, examples: Examples, steps: int, bar: tqdm) -> None:
    """Trains the scalars, and chooses the ridge unless the model was given one."""
    ridges = candidate_ridges(model) if model.ridge is None else (model.ridge,)
    fit_scalars(model, Objective(model, examples), [[Stage(0, r)] for r in ridges], steps, bar)
    record_range(model, examples)


def candidate_ridges(model: ALISTA) -> tuple[float, ...]:
    """The paper's ridge of zero, and others if the dictionary is ill-conditioned."""
    model.dictionary.configure([Stage(0, 0.0)], model.dictionary.density)
    return _RIDGES if model.amplifies_noise() else (0.0,)


def fit_scalars(
    model: ALISTA, objective: Objective, candidates: list[list[Stage]], steps: int, bar: tqdm
) -> None:
    """Trains the model afresh, with whichever stages do best in a short trial."""
    examples = objective.examples
    # Support selection makes an entry jump to zero at its threshold, and noise keeps entries there.
    # Gradients miss the jumps, so then they only adjust a plain start, and a search follows.
    jumps = examples.snr_db != math.inf and (model.follows_sparsity or bool(model.support.any()))
    groups = [Group(list(model.parameters(recurse=False)), _CAUTIOUS_RATE if jumps else _RATE)]
    if len(candidates) == 1:
        _start(model, candidates[0], examples, plain=jumps)
    else:
        trial_steps = int(_TRIAL_SHARE * steps / len(candidates))
        trials = []
        for stages in candidates:
            _start(model, stages, examples, plain=jumps)
            objective.minimise(groups, trial_steps, bar)
            trials.append((objective.judge(), copy.deepcopy(model.state_dict())))
        model.load_state_dict(min(trials, key=lambda trial: trial[0])[1])
        steps -= trial_steps * len(candidates)
    objective.minimise(groups, steps, bar)
    if jumps and model.log_theta.requires_grad:
        _search_thresholds(model.log_theta, objective.judge)


def record_range(model: AbsoluteDecoder, examples: Examples) -> None:
    """Tells the model the scale of the signals that it was fitted on."""
    model.set_range(examples.draw(_RANGE_SAMPLES)[0].flatten(0, 1))


@torch.no_grad()
def _start(model: ALISTA, stages: list[Stage], examples: Examples, plain: bool) -> None:
    signals, codes = (t.flatten(0, 1) for t in examples.draw(_START_SAMPLES))
    amplitude = rms((codes * examples.norms).flatten()) / math.sqrt(examples.sparsity)
    # Support selection lets a few false atoms through, so the layers' codes are denser.
    model.dictionary.configure(stages, min(1.0, 1.3 * examples.sparsity))
    model.reset_parameters(examples.sparsity, float(amplitude) or None)
    if not plain:
        cycle = model.log_gamma.new_tensor(_STEP_CYCLE * model.layers)[-model.layers :].log()
        # The error then falls faster, and so may the thresholds, from higher up.
        model.log_theta.add_(cycle + 0.4 - 0.06 * (model.gamma.cumsum(0) - model.gamma))
        model.log_gamma.add_(cycle)
    model.stay_above(signals - examples.measure(codes))


@torch.no_grad()
def _search_thresholds(log_theta: Tensor, loss: Callable[[], float]) -> None:
    """Moves one threshold at a time while that helps, from the last layer to the first."""
    best = loss()
    for k in reversed(range(len(log_theta))):
        for move in (_SEARCH_MOVE, -_SEARCH_MOVE):
            before = best
            while True:
                log_theta[k] += move
                if not (value := loss()) < best - _LEAST_GAIN_DB:
                    break
                best = value
            log_theta[k] -= move
            if best < before:
                break
