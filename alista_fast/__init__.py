"""Fast learned sparse recovery: ALISTA on fused CPU and CUDA kernels."""

from alista_fast import functional, reference
from alista_fast._ops.operators import LinearOperator
from alista_fast.classical import ConvergenceWarning, LassoInfo, fista, ista, lasso
from alista_fast.models.adaptive import AdaptiveALISTA
from alista_fast.models.alista import ALISTA
from alista_fast.models.conv import ConvALISTA
from alista_fast.models.conv_filters import dct_filters
from alista_fast.models.learned import LISTA, LISTACP, LISTACPSS, TiLISTA
from alista_fast.models.robust import RobustALISTA
from alista_fast.models.solving import SolveInfo
from alista_fast.storage.loading import load
from alista_fast.theory import recovery_guarantee
from alista_fast.training.fit import fit
from alista_fast.training.verdict import FitWarning
from alista_fast.weights import analytic_weights, coherence, conv_weights

__all__ = [
    "ALISTA",
    "LISTA",
    "LISTACP",
    "LISTACPSS",
    "AdaptiveALISTA",
    "ConvALISTA",
    "ConvergenceWarning",
    "FitWarning",
    "LassoInfo",
    "LinearOperator",
    "RobustALISTA",
    "SolveInfo",
    "TiLISTA",
    "analytic_weights",
    "coherence",
    "conv_weights",
    "dct_filters",
    "fista",
    "fit",
    "functional",
    "ista",
    "lasso",
    "load",
    "recovery_guarantee",
    "reference",
]
