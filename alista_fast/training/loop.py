"""The one optimisation loop."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from tqdm import tqdm

from alista_fast.training import ranks


class Group(NamedTuple):
    """Parameters that share a learning rate."""

    parameters: Sequence[Tensor]
    rate: float


def progress_bar(steps: int, shown: bool | None) -> tqdm:
    """A bar for `optimise` to advance. With `shown=None` only a terminal shows it."""
    shown = shown if ranks.is_first() else False
    return tqdm(total=steps, desc="fit", unit="step", disable=None if shown is None else not shown)


def optimise(loss: Callable[[], Tensor], groups: Sequence[Group], steps: int, bar: tqdm) -> None:
    """Minimises `loss`, which is in dB and draws its own batch, by Adam with a cosine decay.

    The parameters' `.grad` are left as they were.
    """
    wanted = [
        Group([p for p in group.parameters if p.requires_grad], group.rate) for group in groups
    ]
    parameters = [p for group in wanted for p in group.parameters]
    if not parameters:
        raise ValueError("the model has no parameter that requires a gradient")
    # The optimiser steps on aliases, which have `.grad` of their own.
    aliases = [[p.detach() for p in group.parameters] for group in wanted]
    flat = [alias for group in aliases for alias in group]
    optimiser = torch.optim.Adam(
        [{"params": group} for group in aliases],
        betas=(0.9, 0.99),
        fused=not any(p.is_complex() for p in parameters) or None,
    )
    ranks.equalise(flat)
    for step in range(steps):
        with torch.enable_grad():
            value = loss()
        gradients = torch.autograd.grad(value, parameters, materialize_grads=True)
        gradients = tuple(map(ranks.mean, gradients))
        # One signal that the layers blew up on must not throw them off course.
        norm = torch.nn.utils.get_total_norm(gradients, foreach=True)
        for alias, gradient in zip(flat, gradients, strict=True):
            alias.grad = (gradient / norm.clamp(min=1)).nan_to_num_(0.0, 0.0, 0.0)
        decay = (1 + math.cos(math.pi * step / steps)) / 2
        for settings, group in zip(optimiser.param_groups, wanted, strict=True):
            settings["lr"] = group.rate * decay
        optimiser.step()
        if bar.update():
            bar.set_postfix_str(f"{value.item():.1f} dB", refresh=False)
