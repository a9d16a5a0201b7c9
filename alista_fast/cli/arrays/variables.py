"""Chooses one array from a file that holds several."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from alista_fast.cli.arrays.source import Source


class Variable(NamedTuple):
    """An array that is read only if it is chosen. Cell arrays and objects have no `read`."""

    shape: tuple[int, ...]
    read: Callable[[], np.ndarray] | None = None


def variable_of(array: Any) -> Variable:
    """An array that is in memory already, dense or sparse."""
    if array.dtype.kind not in "biufc":
        return Variable(array.shape)
    return Variable(array.shape, getattr(array, "toarray", lambda: array))


def choose(source: Source, variables: dict[str, Variable]) -> np.ndarray:
    """The variable that was named, or else the only one that is more than a scalar."""
    name = source.variable
    arrays = {n: v for n, v in variables.items() if v.read is None or math.prod(v.shape) > 1}
    if name is None and len(arrays) == 1:
        (name,) = arrays
    if name is None or name not in variables:
        if not arrays:
            raise ValueError(f"{source.path} holds no array of numbers")
        listed = ", ".join(
            f"{n} ({' x '.join(map(str, v.shape)) if v.read else 'not numbers'})"
            for n, v in arrays.items()
        )
        problem = "holds several arrays" if name is None else f"has no array named {name!r}"
        raise ValueError(
            f"{source.path} {problem}; choose with {source.option('variable')} among {listed}"
        )
    if (read := variables[name].read) is None:
        raise ValueError(
            f"{name} in {source.path} is a cell array, a table or another object, "
            "but must be a plain array of numbers"
        )
    return read()
