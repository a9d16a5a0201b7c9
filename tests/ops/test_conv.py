"""The table of convolutional cases on every backend, and the reference against SciPy."""

import math
from dataclasses import dataclass

import numpy as np
import pytest
import scipy.signal
import torch
from torch.testing import assert_close

import alista_fast as af

ONE_OF_EACH = ("fastest", "emulator-reverse", "cuda")


@dataclass(frozen=True)
class Case:
    name: str
    size: tuple[int, ...] = (6, 9)
    filter: tuple[int, ...] = (3, 3)
    M: int = 5
    C: int = 1
    K: int = 3
    batch: tuple[int, ...] = (2,)
    threshold: float = 0.3
    plain: bool = False  # soft, with one step size and threshold for each layer
    untied: bool = False

    def __str__(self):
        return self.name

    def tensors(self, dtype=torch.float64, device="cpu"):
        generator = torch.Generator().manual_seed(self.M)

        def normal(*shape):
            return torch.randn(shape, generator=generator, dtype=torch.float64)

        def uniform(low, high, *shape):
            return low + (high - low) * torch.rand(shape, generator=generator, dtype=torch.float64)

        bank, taps = (self.M, self.C, *self.filter), self.C * math.prod(self.filter)
        scalars = (self.K,) if self.plain else (self.K, self.M)
        step = self.M**-0.5
        found = {
            "images": normal(*self.batch, self.C, *self.size),
            "filters": normal(*[self.K] * self.untied, *bank) / taps**0.5,
            "weights": normal(*[self.K] * self.untied, *bank) / taps**0.5,
            "gamma": step * uniform(0.5, 1, *scalars),
            "theta": step * self.threshold * uniform(0.5, 1.5, *scalars),
        }
        if not self.plain:
            found |= {"slope": uniform(1.1, 3, *scalars), "scale": uniform(0.5, 2, *self.batch)}
        return {name: tensor.to(device, dtype) for name, tensor in found.items()}


CASES = [
    Case("soft", plain=True),
    Case("firm"),
    Case("one-layer", K=1),
    Case("untied", untied=True),
    Case("even-and-oblong", filter=(2, 5)),
    Case("channels", C=3, filter=(4, 3), K=2),
    Case("paper", M=64, filter=(7, 7), size=(3, 4), K=2, batch=(1,)),
    Case("many-maps", M=83, filter=(1, 2), K=2),
    Case("one-map", M=1, filter=(1, 1)),
    Case("wide-filters", M=2, filter=(9, 11), K=2),
    Case("one-pixel", size=(1, 1)),
    Case("one-column", size=(17, 1)),
    Case("several-spans", size=(67, 70), M=3, filter=(3, 2), K=2),
    Case("trace", size=(3203,), filter=(19,), M=3, C=2, K=2, batch=()),
    Case("batch-axes", batch=(2, 1, 3)),
    Case("more-images-than-shares", batch=(259,), size=(1, 2), M=1, filter=(2, 2), K=1),
    Case("no-images", batch=(0,)),
    Case("empty-support", threshold=100),
    Case("full-support", threshold=0, plain=True),
]
FIRM = CASES[1]


def with_gradients(op, tensors, reconstruct):
    """The output, and the gradients of a fixed, uneven sum of it."""
    leaves = {name: tensor.detach().requires_grad_() for name, tensor in tensors.items()}
    output = op(**leaves, reconstruct=reconstruct)
    cotangent = torch.arange(output.numel(), dtype=torch.float64).cos().view(output.shape)
    found = torch.autograd.grad(
        output, [*leaves.values()], cotangent.to(output), materialize_grads=True
    )
    return {"output": output.detach()} | dict(zip(leaves, found, strict=True))


def on_cpu(results):
    return {name: tensor.to("cpu", torch.float64) for name, tensor in results.items()}


@pytest.mark.backends("cpu", "emulator-reverse", "cuda")
@pytest.mark.parametrize("reconstruct", [False, True])
@pytest.mark.parametrize("case", CASES, ids=str)
def test_matches_the_reference(case, reconstruct, backend):
    found = with_gradients(
        af.functional.conv_alista, case.tensors(device=backend.device), reconstruct
    )
    expected = with_gradients(af.reference.conv_alista, case.tensors(), reconstruct)
    assert_close(on_cpu(found), expected, rtol=1e-10, atol=1e-10)


@pytest.mark.backends("cpu", "emulator-forward", "cuda")
@pytest.mark.parametrize("case", CASES[:12], ids=str)
def test_single_precision(case, backend):
    tensors = case.tensors(torch.float32, backend.device)
    found = on_cpu(with_gradients(af.functional.conv_alista, tensors, True))
    for name, expected in with_gradients(af.reference.conv_alista, on_cpu(tensors), True).items():
        assert_close(found[name], expected, rtol=0, atol=2e-5 * float(expected.abs().max()))


def test_reference_follows_the_formula():
    tensors = Case("oblong", filter=(2, 3), C=2, batch=()).tensors()
    b, D, W, gamma, theta, slope, scale = (tensor.numpy() for tensor in tensors.values())

    x = np.zeros((5, 7, 11))
    for k in range(3):
        r = b - [scipy.signal.correlate(x, D[:, c], "valid")[0] for c in range(2)]
        u = np.array([sum(map(scipy.signal.convolve, r, w)) for w in W])
        z = x + gamma[k, :, None, None] * u
        ramp = slope[k, :, None, None] * (abs(z) - scale * theta[k, :, None, None])
        x = np.sign(z) * np.clip(ramp, 0, abs(z))
    assert 0.2 < (x != 0).mean() < 0.9
    np.testing.assert_allclose(af.reference.conv_alista(**tensors), x, atol=1e-12)


