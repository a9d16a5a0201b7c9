"""How the processes of a DistributedDataParallel model share one fit.

Each takes its part of every batch, and whatever a choice rests on is averaged over them all, so
they stay in step even if their examples differ. With one process, nothing here does anything.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import torch
from torch import Tensor, distributed, nn
from torch.nn.parallel import DistributedDataParallel

_GROUP: ContextVar[Any] = ContextVar("process group", default=None)


@contextmanager
def unwrapped(model: Any) -> Iterator[Any]:
    """Gives the model inside a DistributedDataParallel, whose processes then work together."""
    is_wrapped = isinstance(model, DistributedDataParallel)
    token = _GROUP.set(model.process_group if is_wrapped else None)
    try:
        yield model.module if is_wrapped else model
    finally:
        _GROUP.reset(token)


def is_first() -> bool:
    """Whether this process speaks for all."""
    return (group := _GROUP.get()) is None or group.rank() == 0


def own_part(batch: Tensor) -> Tensor:
    """This process's signals of a batch, (L, signals, ...)."""
    group = _GROUP.get()
    return batch if group is None else batch.tensor_split(group.size(), 1)[group.rank()]


def count() -> int:
    """How many processes there are."""
    return 1 if (group := _GROUP.get()) is None else group.size()


def mean(value: Tensor) -> Tensor:
    """The mean over the processes. Its gradient is this one's, since gradients are averaged too."""
    if (group := _GROUP.get()) is None:
        return value
    total = value.detach().clone(memory_format=torch.contiguous_format)
    distributed.all_reduce(total, group=group)
    total /= group.size()
    return total + (value - value.detach()) if value.requires_grad else total


@torch.no_grad()
def equalise(tensors: Sequence[Tensor]) -> None:
    """Overwrites each tensor with its mean."""
    if _GROUP.get() is not None:
        for tensor in tensors:
            tensor.copy_(mean(tensor))


def adopt_first(model: nn.Module) -> None:
    """Gives every process the first one's model."""
    if (group := _GROUP.get()) is not None:
        state = [{name: tensor.cpu() for name, tensor in model.state_dict().items()}]
        distributed.broadcast_object_list(state, group=group, group_src=0)
        model.load_state_dict(state[0])
