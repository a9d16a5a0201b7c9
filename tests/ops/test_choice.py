"""The choices that leave no doubt on any machine."""

import pytest
import torch

from alista_fast._ops.choice import choose_form
from alista_fast._ops.matrices import Matrices, factors


def form(rows, atoms, batch, density=0.1, has_gram=False, learned=False):
    D = torch.zeros(()).expand(rows, atoms)
    W = D.detach().requires_grad_(learned)
    matrices = Matrices(D, W, factors(D, W) if has_gram else None, density=density)
    return choose_form(torch.zeros(()).expand(batch, rows), matrices, 16, "auto")


@pytest.mark.parametrize(
    ("batch", "options", "wanted"),
    [
        (1, {"has_gram": True}, "fused"),
        (1, {}, "factored"),
        (1000, {}, "fused"),
        (1000, {"has_gram": True, "density": 1}, "stepwise"),
    ],
)
def test_the_standard_problem(batch, options, wanted):
    assert form(250, 500, batch, **options) == wanted


def test_no_gradient_goes_through_a_gram_matrix_that_would_not_fit():
    assert form(256, 100_000, 1, learned=True) == "stepwise"
    with torch.no_grad():
        assert form(256, 100_000, 1, learned=True) == "factored"
