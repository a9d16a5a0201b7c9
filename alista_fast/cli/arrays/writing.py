"""Writes codes that arrive a few at a time, in the format that the file's name asks for."""

import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np

_MOST_MAT_BYTES = 2**31  # of one variable, before version 7.3


class Codes(NamedTuple):
    """An array whose codes come as rows. With `in_columns` the file gets its transpose."""

    shape: tuple[int, ...]
    dtype: np.dtype
    in_columns: bool
    chunks: Iterable[np.ndarray]

    def gathered(self) -> np.ndarray:
        """The whole array, as the file should have it."""
        array = np.concatenate(list(self.chunks)).reshape(self.shape)
        return array.T if self.in_columns else array


def writer_for(path: Path) -> Callable[[BinaryIO, Codes], None]:
    """The function that writes such a file."""
    writers = {".npy": _npy, ".npz": _npz, ".mat": _mat, ".csv": _csv}
    if path.suffix.lower() not in writers:
        raise ValueError(f"the output is {path}, but must end in one of {', '.join(writers)}")
    return writers[path.suffix.lower()]


def expect_new(output: Path, *others: Path | None) -> None:
    """Raises if writing `output` would replace one of the command's other files."""
    for other in filter(None, others):
        both_exist = output.exists() and other.exists()
        if output.resolve() == other.resolve() or (both_exist and os.path.samefile(output, other)):
            raise ValueError(f"the output {output} would overwrite {other}; give it another name")


def _npy(file: BinaryIO, codes: Codes) -> None:
    # Columns in Fortran's order are the same bytes as rows in C's, so both can be streamed.
    header = {
        "descr": codes.dtype.str,
        "fortran_order": codes.in_columns,
        "shape": codes.shape[::-1] if codes.in_columns else codes.shape,
    }
    np.lib.format.write_array_header_1_0(file, header)
    for chunk in codes.chunks:
        file.write(np.ascontiguousarray(chunk).data)


def _npz(file: BinaryIO, codes: Codes) -> None:
    np.savez_compressed(file, x=codes.gathered())


def _mat(file: BinaryIO, codes: Codes) -> None:
    from scipy.io import savemat

    if (size := np.prod(codes.shape) * codes.dtype.itemsize) >= _MOST_MAT_BYTES:
        raise ValueError(f"the codes take {size} bytes, too many for a .mat file; write a .npy")
    savemat(file, {"x": codes.gathered()}, oned_as="column", do_compression=True)


def _csv(file: BinaryIO, codes: Codes) -> None:
    if len(codes.shape) > 2:
        raise ValueError(f"the codes have shape {codes.shape}, but a .csv file has two axes")
    digits = np.finfo(codes.dtype).precision + 3  # enough to get every bit back
    cell = f"%.{digits}g%+.{digits}gj" if codes.dtype.kind == "c" else f"%.{digits}g"
    for table in [codes.gathered()] if codes.in_columns else codes.chunks:
        table = table.reshape(len(table), -1) if table.size else table
        np.savetxt(file, table, ",".join([cell] * table.shape[1]))
