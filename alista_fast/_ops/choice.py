"""Which engine runs a problem. The choice rests on shapes, never on the signals' values."""

from typing import Literal, NamedTuple, get_args

import torch
from torch import Tensor

from alista_fast._ops import native
from alista_fast._ops.matrices import Matrices
from alista_fast._ops.registration import is_exporting_to_onnx

Engine = Literal["auto", "fused", "stepwise", "reference"]

_MOST_GRAM_BYTES = 2**29
_TYPICAL_BATCH = 256  # Stands in while compiling, so that one graph serves every batch size.


class _Speeds(NamedTuple):
    """Rough costs in nanoseconds. Only their ratios matter."""

    multiply_add: float  # in a large float32 library product
    reads: tuple[tuple[float, float], ...]  # (bytes up to, cost of a byte) for each cache level
    layer: float  # the calls and launches of one stepwise layer
    entry: float  # in one elementwise pass by torch


_CPU = _Speeds(0.011, ((2**21, 0.004), (2**25, 0.008), (float("inf"), 0.03)), 40_000, 0.4)
_CUDA = _Speeds(0.00005, ((2**25, 0.0002), (float("inf"), 0.0004)), 80_000, 0.003)


def check_engine(engine: str) -> None:
    """Raises unless `engine` names one."""
    if engine not in get_args(Engine):
        raise ValueError(f"engine is {engine!r}, but must be one of {get_args(Engine)}")


def gram_fits(D: Tensor) -> bool:
    """Whether G is small enough to keep."""
    return _gram_bytes(D) <= _MOST_GRAM_BYTES


def needs_reference(b: Tensor, engine: Engine) -> bool:
    """Whether plain torch must do the work."""
    if engine == "reference" or not native.has_kernels(b):
        return True
    return is_exporting_to_onnx()


def gram_is_cheaper(matrices: Matrices) -> bool:
    """Whether a stepwise layer should multiply by G, not by D and then W."""
    D, W = matrices.D, matrices.W
    if matrices.fused is None or matrices.wide or D.is_complex():
        return False
    return D.shape[1] <= 2 * D.shape[0] and not (D.requires_grad or W.requires_grad)


def prefers_fused(b: Tensor, matrices: Matrices, layers: int, passes: int = 0) -> bool:
    """Whether the fused engine should beat a stepwise one that adds `passes` over the codes."""
    D = matrices.D
    ready = matrices.fused is not None
    if not ready and not gram_fits(D):
        return False
    speeds = _CUDA if b.is_cuda else _CPU
    batch = _TYPICAL_BATCH if torch.compiler.is_compiling() else b.shape[0]
    measurements, atoms = D.shape
    gram_bytes, matrix_bytes = _gram_bytes(D), measurements * atoms * D.element_size()
    product = matrix_bytes * speeds.multiply_add / (2 if D.is_complex() else 4)

    fused = batch * (product + layers * matrices.density * _reading(gram_bytes, speeds))
    if not ready:
        fused += atoms * product * 2 + 4 * _reading(gram_bytes, speeds)
    products = max(2 * batch * product, _reading(2 * matrix_bytes, speeds))
    stepwise = layers * (speeds.layer + products + passes * batch * atoms * speeds.entry)
    return fused <= stepwise


def _gram_bytes(D: Tensor) -> int:
    return D.shape[1] ** 2 * D.element_size() * (2 if D.is_complex() else 1)


def _reading(size: int, speeds: _Speeds) -> float:
    for limit, cost in speeds.reads:
        if size <= limit:
            return size * cost
    raise AssertionError("the last level has no limit")
