"""Every model and op as a layer of somebody's network, from (B, N) signals to real values."""

import pytest
import torch

import alista_fast as af
from tests.decoders import WAYS, Way
from tests.models.table import N, dictionary, sparse_codes
from tests.ops.cases import as_operator

LAYERS = 2


def convolving(D, layers):
    filters, steps = D[:4, :3].T.reshape(3, 1, 2, 2), D.new_full((layers,), 0.2)
    given = filters, af.conv_weights(filters), steps, steps / 4
    return lambda b: af.functional.conv_alista(b.unflatten(-1, (1, 3, 4)), *given).flatten(-3)


def convolutional_model(D, layers, **options):
    model = af.ConvALISTA(D[:4, :3].T.reshape(3, 1, 2, 2), layers, **options)
    return torch.nn.Sequential(torch.nn.Unflatten(-1, (1, 3, 4)), model, torch.nn.Flatten(-3))


def with_a_dictionary_each(D, layers):
    model = af.AdaptiveALISTA(D, layers)
    return lambda b: model(b, D + 0.05 * b.detach()[..., None])


ALL = [
    *(way for way in WAYS if way.name not in ("op-alista-stepwise", "op-adaptive-reference")),
    Way("adaptive-complex", lambda D, K: af.AdaptiveALISTA(D + 1j * D.flip(0), K)),
    Way("adaptive-groups", lambda D, K: af.AdaptiveALISTA(D, K, True, 2)),
    Way("adaptive-operator", lambda D, K: af.AdaptiveALISTA(as_operator(D), K)),
    Way("adaptive-observed", with_a_dictionary_each),
    Way("op-conv", convolving),
    Way("conv", convolutional_model),
    Way("conv-learned", lambda D, K: convolutional_model(D, K, learn_filters=True)),
]
WITHOUT_GRADIENT = ("solve",)


class Layer(torch.nn.Module):
    def __init__(self, way, device="cpu", dtype=torch.float32):
        super().__init__()
        self.decode = way.make(dictionary(dtype=dtype).to(device), LAYERS)

    def forward(self, b):
        x = self.decode(b)
        return x.real + 2 * x.imag if x.is_complex() else x


def layers(*names, without=()):
    """Runs a test, as `way`, on the named layers, or on all whose names do not start so."""
    chosen = [w for w in ALL if (w.name in names or not names) and not w.name.startswith(without)]
    assert len(chosen) >= len(names)
    return pytest.mark.parametrize("way", chosen, ids=str)


def signals(*batch, dtype=torch.float32):
    noise = torch.randn(*batch, N, generator=torch.Generator().manual_seed(2), dtype=dtype)
    return sparse_codes(batch, dtype=dtype) @ dictionary(dtype=dtype).T + 0.05 * noise


def results(function, b, parameters=()):
    """The output and, if it has any, its gradients."""
    b = b.detach().requires_grad_()
    x = function(b)
    if not x.requires_grad:
        return x, ()
    return x, torch.autograd.grad(x.sin().sum(), [b, *parameters], materialize_grads=True)
