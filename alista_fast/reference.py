"""Each op of `alista_fast.functional` in plain torch, with the same signature.

These run on any device and have derivatives of every order. The formulas themselves are in
`alista_fast._ops.specification`.
"""

from functools import partial

from alista_fast._ops import classical, conv, layers

alista = partial(layers.alista, engine="reference")
adaptive_alista = partial(layers.adaptive_alista, engine="reference")
conv_alista = partial(conv.conv_alista, engine="reference")
conv_analysis = conv.conv_analysis
conv_synthesis = conv.conv_synthesis
ista = partial(classical.ista, engine="reference")
fista = partial(classical.fista, engine="reference")
lasso = partial(classical.lasso, engine="reference")
