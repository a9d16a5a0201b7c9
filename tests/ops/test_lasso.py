"""The lasso on every backend: its optimality conditions, its gap and its gradients."""

import pytest
import torch

import alista_fast as af
from tests.ops.lasso_cases import BY_NAME, lasso_cases

one_order = pytest.mark.backends("cpu", "emulator-reverse", "cuda")
on_each_device = pytest.mark.backends("fastest", "cuda")


def solved(case, tensors, **options):
    return af.functional.lasso(*tensors, **case.options, return_info=True, **options)


@one_order
@lasso_cases()
@pytest.mark.parametrize(("dtype", "bound"), [(torch.float32, 1e-3), (torch.float64, 1e-7)])
def test_the_kernel_meets_the_optimality_conditions(backend, case, dtype, bound):
    tensors = case.tensors(dtype, backend.device)
    x, info = solved(case, tensors, engine="fused")
    assert x.dtype == tensors[0].dtype
    assert info.converged.all()
    assert x.any()
    assert case.violation(x, *tensors) < bound


@on_each_device
@lasso_cases()
def test_the_stepwise_engine_meets_them_too(backend, case):
    tensors = case.tensors(device=backend.device)
    x, info = solved(case, tensors, engine="stepwise")
    assert info.converged.all()
    assert case.violation(x, *tensors) < 1e-7


@lasso_cases("plain", "per-both", "nonnegative-groups", "complex")
def test_the_kernel_takes_the_steps_of_the_reference(backend, case):
    options = {"max_steps": 14, "return_info": True} | case.options
    wanted, wanted_info = af.reference.lasso(*case.tensors(), **options)
    x, info = af.functional.lasso(*case.tensors(device=backend.device), **options, engine="fused")
    torch.testing.assert_close(x.cpu(), wanted, rtol=0, atol=1e-11)
    torch.testing.assert_close(info, wanted_info, rtol=0, atol=1e-10, check_device=False)


@one_order
@pytest.mark.parametrize("tolerance", [1e-1, 1e-3])
def test_the_gap_bounds_the_excess_of_the_objective(backend, tolerance):
    case = BY_NAME["per-both"]
    b, D, penalty = tensors = case.tensors(device=backend.device)

    def objective(x):
        return (b - x @ D.T).square().sum(-1) / 2 + (penalty * x.abs()).sum(-1)

    x, info = solved(case, tensors, tolerance=tolerance, engine="fused")
    excess = 1 - objective(af.reference.lasso(*tensors)) / objective(x)
    assert ((excess > 0) & (excess <= info.gap) & (info.gap <= tolerance)).all()


@one_order
@pytest.mark.parametrize("engine", ["fused", "stepwise"])
@pytest.mark.parametrize("fault", [torch.nan, torch.inf])
def test_a_signal_that_is_not_finite_affects_no_other(backend, engine, fault):
    case = BY_NAME["plain"]
    b, D, penalty = case.tensors(torch.float32, backend.device)
    clean, _ = solved(case, (b, D, penalty), engine=engine, tolerance=1e-3)
    b[1, 4] = fault
    x, info = solved(case, (b, D, penalty), engine=engine, tolerance=1e-3)
    assert x[1].isnan().all()
    assert torch.equal(x[::2], clean[::2])
    assert info.converged.tolist() == [True, False, True]


@on_each_device
@lasso_cases(
    "plain",
    "per-both",
    "nonnegative",
    "groups",
    "nonnegative-groups",
    "complex",
    "complex-groups",
    "least-squares-tall",
    "least-squares-wide",
    "nonnegative-least-squares",
)
def test_gradcheck(backend, case):
    b, D, penalty = case.tensors(device=backend.device)

    def run(b, D, log_factor):  # A group's penalties may only change together.
        factor = log_factor.exp().repeat_interleave(case.group_size, dim=1)
        return af.lasso(b, D, penalty * factor, **case.options, tolerance=0)

    log_factor = penalty.new_zeros(len(b), case.M // case.group_size)
    inputs = [t.requires_grad_() for t in (b, D, log_factor)]
    with torch.random.fork_rng():
        torch.manual_seed(0)
        assert torch.autograd.gradcheck(run, inputs, rtol=1e-5, fast_mode=True)


def test_only_the_reference_has_a_second_derivative():
    b, D, penalty = (t.requires_grad_() for t in BY_NAME["tall"].tensors())
    with torch.random.fork_rng():
        torch.manual_seed(0)
        assert torch.autograd.gradgradcheck(
            lambda *tensors: af.reference.lasso(*tensors, tolerance=0),
            (b, D, penalty),
            fast_mode=True,
        )
    (gradient,) = torch.autograd.grad(af.lasso(b, D, penalty).square().sum(), b, create_graph=True)
    with pytest.raises(RuntimeError, match="no second derivative"):
        gradient.sum().backward()


def test_an_empty_or_broken_signal_leaves_the_gradients_of_the_others():
    b, D, penalty = BY_NAME["plain"].tensors()

    def gradients(signals):
        leaves = [t.clone().requires_grad_() for t in (signals, D, penalty)]
        d_b, *shared = torch.autograd.grad(af.lasso(*leaves).sum(), leaves)
        return d_b[:3], *shared

    torch.testing.assert_close(gradients(torch.cat((b, 0 * b))), gradients(b))
    torch.testing.assert_close(gradients(torch.cat((b, b / 0)))[0], gradients(b)[0])


def test_the_gradient_through_an_atom_that_comes_twice():
    b, D, penalty = BY_NAME["plain"].tensors()
    b.requires_grad_()
    once, twice = (
        torch.autograd.grad((af.lasso(b, atoms, penalty) @ atoms.T).square().sum(), b)
        for atoms in (D, torch.cat((D, -D), dim=1))
    )
    torch.testing.assert_close(twice, once, rtol=0, atol=1e-6)


def test_under_torch_transforms():
    b, D, penalty = BY_NAME["many-signals"].tensors()

    def loss(b, D, penalty):
        return af.functional.lasso(b, D, penalty).square().sum()

    leaves = [t.clone().requires_grad_() for t in (b, D, penalty)]
    wanted = torch.autograd.grad(loss(*leaves), leaves)
    compiled = torch.compile(loss, fullgraph=True, backend="aot_eager")
    torch.testing.assert_close(torch.autograd.grad(compiled(*leaves), leaves), wanted)
    each = torch.vmap(torch.func.grad(loss), (0, None, 0))(b, D, penalty)
    torch.testing.assert_close(each, wanted[0])
    assert af.lasso(b.to("meta"), D.to("meta"), 0.1).shape == (len(b), D.shape[1])


def test_opcheck():
    b, D, penalty = BY_NAME["per-both"].tensors()
    options = 1, False, 1e-9, 1000, "auto", False
    torch.library.opcheck(torch.ops.alista_fast.lasso.default, (b, D, penalty, *options))
    leaves = (t.requires_grad_() for t in (af.lasso(b, D, penalty), b, D, penalty))
    torch.library.opcheck(torch.ops.alista_fast.lasso_solution.default, (*leaves, 1, False))
