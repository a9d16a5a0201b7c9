"""Every way to turn signals into codes, as a function of the dictionary."""

from collections.abc import Callable
from dataclasses import dataclass

import pytest
import torch

import alista_fast as af
from tests.models.table import MODELS


@dataclass(frozen=True)
class Way:
    name: str
    make: Callable  # from a dictionary and a number of layers, a function of the signals
    takes_arrays: bool = True

    def __str__(self):
        return self.name


def scalars(D, layers, *values):
    return (D.real.new_full((layers,), value) for value in values)


def alista_op(engine):
    def make(D, layers):
        gamma, theta = scalars(D, layers, 0.8, 0.5)
        theta = theta * 0.8 ** torch.arange(layers, device=D.device)
        W, support = af.analytic_weights(D), [2] * layers
        return lambda b: af.functional.alista(b, D, W, gamma, theta, support, engine=engine)

    return make


def adaptive_op(engine):
    def make(D, layers):
        given = D, af.analytic_weights(D), *scalars(D, layers, 0.9, 0.3, 1.8, 1.5)
        return lambda b: af.functional.adaptive_alista(b, *given, engine=engine)[0]

    return make


def solving(kind):
    def make(D, layers):
        model = kind(D, layers)
        return lambda b: model.solve(b)[0]

    return make


def with_mask(D, layers):
    model = af.AdaptiveALISTA(D, layers)
    return lambda b: model(b, mask=(torch.arange(len(D)) != 1).expand(b.shape))


def lasso(engine):
    return lambda D, _: lambda b: af.lasso(b, D, 0.03, engine=engine)


ENGINES = ("fused", "stepwise", "reference")
WAYS = [
    *(
        Way(entry.name, entry.make)
        for entry in MODELS
        if not (entry.learned or "complex" in entry.name or "groups" in entry.name)
    ),
    Way("adaptive-learned", lambda D, K: af.AdaptiveALISTA(torch.nn.Parameter(D), K)),
    Way("adaptive-masked", with_mask),
    Way("solve-adaptive", solving(af.AdaptiveALISTA)),
    Way("solve-alista", solving(af.ALISTA)),
    *(Way(f"lasso-{engine}", lasso(engine)) for engine in ENGINES[:2]),
    Way("fista", lambda D, K: lambda b: af.fista(b, D, 1e-2, 20 * K)),
    *(Way(f"op-alista-{engine}", alista_op(engine), False) for engine in ENGINES),
    *(Way(f"op-adaptive-{engine}", adaptive_op(engine), False) for engine in ENGINES),
]


def ways(*parts, without=()):
    """Runs a test, as `way`, on those whose names hold one of the parts, or on all."""
    chosen = [way for way in WAYS if not parts or any(part in way.name for part in parts)]
    chosen = [way for way in chosen if not any(part in way.name for part in without)]
    return pytest.mark.parametrize("way", chosen, ids=str)
