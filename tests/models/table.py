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
    make: Callable  # from a dictionary
    complex: bool = False
    learned: bool = False

    def __str__(self):
        return self.name

    def dictionary(self, seed=0, dtype=torch.float32):
        return dictionary(seed, dtype.to_complex() if self.complex else dtype)

    def build(self, D=None, seed=0, dtype=torch.float32):
        D = self.dictionary(seed, dtype) if D is None else D
        return self.make(torch.nn.Parameter(D) if self.learned else D)

    def signals(self, *batch, dtype=torch.float32, seed=1):
        D = self.dictionary(dtype=dtype)
        return sparse_codes(batch, dtype=D.dtype, seed=seed) @ D.T


def in_two_stages(D):
    model = af.AdaptiveALISTA(D, K)
    model.dictionary.configure([Stage(0, 0.03), Stage(2, float("inf"))], 0.1)
    return model


MODELS = [
    Model("alista", lambda D: af.ALISTA(D, K, support=(1, 2, 3))),
    Model("alista-learned", lambda D: af.ALISTA(D, K), learned=True),
    Model("adaptive", lambda D: af.AdaptiveALISTA(D, K)),
    Model("adaptive-learned", lambda D: af.AdaptiveALISTA(D, K), learned=True),
    Model("adaptive-complex", lambda D: af.AdaptiveALISTA(D, K), complex=True),
    Model("adaptive-groups", lambda D: af.AdaptiveALISTA(D, K, nonnegative=True, group_size=2)),
    Model("adaptive-stages", in_two_stages),
    Model("lista", lambda D: af.LISTA(D, K)),
    Model("lista-cp", lambda D: af.LISTACP(D, K), complex=True),
    Model("lista-cpss", lambda D: af.LISTACPSS(D, K)),
    Model("tilista", lambda D: af.TiLISTA(D, K)),
    Model("robust", lambda D: af.RobustALISTA(D, K, encoder_layers=1)),
]
BY_NAME = {entry.name: entry for entry in MODELS}


def models(*names, where=lambda entry: True):
    """Runs a test, as `entry`, on the named models, or on all for which `where` holds."""
    chosen = [BY_NAME[name] for name in names] or filter(where, MODELS)
    return pytest.mark.parametrize("entry", list(chosen), ids=str)
