"""The layers as differentiable functions, on the fused kernels."""

from alista_fast._ops.classical import fista, ista, lasso
from alista_fast._ops.conv import conv_alista, conv_analysis, conv_synthesis
from alista_fast._ops.layers import adaptive_alista, alista

__all__ = [
    "adaptive_alista",
    "alista",
    "conv_alista",
    "conv_analysis",
    "conv_synthesis",
    "fista",
    "ista",
    "lasso",
]
