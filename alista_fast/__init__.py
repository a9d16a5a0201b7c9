"""Fast learned sparse recovery with ALISTA."""

from alista_fast import functional, reference

from .theory import recovery_guarantee
from .weights import analytic_weights, coherence, conv_weights

__all__ = [
    "analytic_weights",
    "coherence",
    "conv_weights",
    "functional",
    "recovery_guarantee",
    "reference",
]
