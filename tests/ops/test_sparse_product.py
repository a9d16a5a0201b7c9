"""The product that skips the zeros of its codes, against the dense one in float64."""

import pytest
import torch

from alista_fast._ops import sparse_product
from alista_fast._ops.sparse_product import minus_product, skipping_zeros

# One tile and panel; ragged ends in each direction; more rows than a tile holds.
SHAPES = [(8, 64, 64), (19, 301, 67), (530, 70, 131), (9, 513, 290)]
on_cpus = pytest.mark.backends("cpu")


def factors(batch, inner, width, density=0.15, dtype=torch.float64):
    generator = torch.Generator().manual_seed(batch)
    shapes = (batch, inner), (inner, width), (batch, width)
    x, matrix, start = (torch.randn(shape, generator=generator, dtype=dtype) for shape in shapes)
    x *= torch.rand(batch, inner, generator=generator) < density
    x[1], x[2] = 0, x[2] + (density < 1)
    return x, matrix, start


@pytest.fixture
def kernel_alone(monkeypatch):
    monkeypatch.delattr(sparse_product, "exact_minus_product")


@on_cpus
@pytest.mark.parametrize("layout", ["rows", "columns", "strided"])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_the_kernel(backend, kernel_alone, shape, dtype, layout):
    x, matrix, start = factors(*shape, dtype=dtype)
    if layout == "columns":
        matrix = matrix.T.contiguous().T
    elif layout == "strided":
        matrix = matrix.repeat_interleave(2, dim=1)[:, ::2]
    product = x.double() @ matrix.double()
    bound = 16 * torch.finfo(dtype).eps * (x.abs() @ matrix.abs() + start.abs())
    assert ((skipping_zeros(x, matrix, start) - (start - product)).abs() <= bound).all()
    assert ((skipping_zeros(x, matrix) + product).abs() <= bound).all()


@on_cpus
def test_the_thread_count_changes_no_bit(backend, kernel_alone, set_threads):
    given = factors(*SHAPES[2], dtype=torch.float32)
    found = []
    for threads in (1, 2, 3):
        set_threads(threads)
        found.append(skipping_zeros(*given))
    assert all(torch.equal(product, found[0]) for product in found)


@on_cpus
def test_a_nan_spoils_its_own_row_alone(backend, kernel_alone):
    x, matrix, start = factors(*SHAPES[1])
    wanted = skipping_zeros(x, matrix, start)
    x[4, -1], wanted[4] = torch.nan, torch.nan
    found = skipping_zeros(x, matrix, start)
    torch.testing.assert_close(found, wanted, rtol=0, atol=0, equal_nan=True)


@pytest.mark.backends("fastest", "emulator-reverse", "cuda")
@pytest.mark.parametrize("dtype", [torch.float64, torch.complex128])
@pytest.mark.parametrize("density", [0.15, 1])
def test_the_gradients(backend, density, dtype):
    given = [t.to(backend.device).requires_grad_() for t in factors(70, 80, 65, density, dtype)]
    x, matrix, start = given
    found, wanted = (
        (out, *torch.autograd.grad(out.abs().sin().sum(), given))
        for out in (minus_product(*given), start - x @ matrix)
    )
    torch.testing.assert_close(found, wanted, rtol=0, atol=1e-11)


def test_many_nan_signals_change_no_bit_of_the_others():
    x, matrix, start = factors(*SHAPES[1])
    wanted = skipping_zeros(x, matrix, start)
    x[8:] = torch.nan
    assert torch.equal(skipping_zeros(x, matrix, start)[:8], wanted[:8])
