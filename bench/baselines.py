"""Both layers as a careful author would write them in plain torch.

Whatever is constant is prepared once, each layer is one `addmm` with G = DᵀW, the first layer
skips it, and nothing guards against odd input. `as_baseline` turns a model into one of these.
"""

import torch
from torch import nn

import alista_fast as af


class PlainLayers(nn.Module):
    def __init__(self, model, names):
        super().__init__()
        stages, self.inverse_norms = model.dictionary.matrices()
        self.firsts = {stage.first_layer: i for i, stage in enumerate(model.dictionary.stages)}
        weights = [stage.W.conj().resolve_conj().contiguous() for stage in stages]
        self.matrices = [(W, stages[0].D.T @ W) for W in weights]
        # One tensor for each scalar, so that every layer compiles to the same kernel.
        layers = zip(*(getattr(model, name).detach() for name in names), strict=True)
        self.scalars = [[nn.Parameter(value.clone()) for value in layer] for layer in layers]
        self.flat = nn.ParameterList(value for layer in self.scalars for value in layer)

    def forward(self, b, matrices=None):
        """`matrices` replaces each stage's W and G."""
        x = previous = None
        for k, scalars in enumerate(self.scalars):
            if k in self.firsts:
                W, gram = (matrices or self.matrices)[self.firsts[k]]
                c = b @ W
            u = c if x is None else torch.addmm(c, x, gram, alpha=-1)
            x, previous = self.layer(k, x, previous, u, *scalars), x
        return x if self.inverse_norms is None else x * self.inverse_norms


class PlainALISTA(PlainLayers):
    def __init__(self, model):
        super().__init__(model, ("gamma", "theta"))
        self.support = model.support.tolist()

    def layer(self, k, x, previous, u, gamma, theta):
        z = gamma * u if x is None else torch.addcmul(x, gamma, u)
        size = z.detach().abs()
        largest = size.topk(self.support[k] + 1, sorted=False).values
        cutoff = torch.maximum(largest.amin(-1, keepdim=True), theta.detach())
        shrunk = (
            z.sgn() * (z.abs() - theta).relu() if z.is_complex() else z - z.clamp(-theta, theta)
        )
        return torch.where(size > cutoff, z, shrunk)


class PlainAdaptive(PlainLayers):
    def __init__(self, model):
        super().__init__(model, ("gamma", "beta", "c", "s"))
        self.atom_weight = model.atom_weight

    def layer(self, k, x, previous, u, gamma, beta, c, s):
        if x is None:
            z = gamma * u
        else:
            y = (
                x * (1 + beta)
                if previous is None
                else torch.lerp(previous, x, (1 + beta).to(x.dtype))
            )
            z = torch.addcmul(y, gamma, u)
        theta = c * u.shape[-1] ** -0.5 * torch.linalg.vector_norm(u, dim=-1, keepdim=True)
        if self.atom_weight is not None:
            theta = theta * self.atom_weight
        size = z.abs()
        return z.sgn() * torch.minimum(size, s * (size - theta).relu())


def as_baseline(model, kind):
    """The model's computation in "eager" or "compiled" torch, or else the model itself."""
    if kind not in ("eager", "compiled"):
        return model
    plain = PlainALISTA(model) if isinstance(model, af.ALISTA) else PlainAdaptive(model)
    if kind == "eager":
        return plain
    torch.compiler.reset()  # Each shape gets a graph of its own, however many came before.
    return torch.compile(plain, fullgraph=True, dynamic=False)