@pytest.mark.backends(*ONE_OF_EACH)
@pytest.mark.parametrize("case", [CASES[i] for i in (4, 5, 9, 10, 13)], ids=str)
def test_synthesis_and_analysis_are_adjoint(case, backend):
    b, D, W, *_ = case.tensors(device=backend.device).values()
    x, y = af.functional.conv_analysis(b, W), b.flip(-1).cos()
    inner = (af.functional.conv_synthesis(x, D) * y).sum()
    assert_close((x * af.functional.conv_analysis(y, D)).sum(), inner)
    # With no threshold, one layer of the kernels is an analysis and then a synthesis.
    step = b.new_ones(1)
    there = af.functional.conv_alista(b, D, W, step, 0 * step, reconstruct=True)
    back = af.functional.conv_alista(y, W, D, step, 0 * step, reconstruct=True)
    assert_close(((there * y).sum(), (b * back).sum()), (inner, inner))


@pytest.mark.backends("cpu")
def test_bits_do_not_depend_on_the_threads(backend):
    tensors = Case("spans", size=(70, 90), batch=(5,), K=2).tensors(torch.float32)
    before, results = torch.get_num_threads(), []
    try:
        for threads in (1, 3):
            torch.set_num_threads(threads)
            results.append(with_gradients(af.functional.conv_alista, tensors, True))
    finally:
        torch.set_num_threads(before)
    assert_close(*results, rtol=0, atol=0)


@pytest.mark.parametrize("reconstruct", [False, True])
@pytest.mark.parametrize("bad", [math.nan, math.inf])
def test_an_image_does_not_depend_on_its_batch(bad, reconstruct, backend):
    tensors = Case("three", batch=(3,), K=2).tensors(torch.float32, backend.device)
    tensors["images"][1, 0, 2, 3] = bad
    together = with_gradients(af.functional.conv_alista, tensors, reconstruct)
    assert together["output"][1].isnan().all()
    assert af.reference.conv_alista(**tensors, reconstruct=reconstruct)[1].isnan().all()
    assert together["images"][[0, 2]].isfinite().all()
    for i in (0, 2):
        alone = tensors | {"images": tensors["images"][i], "scale": tensors["scale"][i]}
        found = af.functional.conv_alista(**alone, reconstruct=reconstruct)
        assert torch.equal(found, together["output"][i])


@pytest.mark.backends(*ONE_OF_EACH)
@pytest.mark.parametrize("name", ["theta", "slope"])
def test_bad_rule_is_an_error_or_nan(name, backend):
    tensors = FIRM.tensors(device=backend.device)
    tensors[name][-1, 2] = -1
    if backend.is_emulator or backend.name == "cuda":
        assert af.functional.conv_alista(**tensors)[:, 2].isnan().all()
    else:
        with pytest.raises(ValueError, match=f"{name} must"):
            af.functional.conv_alista(**tensors)


@pytest.mark.backends(*ONE_OF_EACH)
def test_strides_do_not_matter(backend):
    tensors = FIRM.tensors(device=backend.device)
    strided = {name: torch.stack([t, t], -1)[..., 1] for name, t in tensors.items()}
    strided["images"] = tensors["images"].mT.contiguous().mT
    found, expected = (
        with_gradients(af.functional.conv_alista, t, True) for t in (strided, tensors)
    )
    assert_close(found, expected, rtol=1e-14, atol=1e-14)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"images": torch.zeros(2, 6, 9, 1).double()}, r"\(2, 6, 9, 1\).*\(\.\.\., 1, H, W\)"),
        ({"images": torch.zeros(2, 1, 0, 9).double()}, "positive sides"),
        ({"images": torch.zeros(2, 1, 6, 9).cdouble()}, "images has dtype torch.complex128"),
        ({"filters": torch.zeros(5, 9)}, r"filters has shape \(5, 9\)"),
        ({"filters": torch.full((5, 1, 3, 3), math.nan).double()}, "filters hold NaN"),
        ({"weights": torch.zeros(5, 1, 3, 2)}, r"weights has shape \(5, 1, 3, 2\)"),
        ({"theta": torch.zeros(4)}, r"theta has shape \(4,\), but must have \(3,\)"),
        ({"gamma": torch.zeros(0)}, "gamma has shape"),
        ({"scale": torch.zeros(3)}, r"scale has shape \(3,\), but must have \(2,\)"),
        ({"engine": "stepwise"}, "engine is 'stepwise'"),
    ],
)
def test_errors_name_the_cause(change, message):
    with pytest.raises((ValueError, TypeError), match=message):
        af.functional.conv_alista(**FIRM.tensors() | change)


@pytest.mark.parametrize("reconstruct", [False, True])
def test_opcheck(reconstruct):
    images, filters, weights, _, theta, slope, _ = CASES[3].tensors(torch.float32).values()
    tensors = [t.requires_grad_() for t in (images, filters, weights, theta.repeat(2, 1, 1), slope)]
    results = torch.library.opcheck(torch.ops.alista_fast.conv.default, (*tensors, reconstruct))
    assert set(results.values()) == {"SUCCESS"}
