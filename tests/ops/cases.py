"""The table of cases that every backend and engine must pass."""

from contextlib import contextmanager
from dataclasses import dataclass
from unittest import mock

import torch

import alista_fast as af
from alista_fast._ops import engines


@dataclass(frozen=True)
class Case:
    name: str
    op: str = "alista"
    N: int = 11
    M: int = 21
    K: int = 3
    batch: tuple[int, ...] = (3,)
    threshold: float = 0.15
    support: tuple[int, ...] | None = None
    per_atom: bool = False
    started: bool = False
    tied: bool = False  # every atom comes twice, so every magnitude does too
    complex: bool = False
    nonnegative: bool = False
    group_size: int = 1
    stacked: tuple[tuple[str, tuple[int, ...]], ...] = ()  # the leading axes of D or W
    operator: bool = False  # whether the op gets D and W as LinearOperators

    def __str__(self):
        return self.name

    def tensors(self, dtype=torch.float64, device="cpu"):
        """The op's differentiable arguments. They are the same numbers in either precision."""
        generator = torch.Generator().manual_seed(self.N * 1000 + self.M)
        kind = torch.complex128 if self.complex else torch.float64

        def normal(*shape):
            return torch.randn(shape, generator=generator, dtype=kind)

        def uniform(low, high, *shape):
            return low + (high - low) * torch.rand(shape, generator=generator, dtype=torch.float64)

        def sparse():
            return normal(*self.batch, self.M) * (uniform(0, 1, *self.batch, self.M) < 0.25)

        D = normal(self.N, self.M) / self.N**0.5
        # W differs from D, so that G is not symmetric and a transposed read shows.
        W = D + 0.2 * normal(self.N, self.M) / self.N**0.5
        if self.tied:
            D, W = (matrix[:, : self.M // 2].repeat(1, 2) for matrix in (D, W))
        thresholds = self.threshold * uniform(0.5, 1.5, self.K, *[self.M] * self.per_atom)
        found = {"b": sparse() @ D.T + 0.1 * normal(*self.batch, self.N), "D": D, "W": W}
        for name, axes in self.stacked:
            found[name] = found[name] + 0.1 * normal(*axes, self.N, self.M) / self.N**0.5
        found["gamma"] = uniform(0.3, 0.6, self.K) * min(1, 2 * self.N / self.M)
        if self.op == "alista":
            found["theta"] = thresholds
            found |= {"x0": sparse()} if self.started else {}
        else:
            found |= {"beta": uniform(0.1, 0.4, self.K), "c": 3 * thresholds}
            found["s"] = uniform(1.2, 2, self.K)
            found |= {"x": sparse(), "previous": sparse()} if self.started else {}
        if self.tied:  # With so few bits nothing is rounded, in any order of summation.
            found = {name: (4 * tensor).round() / 4 for name, tensor in found.items()}
        return {name: convert(tensor, dtype).to(device) for name, tensor in found.items()}

    def run(self, tensors, engine, layers=slice(None)):
        """The outputs, as a tuple, of some of the layers."""
        arguments = dict(tensors)
        for name in {"gamma", "theta", "beta", "c", "s"} & set(arguments):
            arguments[name] = arguments[name][layers]
        if self.support:
            arguments["support"] = self.support[layers]
        if "x" in arguments:
            arguments["start"] = arguments.pop("x"), arguments.pop("previous")
        arguments |= {"nonnegative": self.nonnegative, "group_size": self.group_size}
        if self.operator and engine != "reference":
            arguments |= {name: as_operator(arguments[name]) for name in ("D", "W")}
        if engine == "fused" and (self.operator or self.stacked):
            engine = "auto"  # There is no one G.
        if engine == "reference":
            result = getattr(af.reference, self.op)(**arguments)
        else:
            with forced(engine) as name:
                result = getattr(af.functional, self.op)(**arguments, engine=name)
        return result if isinstance(result, tuple) else (result,)


@contextmanager
def forced(form):
    """Gives the engine to name. Only "auto" takes the factored form, and never for a tall D."""

    def choose(b, matrices, *_):
        return "factored" if b.shape[1] <= matrices.D.shape[1] else "fused"

    if form != "factored":
        yield form
        return
    with mock.patch.object(engines, "choose_form", choose):
        yield "auto"


def as_operator(matrix):
    return af.LinearOperator(
        lambda x: x @ matrix.T,
        lambda r: r @ matrix.conj(),
        matrix.shape,
        dtype=matrix.dtype,
        device=matrix.device,
    )


def convert(tensor, precision):
    return tensor.to(precision.to_complex() if tensor.is_complex() else precision)


def adaptive(name, **settings):
    return Case(f"adaptive-{name}", op="adaptive_alista", **settings)


CASES = [
    Case("soft"),
    Case("selection", support=(1, 3, 6)),
    Case("one-atom", N=4, M=1, support=(0, 1, 0), threshold=0.01),
    Case("one-measurement", N=1, M=5, support=(1, 1, 2), threshold=0.005),
    Case("one-layer", K=1, support=(2,)),
    Case("many-layers", N=6, M=9, K=67, batch=(1,), threshold=0.02),
    Case("whole-vectors", N=16, M=64, support=(2, 5, 9)),
    Case("several-panels", N=67, M=301, support=(4, 20, 45), batch=(2,)),
    Case("beyond-shared-memory", N=9, M=1603, K=2, support=(7, 90), batch=(2,), threshold=0.01),
    Case("many-signals", N=19, M=70, K=2, support=(2, 5), batch=(67,)),
    Case("batch-axes", batch=(2, 1, 3), support=(1, 2, 3)),
    Case("vector", batch=(), support=(1, 2, 3)),
    Case("no-signals", batch=(0,), support=(1, 2, 3)),
    Case("ties", M=32, support=(1, 4, 7), tied=True),
    Case("empty-support", threshold=100, support=(1, 2, 3)),
    Case("full-support", threshold=0, support=(0, 5, 21)),
    Case("per-atom", per_atom=True, support=(2, 5, 9), threshold=0.4),
    Case("started", started=True, support=(1, 3, 6)),
    Case("nonnegative", nonnegative=True, support=(1, 2, 3)),
    Case("groups", group_size=3, support=(1, 2, 7), threshold=0.4, started=True),
    Case("complex", complex=True, support=(1, 3, 6), per_atom=True, started=True),
    Case("each-dictionary", stacked=(("D", (3,)), ("W", (3,))), support=(1, 3, 6)),
    Case("shared-dictionaries", batch=(2, 3), stacked=(("D", (2, 1)), ("W", (2, 3)))),
    Case("no-dictionaries-no-signals", batch=(0,), stacked=(("D", (0,)), ("W", (0,)))),
    Case("operator", operator=True, support=(1, 3, 6), started=True),
    adaptive("each-weights", stacked=(("W", (3,)),), complex=True),
    adaptive("operator", operator=True, complex=True, group_size=3, threshold=0.25),
    adaptive("operator-no-signals", operator=True, batch=(0,)),
    adaptive("plain"),
    adaptive("one-atom", N=4, M=1, threshold=0.05),
    adaptive("several-panels", N=131, M=260, batch=(2,)),
    adaptive("beyond-shared-memory", N=9, M=1600, K=2, batch=(2,), threshold=0.005),
    adaptive("many-signals", batch=(3, 7)),
    adaptive("no-signals", batch=(2, 0), complex=True),
    adaptive("empty-support", threshold=100),
    adaptive("full-support", threshold=0),
    adaptive("per-atom", per_atom=True),
    adaptive("started", started=True),
    adaptive("nonnegative", nonnegative=True, started=True),
    adaptive("groups", M=35, group_size=5, threshold=0.25, per_atom=True),
    adaptive("nonnegative-groups", M=24, group_size=4, nonnegative=True),
    adaptive("complex", complex=True, started=True),
    adaptive("complex-groups", complex=True, group_size=3, threshold=0.25),
]
BY_NAME = {case.name: case for case in CASES}
ENGINES = ("fused", "stepwise")
FORMS = (*ENGINES, "factored")
