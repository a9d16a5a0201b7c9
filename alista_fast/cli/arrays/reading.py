"""Reads one array of numbers from a file of any kind, and finds the signals in it."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from alista_fast.cli.arrays.octave import is_octave_text, octave_variables
from alista_fast.cli.arrays.source import Source
from alista_fast.cli.arrays.tables import read_table
from alista_fast.cli.arrays.variables import Variable, choose, variable_of

_TEXT = (".csv", ".tsv", ".txt", ".dat", ".mat")  # The last is from `save -ascii`.


def read_array(source: Source) -> np.ndarray:
    """The array, with the shape that its author saw. A .npy file is mapped, not loaded."""
    path = source.path
    with path.open("rb") as file:
        start = file.read(4096)
    if not start:
        raise ValueError(f"{path} is empty")
    with _naming(path):
        if (variables := _variables(path, start)) is not None:
            array = choose(source, variables)
        elif source.variable is not None:
            raise ValueError(f"{source.option('variable')} was given, but {path} has no variables")
        elif start.startswith(np.lib.format.MAGIC_PREFIX):
            array = np.load(path, mmap_mode="r")
        elif path.suffix.lower() in _TEXT:
            array = read_table(source)
        else:
            raise ValueError(f"{path} is not a .npy, .npz, .mat or .csv file; save it as one")
    if array.dtype.kind not in "biufc":
        raise ValueError(f"{path} holds {array.dtype}, but must hold plain numbers")
    return array


def in_columns(
    source: Source, shape: tuple[int, ...], length: int, given: str | None, what: str
) -> bool:
    """Whether the vectors, which have this length, lie along the first axis and not the last."""
    fits = {"rows": shape[-1:] == (length,), "columns": shape[:1] == (length,)}
    ways = [way for way in fits if fits[way] and given in (None, way)]
    described = f"{source.path} has shape {shape}"
    if not ways:
        raise ValueError(
            f"{described}, but the dictionary needs {what} of length {length}, "
            f"in {given or 'rows or columns'}"
        )
    if len(ways) == 2 and len(shape) > 1 and shape != (1, 1):
        raise ValueError(
            f"{described}, so the {what} may lie either way; "
            f"say which with --{what}-in rows or --{what}-in columns"
        )
    return ways == ["columns"]


def _variables(path: Path, start: bytes) -> dict[str, Variable] | None:
    """The file's variables, or None if it is not of a kind that has any."""
    suffix = path.suffix.lower()
    if is_octave_text(start):
        return octave_variables(path)
    if start.startswith((b"Octave-1-", b"\x89HDF", b"\x1f\x8b")) and suffix == ".mat":
        raise ValueError(f"{path} is in a binary format of Octave's own; write it with `save -v7`")
    if start.startswith(b"MATLAB ") or (suffix == ".mat" and b"\0" in start):
        from alista_fast.cli.arrays.matlab import matlab_variables  # SciPy and h5py load slowly.

        return matlab_variables(path)
    if start.startswith(b"PK") and suffix in (".npz", ".npy"):
        with np.load(path) as archive:
            return _in_archive(path, archive)
    return None


def _in_archive(path: Path, archive: np.lib.npyio.NpzFile) -> dict[str, Variable]:
    if {"format", "shape", "data"} <= set(archive):
        from scipy.sparse import load_npz

        return {"data": variable_of(load_npz(path))}
    variables = {}
    for name in archive:
        try:
            array = archive[name]
        except ValueError:  # It is pickled, which is never run.
            variables[name] = Variable(())
            continue
        if array.dtype.kind not in "SU":
            variables[name] = variable_of(array)
    return variables


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    """Names the file in the many kinds of error that libraries raise for a damaged one."""
    try:
        yield
    except Exception as error:
        if isinstance(error, MemoryError) or str(path) in str(error):
            raise
        raise ValueError(f"cannot read {path}, which may be damaged: {error}") from error
