"""The layers as differentiable functions, on the fused kernels."""

from alista_fast._ops.layers import adaptive_alista, alista

__all__ = ["adaptive_alista", "alista"]
