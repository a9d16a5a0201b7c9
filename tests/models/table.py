"""The table of models that every promise about models is tested on."""

from collections.abc import Callable
from dataclasses import dataclass

import pytest
import torch

import alista_fast as af
from alista_fast.models.dictionary import Stage

N, M, K = 12, 20, 3


def dictionary(seed=0, dtype=torch.float32, rows=N, atoms=M):
    """Gaussian atoms of unequal norms."""
    generator = torch.Generator().manual_seed(seed)
    D = torch.randn(rows, atoms, generator=generator, dtype=dtype)
    return D / D.norm(dim=0) * torch.linspace(0.5, 2, atoms)


def sparse_codes(batch, atoms=M, sparsity=0.15, dtype=torch.float32, seed=1):
    generator = torch.Generator().manual_seed(seed)
    values = torch.randn(*batch, atoms, generator=generator, dtype=dtype)
    chance = torch.rand(*batch, atoms, generator=generator)
    return values * ((chance < sparsity) | (chance == chance.amin(-1, keepdim=True)))


def nmse_db(estimates, codes):
    return 20 * float(((estimates - codes).detach().norm() / codes.norm()).log10())


@dataclass(frozen=True)
class Model:
    name: str
    make: Callable  # from a dictionary and a number of layers
    complex: bool = False
    learned: bool = False

    def __str__(self):
        return self.name

    def dictionary(self, seed=0, dtype=torch.float32):
        return dictionary(seed, dtype.to_complex() if self.complex else dtype)

    def build(self, D=None, seed=0, dtype=torch.float32, layers=K):
        D = self.dictionary(seed, dtype) if D is None else D
        return self.make(torch.nn.Parameter(D) if self.learned else D, layers)

    def signals(self, *batch, dtype=torch.float32, seed=1):
        D = self.dictionary(dtype=dtype)
        return sparse_codes(batch, dtype=D.dtype, seed=seed) @ D.T


def in_two_stages(D, K):
    model = af.AdaptiveALISTA(D, K)
    model.dictionary.configure([Stage(0, 0.03), Stage(2, float("inf"))], 0.1)
    return model


MODELS = [
    Model("alista", lambda D, K: af.ALISTA(D, K, support=[min(k + 1, 3) for k in range(K)])),
    Model("alista-learned", af.ALISTA, learned=True),
    Model("adaptive", af.AdaptiveALISTA),
    Model("adaptive-learned", af.AdaptiveALISTA, learned=True),
    Model("adaptive-complex", af.AdaptiveALISTA, complex=True),
    Model("adaptive-groups", lambda D, K: af.AdaptiveALISTA(D, K, nonnegative=True, group_size=2)),
    Model("adaptive-stages", in_two_stages),
    Model("lista", af.LISTA),
    Model("lista-cp", af.LISTACP, complex=True),
    Model("lista-cpss", af.LISTACPSS),
    Model("tilista", af.TiLISTA),
    Model("robust", lambda D, K: af.RobustALISTA(D, K, encoder_layers=1)),
]
BY_NAME = {entry.name: entry for entry in MODELS}


def models(*names, where=lambda entry: True):
    """Runs a test, as `entry`, on the named models, or on all for which `where` holds."""
    chosen = [BY_NAME[name] for name in names] or filter(where, MODELS)
    return pytest.mark.parametrize("entry", list(chosen), ids=str)
