"""Decodes without repeating the checks of a model's own tensors.

Those checks take as long as one signal's layers, so the kernel calls are laid out once and
replayed. A replay holds only addresses of the model's parameters and buffers, so it sees every
change of their values, and it is laid out again when any of them has moved.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from alista_fast._ops.bound import BoundStack, bind
from alista_fast._ops.registration import is_plain, is_traced


class Shortcut:
    """The calls of one `Decoder` without gradients, for batches up to some size."""

    def __init__(self, model: Any, b: Tensor) -> None:
        dictionary = model.dictionary
        self.dictionary, self.revision = dictionary, dictionary.revision
        self.holders = _holders(model)
        self.addresses = _addresses(self.holders)
        # The aliases keep the memory from being reused, so an equal address means the same tensor.
        self.held = [
            t.detach() for holder in self.holders for t in holder.values() if t is not None
        ]
        self.most_signals = b.shape[0]
        self.calls: list[BoundStack] = []
        parts = model._replayable_parts() if is_plain(self.held) else []
        if parts and all(map(self._is_own, (t for _, part in parts for t in part))):
            calls = [bind(b, matrices, schedule, model.engine) for matrices, schedule in parts]
            self.calls = [call for call in calls if call] if all(calls) else []
            self.inverse_norms = dictionary.matrices()[1]

    def _is_own(self, field: Any) -> bool:
        """Whether a schedule's field is not a tensor that was computed from the model's."""
        if not isinstance(field, Tensor):
            return True
        address = field.untyped_storage().data_ptr()
        return any(address == t.untyped_storage().data_ptr() for t in self.held)

    def is_current(self, b: Tensor) -> bool:
        """Whether the model is as it was, and the engine's choice covers this batch."""
        return (
            self.revision == self.dictionary.revision
            and self.addresses == _addresses(self.holders)
            and b.shape[0] <= self.most_signals
        )

    def __call__(self, b: Tensor) -> Tensor | None:
        """The codes, or None if these signals or this model must go the long way."""
        calls = self.calls
        if not calls or not calls[0].accepts(b):
            return None
        x = previous = None
        for call in calls:
            x, previous = call(b, x, previous, call is not calls[-1])
        assert x is not None
        return x if self.inverse_norms is None else x.mul_(self.inverse_norms)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(None), ()  # Addresses mean nothing to a copy.


def try_shortcut(model: nn.Module, b: Tensor) -> Tensor | None:
    """Decodes one signal or a batch, or returns None if they must go the long way."""
    if torch.is_grad_enabled() or is_traced() or not is_plain((b,)):
        return None
    if b.ndim != 2:
        x = try_shortcut(model, b[None]) if b.ndim == 1 else None
        return None if x is None else x[0]
    shortcut = model.__dict__.get("_shortcut")
    if shortcut is None or not shortcut.is_current(b):
        shortcut = model.__dict__["_shortcut"] = Shortcut(model, b)
    return shortcut(b)


def forget_shortcut(model: nn.Module) -> None:
    """To be called when an attribute of the model changes."""
    model.__dict__.pop("_shortcut", None)


def _holders(model: nn.Module) -> list[dict[str, Any]]:
    return [held for part in model.modules() for held in (part._parameters, part._buffers) if held]


def _addresses(holders: Sequence[dict[str, Any]]) -> list[int]:
    return [t.data_ptr() for holder in holders for t in holder.values() if t is not None]
