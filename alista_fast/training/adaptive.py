"""How `AdaptiveALISTA` is fitted: a search among weights and starting values, then training.

Every candidate is scored untrained, the most promising train briefly, and the best trains on.
"""

import copy
import itertools
import math
from typing import Any, NamedTuple

import torch
from torch import Tensor
from tqdm import tqdm

from alista_fast._ops.precision import real_dtype
from alista_fast._ops.specification import rms
from alista_fast.models.adaptive import AdaptiveALISTA
from alista_fast.models.dictionary import Stage
from alista_fast.models.starting import BOLD, CAUTIOUS, GENTLE
from alista_fast.training import ranks
from alista_fast.training.examples import Examples
from alista_fast.training.loop import Group, optimise
from alista_fast.training.scalars import BATCH, dictionary_groups
from alista_fast.training.scores import first

STEPS = 450
_RATE = 0.035
# Short codes are cheap, and fail by chance more often, so a batch holds more of them.
_BATCH_VALUES, _LEAST_BATCH, _LARGEST_BATCH = 2**16, 32, 320
_REPEATS, _REPEAT_EVERY = 8, 3  # of the last layer, and in which steps
_SCREENED = 6  # candidates that train briefly
_SCREENING_SHARE = 0.04  # of the steps, for each
_GLANCE = 512  # held-out examples that score an untrained candidate
_LEAST_GAIN_DB = 0.1  # Atom weights that gain less are not worth their time.
_MOST_GROWTH = 3.5  # by which a candidate may magnify signals that are not sparse
# The worst few signals decide a score, so it is this uncertain, as a share of itself.
_CHANCE = 0.1
_RIDGE_COST_DB = 1.0  # Without noise, each larger ridge must gain this: it slows convergence.

# Small ridges converge fast. Large ones, and D itself, average the noise better.
_CLEAN_RIDGES = (0.0, 0.0003, 0.003, 0.03)
_NOISY_RIDGES = (0.003, 0.03, 0.3)
_SWITCHES = (  # a ridge, the share of the layers that use it, and the ridge of the rest
    (0.003, 0.5, 0.1),
    (0.003, 0.5, math.inf),
    (0.003, 0.75, math.inf),
    (0.03, 0.75, math.inf),
    (0.3, 0.75, math.inf),
)


class _Candidate(NamedTuple):
    """The model at some point of the search."""

    growth: float
    loss: float
    state: dict[str, Any]

    def rank(self, margin: float = 0.0) -> tuple[bool, float]:
        """Lower is better. No accuracy makes up for blowing up."""
        return not self.growth <= _MOST_GROWTH, self.loss + margin


