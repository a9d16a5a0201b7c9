"""The analytic weights W̃ of a dictionary or a filter bank, for NumPy, CuPy and torch.

`analytic_weights` and `conv_weights` check their input. `frobenius_weights` and `toeplitz_weights`
are the same solvers without the checks, for use inside a model's forward pass.
"""

from .checked import analytic_weights, coherence, conv_weights
from .frobenius import frobenius_weights
from .toeplitz import toeplitz_weights

__all__ = ["analytic_weights", "coherence", "conv_weights", "frobenius_weights", "toeplitz_weights"]
