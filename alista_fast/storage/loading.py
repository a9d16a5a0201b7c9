"""Rebuilds a model from its file."""

from typing import Any

import torch

from alista_fast.storage.format import PathLike, read
from alista_fast.storage.saveable import Saveable


def load(path: PathLike, device: torch.device | str = "cpu") -> Any:
    """Reads a model that `save` wrote. Nothing in the file is run or unpickled.

    Args:
        path: The file.
        device: Where the model should lie, whichever device it was saved from.

    Raises:
        ValueError: If the file is truncated, damaged, foreign or of a newer format.
    """
    name, options, state = read(path)
    kind = own_models().get(name)
    if kind is None:
        raise ValueError(f"{path} holds a {name}, which needs a newer alista_fast")
    try:
        model = kind(kind._dictionary_in(state), **options)
        # Assigning keeps the file's dtypes, but it resets which parameters are frozen.
        frozen = {key for key, tensor in state.items() if not tensor.requires_grad}
        model.load_state_dict(state, assign=True)
    except (KeyError, RuntimeError, TypeError) as error:
        raise ValueError(f"{path} does not fit this alista_fast's {name}: {error}") from error
    for key, parameter in model.named_parameters():
        parameter.requires_grad_(key not in frozen)
    return model if torch.device(device).type == "cpu" else model.to(device)


def own_models(base: type[Saveable] = Saveable) -> dict[str, Any]:
    """The package's models by name. Importing `alista_fast` has defined them all."""
    models: dict[str, Any] = {}
    for kind in base.__subclasses__():
        if kind.__module__.startswith("alista_fast."):
            models |= {kind.__name__: kind, **own_models(kind)}
    return models