def train_adaptive(model: AdaptiveALISTA, examples: Examples, steps: int, bar: tqdm) -> None:
    """Chooses the stages, the starting values and the atom weights, and trains."""
    search = _Search(model, examples, bar)
    candidates = search.starts()
    batch = min(_LARGEST_BATCH, max(_LEAST_BATCH, _BATCH_VALUES // model.dictionary.atoms))
    if brief := int(_SCREENING_SHARE * steps):
        steps -= brief * len(candidates)
        candidates = [search.train(candidate, brief, min(batch, BATCH)) for candidate in candidates]
    start = min(candidates, key=_Candidate.rank)
    model.load_state_dict(start.state)
    start = search.record()
    best = search.train(start, steps, batch)
    if start.rank(_CHANCE * abs(start.loss)) < best.rank():
        best = start

    model.load_state_dict(best.state)
    if model.atom_weight is not None:
        with torch.no_grad():
            model.log_c.add_(model.atom_weight.log().mean())
        model.atom_weight = None
        if search.record().rank() > best.rank(_LEAST_GAIN_DB):
            model.load_state_dict(best.state)
    model.dictionary.configure(model.dictionary.stages, search.density())


class _Search:
    """Tries candidates out on the model itself."""

    def __init__(self, model: AdaptiveALISTA, examples: Examples, bar: tqdm) -> None:
        self.model, self.examples, self.bar = model, examples, bar
        rows, atoms = examples.D.shape
        count = max(1, min(32, 2**20 // atoms))
        self.norms = examples.norms.to(real_dtype(model.dictionary.dtype))
        dense = examples.measure(examples.normal((count, atoms)) / self.norms.max())
        noise = examples.normal((2, count, rows))
        # Signals of dense codes with slight noise, and then nothing but noise.
        self.not_sparse = torch.stack((dense + 0.03 * rms(dense) * noise[0], noise[1]))

    def starts(self) -> list[_Candidate]:
        """The best stages for each set of starting values, with atom weights and without."""
        model, examples = self.model, self.examples
        weights = [None, *_starting_weights(examples)]
        kinds = [(start, weight) for weight in weights for start in (CAUTIOUS, GENTLE, BOLD)]
        found: list[list[_Candidate]] = [[] for _ in kinds]
        # An operator is its own W, whatever the stages say.
        plans = _plans(model.layers, examples.snr_db)[: 1 if examples.is_operator else None]
        cost = _RIDGE_COST_DB if examples.snr_db == math.inf else 0.0
        for index, stages in enumerate(plans):
            model.dictionary.configure(stages, examples.sparsity)
            for same_kind, (start, weight) in zip(found, kinds, strict=True):
                model.reset_parameters(start)
                model.atom_weight = weight
                candidate = self.record(_GLANCE)
                same_kind.append(candidate._replace(loss=candidate.loss + index * cost))
                same_kind.sort(key=_Candidate.rank)
                del same_kind[_SCREENED // len(kinds) :]
        return [candidate for same_kind in found for candidate in same_kind]

    def train(self, start: _Candidate, steps: int, batch: int) -> _Candidate:
        """The candidate after this many steps."""
        model, examples = self.model, self.examples
        model.load_state_dict(start.state)
        parameters: list[Tensor] = list(model.parameters(recurse=False))
        log_weight, turns = None, itertools.count()
        if model.atom_weight is not None:
            log_weight = model.atom_weight[:: model.group_size].log().requires_grad_()
            parameters.append(log_weight)

        def set_weights() -> None:
            if log_weight is not None:
                model.atom_weight = log_weight.exp().repeat_interleave(model.group_size)

        def loss() -> Tensor:
            set_weights()
            # `solve` repeats the last layer. With noise, one trained to run once can drift away.
            repeats = next(turns) % _REPEAT_EVERY == 1 and examples.snr_db != math.inf
            return examples.loss(self._with_repeats if repeats else model, batch)

        groups = [Group(parameters, _RATE), *dictionary_groups(model, examples)]
        try:
            optimise(loss, groups, steps, self.bar)
        finally:
            with torch.no_grad():
                set_weights()
        return self.record()

    def _with_repeats(self, b: Tensor) -> Tensor:
        model = self.model
        layers = torch.arange(model.layers + _REPEATS, device=b.device).clamp(max=model.layers - 1)
        longer = {name: values[layers] for name, values in model.named_parameters(recurse=False)}
        return torch.func.functional_call(model, longer, b)

    @torch.no_grad()
    def record(self, *count: int) -> _Candidate:
        """The model as it is now."""
        model, examples, b = self.model, self.examples, self.not_sparse
        x = model(b)
        residual = rms(b - examples.measure(x.flatten(0, 1)).view_as(b)) / rms(b)
        size = rms(x[0] * self.norms) / rms(self.norms / self.norms.max())
        # The noise in a sparse signal can grow about twice as much as it does here.
        growth = examples.agreed(residual.max().maximum(2 * size.max()))
        return _Candidate(growth, examples.judge(model, *count), copy.deepcopy(model.state_dict()))

    @torch.no_grad()
    def density(self) -> float:
        """The share of non-zeros that the layers really produce, from which an engine is chosen."""
        estimates = self.model.estimates(first(self.examples.held_out, 32)[0])
        return self.examples.agreed((estimates != 0).double().mean())


def _plans(layers: int, snr_db: float | None) -> list[list[Stage]]:
    """The stages to choose among. Without noise there is one, which decodes fastest."""
    if snr_db == math.inf:
        return [[Stage(0, ridge)] for ridge in _CLEAN_RIDGES]
    plans = [[Stage(0, ridge)] for ridge in _NOISY_RIDGES]
    for early, share, late in _SWITCHES:
        if switch := int(share * layers):
            plans.append([Stage(0, early), Stage(switch, late)])
    return plans


def _starting_weights(examples: Examples) -> list[Tensor]:
    """Higher thresholds for the atoms that put less into the signals, if there are any such."""
    sizes = examples.norms
    if examples.codes is not None:
        sizes = sizes * rms(examples.draw(2048)[1].flatten(0, 1).T)[:, 0]
    sizes = ranks.mean(rms(sizes.view(-1, examples.group_size))[:, 0])
    if examples.codes is None and sizes[sizes > 0].min() > sizes.max() / 2:
        return []
    shares = sizes / rms(sizes)
    weights = (1 + (0.3 / shares.clamp(min=1e-4)) ** 2) ** 0.25
    return [weights.repeat_interleave(examples.group_size).to(real_dtype(examples.D.dtype))]
