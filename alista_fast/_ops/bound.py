"""A call of the fused engine whose matrices and schedule are checked once, for many batches."""

from typing import Any

from torch import Tensor, strided

from alista_fast._ops import native
from alista_fast._ops.choice import Engine, choose_form, needs_reference
from alista_fast._ops.matrices import Matrices
from alista_fast._ops.schedule import Schedule
from alista_fast._ops.stack_kernels import stack_fields


class BoundStack:
    """Holds addresses only: the caller keeps the tensors alive and in place."""

    def __init__(self, fields: tuple[Any, ...], W: Tensor) -> None:
        words = [field.data_ptr() if isinstance(field, Tensor) else field for field in fields]
        # What lies between the signals, the start and the batch size in csrc/stack/params.h.
        self.settings, self.strides, self.sizes = words[1:12], words[14:17], words[18:]
        self.dtype, self.device = W.dtype, W.device
        self.measurements, self.atoms = W.shape

    def accepts(self, b: Tensor) -> bool:
        """Whether the kernel can read these (B, N) signals as they are."""
        return (
            b.dtype is self.dtype
            and b.layout is strided
            and b.shape[1] == self.measurements
            and b.device == self.device
            and b.is_contiguous()
            and not b.is_neg()
        )

    def __call__(
        self, b: Tensor, start: Tensor | None, start_previous: Tensor | None, keep_previous: bool
    ) -> tuple[Tensor, Tensor | None]:
        batch = b.shape[0]
        x = b.new_empty(batch, self.atoms)
        previous = b.new_empty(batch, self.atoms) if keep_previous else None
        stack = (b, *self.settings, start, start_previous, *self.strides, batch, *self.sizes)
        native.call("stack_forward", b, (*stack, x, previous))
        return x, previous


def bind(b: Tensor, matrices: Matrices, schedule: Schedule, engine: Engine) -> BoundStack | None:
    """The call that `engines.decode` makes for a batch like `b`, if it copies no tensor."""
    D, fused = matrices.D, matrices.fused
    if fused is None or D.is_complex() or D.dtype != schedule.gamma.dtype:
        return None
    example = D.new_empty(0, D.shape[0])
    if needs_reference(example, engine):
        return None
    if choose_form(b, matrices, len(schedule.gamma), engine) != "fused":
        return None
    schedule = matrices.for_kernel(schedule)
    fields = stack_fields((example, *fused, *schedule[:-2], None, None), *schedule[-2:])
    in_place = zip(fields[1:], (fused.W, fused.gram, None, *schedule[:-2]), strict=False)
    return BoundStack(fields, fused.W) if all(used is held for used, held in in_place) else None
