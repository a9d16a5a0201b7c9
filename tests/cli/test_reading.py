from pathlib import Path

import h5py
import hdf5storage
import numpy as np
import pandas as pd
import pytest
import scipy.io
import scipy.sparse

from alista_fast.cli.arrays.reading import in_columns, read_array
from alista_fast.cli.arrays.source import Source

REAL = np.array([[1.5, -2, 0], [0, 4.25, 6]])
COMPLEX = REAL + 1j * REAL[:, ::-1]
ARRAYS = {
    "real_": REAL,
    "complex_": COMPLEX,
    "single_": COMPLEX.astype(np.complex64),
    "integers": (4 * REAL).astype(np.int16),
    "cube": np.arange(1.0, 13).reshape(2, 3, 2, order="F"),
}
SAMPLES = Path(__file__).with_name("samples")


def read(path, **options):
    return read_array(Source(path, **options))


def save_v73(path, variables):
    hdf5storage.savemat(str(path), variables, store_python_metadata=False)


WRITERS = {
    "v4.mat": lambda path, variables: scipy.io.savemat(path, variables, format="4"),
    "v5.mat": scipy.io.savemat,
    "v7.mat": lambda path, variables: scipy.io.savemat(path, variables, do_compression=True),
    "v73.mat": save_v73,
    "numpy.npz": lambda path, variables: np.savez(path, **variables),
}


@pytest.mark.parametrize("name", WRITERS)
def test_each_variable_is_read_as_saved(name, tmp_path):
    arrays = {key: a for key, a in ARRAYS.items() if a.ndim == 2 or name != "v4.mat"}
    WRITERS[name](path := tmp_path / name, arrays)
    for variable, expected in arrays.items():
        np.testing.assert_array_equal(read(path, variable=variable), expected, strict=True)
    with pytest.raises(ValueError, match=r"several arrays; .* --variable among .*real_ \(2 x 3\)"):
        read(path)
    with pytest.raises(ValueError, match=r"no array named 'b'; .* --variable"):
        read(path, variable="b")


@pytest.mark.parametrize("name", WRITERS)
def test_scalars_and_text_leave_no_doubt(name, tmp_path):
    WRITERS[name](path := tmp_path / name, {"a": 3.0, "b": REAL, "note": "text"})
    np.testing.assert_array_equal(read(path), REAL)


@pytest.mark.parametrize("name", ["v7.mat", "v73.mat"])
def test_structs_are_opened_and_cells_are_not_passed_over(name, tmp_path):
    cells = np.array([np.ones(2), np.ones(3)], dtype=object)
    WRITERS[name](path := tmp_path / name, {"data": {"b": REAL}, "cells": cells})
    np.testing.assert_array_equal(read(path, variable="data.b"), REAL)
    with pytest.raises(ValueError, match=r"cells \(not numbers\)"):
        read(path)
    with pytest.raises(ValueError, match="cell array"):
        read(path, variable="cells")


@pytest.mark.parametrize("array", [REAL, COMPLEX])
def test_sparse_matrices(array, tmp_path):
    sparse = scipy.sparse.csc_array(array)
    scipy.io.savemat(tmp_path / "v5.mat", {"D": sparse})
    scipy.sparse.save_npz(tmp_path / "scipy.npz", sparse)
    save_v73(tmp_path / "v73.mat", {"n": 1.0})
    with h5py.File(tmp_path / "v73.mat", "a") as file:  # MATLAB's layout, which hdf5storage lacks
        group = file.create_group("D")
        group.attrs.update(MATLAB_class=np.bytes_("double"), MATLAB_sparse=np.uint64(2))
        pairs = np.dtype([("real", float), ("imag", float)])
        group["data"] = sparse.data.view(pairs if array is COMPLEX else float)
        group["ir"], group["jc"] = np.uint64(sparse.indices), np.uint64(sparse.indptr)
    for name in ("v5.mat", "scipy.npz", "v73.mat"):
        np.testing.assert_array_equal(read(tmp_path / name), array)


@pytest.mark.parametrize("name", ["octave-text.mat", "octave-v7.mat"])
def test_files_from_octave(name):
    others = {"sparse_": REAL, "sparse_complex": COMPLEX, "data.inner.b": REAL, "last": REAL.T}
    for variable, expected in {**ARRAYS, **others, "diagonal": np.eye(2, 3)}.items():
        np.testing.assert_array_equal(read(SAMPLES / name, variable=variable), expected)
    with pytest.raises(ValueError, match="cell array"):
        read(SAMPLES / name, variable="cells")


@pytest.mark.parametrize("name", [*WRITERS, "plain.npy"])
def test_a_truncated_file_is_named(name, tmp_path):
    write = WRITERS.get(name, lambda path, variables: np.save(path, variables["b"]))
    write(path := tmp_path / name, {"b": np.random.default_rng(0).random((9, 9))})
    path.write_bytes(path.read_bytes()[:-90])
    with pytest.raises(ValueError, match=f"cannot read .*{name}"):
        read(path)


@pytest.mark.parametrize("array", [np.array([{}, {}]), np.array(["a"]), np.zeros(2, "f4,f4")])
def test_only_numbers_are_read(array, tmp_path):
    np.save(tmp_path / "b.npy", array)
    with pytest.raises(ValueError, match=r"objects|plain numbers"):
        read(tmp_path / "b.npy")


