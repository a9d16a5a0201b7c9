"""Complex problems as real ones: each number is a group of two entries."""

import torch
from torch import Tensor

from alista_fast._ops.schedule import COMPLEX, Schedule


def real_rows(rows: Tensor) -> Tensor:
    """(..., M) complex as (..., 2M) real, sharing memory where it can."""
    return torch.view_as_real(rows.resolve_conj()).flatten(-2)


def complex_rows(rows: Tensor) -> Tensor:
    """The inverse of `real_rows`."""
    return torch.view_as_complex(rows.unflatten(-1, (rows.shape[-1] // 2, 2)))


def real_matrix(matrix: Tensor) -> Tensor:
    """The R for which `real_rows(v) @ R` is `real_rows(v @ matrix)`."""
    return real_rows(torch.stack((matrix, 1j * matrix), dim=1).flatten(0, 1))


def real_schedule(schedule: Schedule) -> Schedule:
    """The schedule that treats real rows as `schedule` treats complex ones."""
    weight = schedule.atom_weight
    return schedule._replace(
        atom_weight=None if weight is None else weight.repeat_interleave(2, dim=-1),
        group=2 * schedule.group,
        flags=schedule.flags | COMPLEX,
    )
