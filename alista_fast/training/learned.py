"""How the models with learned matrices are fitted.

Gradient steps move so many weights only slowly. So an ALISTA whose analytic weights suit the
noise is fitted first, on the fused engine, and the matrices are trained from there.
"""

import copy
import math

from tqdm import tqdm

from alista_fast._ops.specification import rms
from alista_fast.models.alista import ALISTA
from alista_fast.models.dictionary import Stage
from alista_fast.models.learned import LearnedDecoder
from alista_fast.training.absolute import (
    Objective,
    candidate_ridges,
    fit_scalars,
    record_range,
)
from alista_fast.training.examples import Examples
from alista_fast.training.loop import Group

STEPS = 800
_MOST_SCALAR_STEPS = 600  # A caller who asks for many steps wants the matrices trained.
_SCALAR_SHARE = 0.75
_SCALAR_RATE = 0.002
# Shares of the entries' typical size. An error in W leaves the true code a fixed point, but one in
# LISTA's recurrent weights goes straight into the estimate.
_MATRIX_RATES = {"weights": 5e-4, "recurrent_weights": 2e-5}

# A ridge makes W more like D, which averages noise best but converges slowly. These are shares of
# the mean eigenvalue of DDᴴ: for one W in all layers, and for the late layers alone.
_TIED_RIDGES = (0.15, 0.5)
_LATE_RIDGE, _EARLY_SHARE = 1.5, 0.6


def train_learned(model: LearnedDecoder, examples: Examples, steps: int, bar: tqdm) -> None:
    """Starts from a fitted ALISTA, and keeps that start if held-out examples prefer it."""
    alista = model.new_alista()
    scalar_steps = min(_MOST_SCALAR_STEPS, math.ceil(_SCALAR_SHARE * steps))
    candidates = _candidates(alista, model.ties_weights, examples)
    fit_scalars(alista, Objective(alista, examples), candidates, scalar_steps, bar)
    model.dictionary.configure(model.dictionary.stages, alista.dictionary.density)
    model.start_from(alista)

    objective = Objective(model, examples)
    start, start_score = copy.deepcopy(model.state_dict()), objective.judge()
    groups = [
        Group([p], _MATRIX_RATES[name] * float(rms(p.detach().flatten())))
        if name in _MATRIX_RATES
        else Group([p], _SCALAR_RATE)
        for name, p in model.named_parameters(recurse=False)
    ]
    objective.minimise(groups, steps - scalar_steps, bar)
    if not objective.judge() < start_score:
        model.load_state_dict(start)
    record_range(model, examples)


def _candidates(alista: ALISTA, is_tied: bool, examples: Examples) -> list[list[Stage]]:
    candidates = [[Stage(0, ridge)] for ridge in candidate_ridges(alista)]
    if examples.snr_db == math.inf:
        return candidates
    mean_eigenvalue = max(1, alista.dictionary.atoms / alista.dictionary.measurements)
    if is_tied:
        return candidates + [[Stage(0, share * mean_eigenvalue)] for share in _TIED_RIDGES]
    late = Stage(int(_EARLY_SHARE * alista.layers), _LATE_RIDGE * mean_eigenvalue)
    return candidates + [[*early, late] if late.first_layer else [late] for early in candidates]
