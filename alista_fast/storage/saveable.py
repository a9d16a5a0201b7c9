"""What a model needs in order to be saved."""

import inspect
from typing import Any

from torch import Tensor, nn

from alista_fast.storage.format import Contents, PathLike, write


class Saveable(nn.Module):
    """A model that is its constructor's arguments plus its `state_dict`."""

    def save(self, path: PathLike) -> None:
        """Writes the model to one safetensors file, atomically, for `alista_fast.load`."""
        kind = type(self)
        if not kind.__module__.startswith("alista_fast."):
            raise TypeError(
                f"{kind.__name__} is not one of alista_fast's own models, so `load` could not "
                "rebuild it. Save its state_dict instead"
            )
        _, *names = inspect.signature(kind).parameters
        options = {name: self._option(name) for name in names}
        state = self.state_dict(keep_vars=True)
        if any(tensor.is_meta for tensor in state.values()):
            raise ValueError("the model is on the meta device, so it has no values to save")
        write(path, Contents(kind.__name__, options, state))

    def _option(self, name: str) -> Any:
        """One of the constructor's arguments after the first, as a value that JSON can hold."""
        return getattr(self, name)

    @classmethod
    def _dictionary_in(cls, state: dict[str, Tensor]) -> Tensor:
        """The constructor's first argument, from a state whose parameters are still parameters."""
        raise NotImplementedError