@pytest.mark.parametrize(
    "text",
    [
        "1.5,-2,0\n0,4.25,6",
        "\ufeff1.5,-2,0\r\n0,4.25,6\r\n,,\r\n",
        "1.5,-2,0\r0,4.25,6\r",
        "sep=;\n1,5;-2;0\n0;4,25;6\n",
        '"1,5",-2,0\n0,"4,25",6\n',
        "1,5\t−2\t0\n0\t4,25\t6\n",
        "% made by hand\n  1.5e0   -2   0\n\n  0  4.25   6\n",
        "1.5, -2, 0,\n0, 4.25, 6,\n",
        "Run 7; second try\n\nx,y,z\n1.5,-2,0\n0,4.25,6\n",
        ",,,\n,x,y,z\n,1.5,-2,0\n,0,4.25,6\n",
        "name,x,y,z\nfirst,1.5,-2,0\nsecond,0,4.25,6\n",
        "x,y,z,note\n1.5,-2,0,good\n0,4.25,6,poor\n",
        "2024-01-02,1.5,-2,0\n2024-01-03,0,4.25,6\n",
        '"","V1","V2","V3"\n"1",1.5,-2,0\n"2",0,4.25,6\n',
        pd.DataFrame(REAL).to_csv(),
    ],
)
def test_tables_as_people_save_them(text, tmp_path):
    (path := tmp_path / "b.csv").write_bytes(text.encode())
    np.testing.assert_array_equal(read(path), REAL)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("1+2i,-3.5e-1-1i,2 - 4i\n", [[1 + 2j, -0.35 - 1j, 2 - 4j]]),
        (" (1.0e+00+2.0e+00j), (3+-4j),5\n", [[1 + 2j, 3 - 4j, 5]]),
        ('"1,234.5",2\n"7,000",3\n', [[1234.5, 2], [7000, 3]]),
        ("1.234,5;2\n7.000;3\n", [[1234.5, 2], [7000, 3]]),
        ("nan,1\n-Inf,2\n", [[np.nan, 1], [-np.inf, 2]]),
        ("volts\n1.5\n-2\n", [[1.5], [-2]]),
    ],
)
def test_other_numbers(text, expected, tmp_path):
    (path := tmp_path / "b.csv").write_text(text)
    np.testing.assert_array_equal(read(path), expected)


@pytest.mark.parametrize(
    ("text", "option", "answers"),
    [
        ("1,5\n2,25\n", "decimal", {"comma": [[1.5], [2.25]], "point": [[1, 5], [2, 25]]}),
        ("1,234;5\n", "decimal", {"comma": [[1.234, 5]], "point": [[1234, 5]]}),
        ("1.234;5\n", "decimal", {"comma": [[1234, 5]], "point": [[1.234, 5]]}),
        ("0,1,2\n7,5,6\n", "skip_rows", {1: [[7, 5, 6]], 0: [[0, 1, 2], [7, 5, 6]]}),
        ("0.1,7\n0.2,5\n0.3,6\n", "skip_columns", {1: [[7], [5], [6]]}),
        ("id,x\n17,0.5\n4,1.5\n", "skip_columns", {1: [[0.5], [1.5]], 0: [[17, 0.5], [4, 1.5]]}),
        ("Run,7\n1.5,2\n", "skip_rows", {1: [[1.5, 2]]}),
    ],
)
def test_a_doubt_names_the_option_that_settles_it(text, option, answers, tmp_path):
    (path := tmp_path / "b.csv").write_text(text)
    with pytest.raises(ValueError, match=f"--codes-{option.replace('_', '-')}"):
        read(path, prefix="codes-")
    for answer, expected in answers.items():
        np.testing.assert_array_equal(read(path, **{option: answer}), expected)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1.5,2,4\n3,,4\n", "line 2, column 2: the cell is empty"),
        ("1.5,2,4\n3,4,\n", "line 2 has 2 numbers, but line 1 has 3"),
        ("#N/A,#N/A\n1.5,2\n", "line 1, column 1: '#N/A' is not a number"),
        ("NA,1.5\nNA,2\n", "'NA' is not a number"),
        ("5%,1.5\n6%,2\n", "'5%' is not a number"),
        ("1.5,(2)\n", r"'\(2\)' is not a number"),
        ("1.5;2\n2,5;3\n", "'1.5' is not a number"),
        ("a,1.5\nb,2\nTotal,3.5\n", "line 3: remove the row of 'Total'"),
        ("x,y,z\n1.5,2,\n", "the column 'z' has no values"),
        ("x,y\n", "no table of numbers"),
        ("1\0,\x002\0", "not UTF-8"),
    ],
)
def test_a_table_with_a_fault_is_refused(text, message, tmp_path):
    (path := tmp_path / "b.csv").write_text(text)
    with pytest.raises(ValueError, match=message):
        read(path)


def test_the_shape_or_the_option_says_how_signals_lie():
    def way(shape, given=None):
        return "columns" if in_columns(Source(Path("b")), shape, 4, given, "signals") else "rows"

    assert [way(shape) for shape in [(4,), (3, 4), (2, 3, 4), (0, 4)]] == ["rows"] * 4
    assert [way((4, 3)), way((4, 1)), way((4, 4), "columns")] == ["columns"] * 3
    with pytest.raises(ValueError, match="--signals-in rows or --signals-in columns"):
        way((4, 4))
    with pytest.raises(ValueError, match=r"shape \(4, 3\), .* length 4, in rows$"):
        way((4, 3), "rows")
