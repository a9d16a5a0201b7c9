"""Fast learned sparse recovery with ALISTA."""

from .theory import recovery_guarantee
from .weights import analytic_weights, coherence, conv_weights

__all__ = [
    "analytic_weights",
    "coherence",
    "conv_weights",
    "recovery_guarantee",
]
