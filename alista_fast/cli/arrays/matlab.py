"""MATLAB's files: SciPy reads versions 4 to 7, and version 7.3 is HDF5.

A field of a struct is named as in MATLAB, such as `data.b`. Text is left out.
"""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import scipy.io
import scipy.sparse

from alista_fast.cli.arrays.variables import Variable, variable_of

Variables = Iterator[tuple[str, Variable]]

_INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
_NUMERIC_CLASSES = {"double", "single", "logical", *_INTEGERS}


def matlab_variables(path: Path) -> dict[str, Variable]:
    """Every variable of a .mat file."""
    if scipy.io.matlab.matfile_version(path, appendmat=False)[0] == 2:
        with h5py.File(path, "r") as file:
            return dict(_in_group(path, file))
    loaded = scipy.io.loadmat(path, appendmat=False, spmatrix=False)
    return dict(_in_struct({n: v for n, v in loaded.items() if not n.startswith("__")}))


def _in_struct(fields: dict[str, Any], prefix: str = "") -> Variables:
    for name, value in fields.items():
        if value.dtype.names and value.size == 1 and type(value) is np.ndarray:
            inner = dict(zip(value.dtype.names, value.item(), strict=True))
            yield from _in_struct(inner, f"{prefix}{name}.")
        elif value.dtype.kind != "U":
            yield prefix + name, variable_of(value)


def _in_group(path: Path, group: h5py.Group, prefix: str = "") -> Variables:
    for name, node in group.items():
        kind = np.bytes_(node.attrs.get("MATLAB_class", b"")).decode()
        if name.startswith("#") or kind == "char" or node.attrs.get("MATLAB_empty"):
            continue
        if kind == "struct":
            yield from _in_group(path, node, f"{prefix}{name}.")
        elif kind in _NUMERIC_CLASSES:
            yield prefix + name, Variable(_shape(node), partial(_read_node, path, node.name))
        else:
            yield prefix + name, Variable(())


def _shape(node: Any) -> tuple[int, ...]:
    if "MATLAB_sparse" in node.attrs:
        return int(node.attrs["MATLAB_sparse"]), len(node["jc"]) - 1
    return node.shape[::-1]  # MATLAB stores by columns, and HDF5 by rows.


def _read_node(path: Path, name: str) -> np.ndarray:
    with h5py.File(path, "r") as file:
        node = file[name]
        if "MATLAB_sparse" not in node.attrs:
            return _numbers(node).T
        if "data" not in node:
            return np.zeros(_shape(node))
        parts = _numbers(node["data"]), node["ir"][()], node["jc"][()]
        return scipy.sparse.csc_array(parts, _shape(node)).toarray()


def _numbers(dataset: h5py.Dataset) -> np.ndarray:
    values = dataset[()]
    return values["real"] + 1j * values["imag"] if values.dtype.names else values
