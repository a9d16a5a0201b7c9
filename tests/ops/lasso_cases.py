"""The table of lasso problems, and the optimality conditions that judge any answer to them."""

from dataclasses import dataclass

import pytest
import torch

from tests.ops.cases import convert


@dataclass(frozen=True)
class LassoCase:
    name: str
    N: int = 11
    M: int = 21
    batch: int = 3
    penalty: float = 0.2
    varies: str = ""  # "s" over signals and "a" over atoms
    complex: bool = False
    nonnegative: bool = False
    group_size: int = 1

    def __str__(self):
        return self.name

    @property
    def options(self):
        return {"nonnegative": self.nonnegative, "group_size": self.group_size}

    def tensors(self, dtype=torch.float64, device="cpu"):
        """b, D and the penalty. The atoms' norms differ."""
        generator = torch.Generator().manual_seed(self.N * 1000 + self.M)
        kind = torch.complex128 if self.complex else torch.float64

        def about_one(*shape):
            return 0.5 + torch.rand(shape, generator=generator, dtype=torch.float64)

        D = torch.randn(self.N, self.M, generator=generator, dtype=kind) / self.N**0.5
        b = torch.randn(self.batch, self.N, generator=generator, dtype=kind)
        groups = self.M // self.group_size
        penalty = self.penalty * about_one(
            self.batch if "s" in self.varies else 1, groups if "a" in self.varies else 1
        )
        if "a" in self.varies:
            penalty = penalty.repeat_interleave(self.group_size, dim=1)
        return [convert(t, dtype).to(device) for t in (b, D * about_one(self.M), penalty)]

    def violation(self, x, b, D, penalty):
        """How far the correlations are from the penalty's subdifferential, at worst."""
        x, b, D, penalty = (convert(t.cpu(), torch.float64) for t in (x, b, D, penalty))
        u = (b - x @ D.T) @ D.conj()
        if self.nonnegative:
            assert (x >= 0).all()
            u = torch.where(x > 0, u, u.relu())
        x, u, penalty = (
            t.expand(x.shape).unflatten(-1, (-1, self.group_size)) for t in (x, u, penalty)
        )
        size, penalty = x.norm(dim=-1, keepdim=True), penalty[..., :1]
        active = (u - penalty * x / size).norm(dim=-1, keepdim=True)
        return torch.where(size > 0, active, u.norm(dim=-1, keepdim=True) - penalty).max()


LASSO_CASES = [
    LassoCase("plain"),
    LassoCase("one-atom", N=4, M=1, penalty=0.01),
    LassoCase("one-measurement", N=1, M=5, penalty=0.01),
    LassoCase("tall", N=70, M=9),
    LassoCase("whole-vectors", N=16, M=64, batch=2, penalty=0.8),
    LassoCase("several-panels", N=67, M=301, batch=1, penalty=2),
    LassoCase("beyond-shared-memory", N=40, M=1030, batch=1, penalty=2.5),
    LassoCase("many-signals", N=9, M=6, batch=23, varies="s"),
    LassoCase("per-atom", varies="a"),
    LassoCase("per-both", varies="sa"),
    LassoCase("nonnegative", nonnegative=True, varies="s"),
    LassoCase("groups", group_size=3, penalty=0.6, varies="a"),
    LassoCase("nonnegative-groups", M=24, group_size=4, nonnegative=True, penalty=0.6),
    LassoCase("complex", complex=True, penalty=0.5, varies="a"),
    LassoCase("complex-groups", complex=True, group_size=3, penalty=0.8, varies="s"),
    LassoCase("least-squares-tall", N=12, M=5, penalty=0),
    LassoCase("least-squares-wide", penalty=0, complex=True),
    LassoCase("nonnegative-least-squares", N=14, M=6, penalty=0, nonnegative=True),
]
BY_NAME = {case.name: case for case in LASSO_CASES}


def lasso_cases(*names):
    return pytest.mark.parametrize("case", [BY_NAME[n] for n in names] or LASSO_CASES, ids=str)
