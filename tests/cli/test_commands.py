import math
import os
import runpy
import signal
import sys
from pathlib import Path

import numpy as np
import pytest
import scipy.io
import torch

import alista_fast as af
from alista_fast.cli import decode, main
from alista_fast.cli.arrays.reading import read_array
from alista_fast.cli.arrays.source import Source

random = np.random.default_rng(0)
D = random.standard_normal((32, 64))
CODES = random.permuted(np.tile([1.5, -1.0, *[0] * 62], (9, 1)), axis=1)
SIGNALS = CODES @ D.T
QUICK = "--steps 2 --layers 2 --snr-db inf"


@pytest.fixture(scope="module")
def decoder():
    return af.fit(D, sparsity=0.04, snr_db=math.inf, steps=20)


@pytest.fixture(autouse=True)
def _folder(decoder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(decode, "_CHUNK_VALUES", 4 * (32 + 64))
    decoder.save("decoder")
    np.save("D.npy", D)
    np.save("b.npy", SIGNALS)


def succeed(command):
    assert main(command.split()) == 0


def contents():
    return {path: path.read_bytes() for path in Path().iterdir()}


@pytest.mark.filterwarnings("ignore::alista_fast.FitWarning")
def test_fit_gives_the_decoder_that_python_gives():
    scipy.io.savemat("all.mat", {"A": D.T, "x": abs(CODES.T), "b": D @ abs(CODES.T)})
    succeed(
        "fit all.mat --variable A --atoms-in rows --codes all.mat --codes-variable x --signals "
        "all.mat --signals-variable b --nonnegative --group-size 2 --layers 3 --steps 3 --seed 5 "
        "--dtype float32 -o out"
    )
    model = af.AdaptiveALISTA(D.astype(np.float32), 3, nonnegative=True, group_size=2)
    af.fit(model, codes=abs(CODES), signals=(D @ abs(CODES.T)).T, steps=3, seed=5)
    np.testing.assert_array_equal(af.load("out")(SIGNALS), model(SIGNALS))


def test_fit_takes_a_model_and_integers_and_warns_in_one_line(capsys):
    np.save("D.npy", np.sign(D).astype(np.int8))
    succeed(f"fit D.npy --model ALISTA --sparsity 0.05 {QUICK} -o out")
    model = af.load("out")
    assert (type(model), model.D.dtype) == (af.ALISTA, torch.float64)
    assert (model.fitted.sparsity, model.fitted.snr_db) == (0.05, math.inf)
    (warning,) = capsys.readouterr().err.splitlines()
    assert warning.startswith("alista-fast: warning: the codes are not recovered well")


@pytest.mark.parametrize("output", ["x.npy", "x.npz", "x.mat", "x.csv"])
@pytest.mark.parametrize("lay", [np.asarray, np.transpose, lambda a: a[0]])
def test_codes_lie_as_their_signals_did(output, lay, capsys):
    np.save("b.npy", lay(SIGNALS).copy())
    succeed(f"decode decoder b.npy -o {output}")
    codes = read_array(Source(Path(output), decimal="point", skip_rows=0, skip_columns=0))
    np.testing.assert_allclose(codes.squeeze(), lay(CODES), atol=1e-3)
    assert capsys.readouterr().err == ""


@pytest.mark.parametrize(
    "lay",
    [
        lambda a: np.asfortranarray(a.reshape(3, 3, -1)),
        lambda a: a.reshape(3, 3, -1).T.copy(),
        lambda a: a.astype(">f4"),
        lambda a: a[:0],
    ],
)
def test_any_npy_file_is_streamed(lay):
    np.save("b.npy", lay(SIGNALS))
    succeed("decode decoder b.npy -o x.npy")
    np.testing.assert_allclose(np.load("x.npy"), lay(CODES), atol=1e-3)


@pytest.mark.parametrize("dtype", ["complex64", "complex128"])
def test_complex_codes_lose_no_bit_as_text(dtype):
    b = (SIGNALS + 1j * SIGNALS[::-1]).astype(dtype)
    np.save("b.npy", b)
    succeed(f"fit D.npy --dtype {dtype} {QUICK} -o out")
    succeed("decode out b.npy -o x.csv")
    succeed("decode out b.npy -o x.npy")
    assert np.load("x.npy").imag.any()
    np.testing.assert_array_equal(np.loadtxt("x.csv", dtype, delimiter=","), np.load("x.npy"))


def test_signals_that_did_not_converge_are_reported(capsys):
    b = SIGNALS.copy()
    b[1], b[6, 0] = D[:, :40].sum(axis=1), np.nan
    np.save("b.npy", b)
    succeed("decode decoder b.npy -o x.npy --report report.csv")
    warning = capsys.readouterr().err
    assert "2 of 9 signals did not converge" in warning
    assert warning.endswith("they are 1, 6\n")
    report = np.genfromtxt("report.csv", delimiter=",", names=True)
    assert report["signal"][report["converged"] == 0].tolist() == [1, 6]


def test_a_terminal_gets_a_progress_bar(capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    succeed("decode decoder b.npy -o x.npy")
    assert "9/9" in capsys.readouterr().err


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interruption_leaves_every_file_as_it_was(number, monkeypatch, capsys):
    def interrupted(self, b):
        if len(b) == 1:  # the last chunk
            signal.raise_signal(number)
        return solve(self, b)

    solve = af.AdaptiveALISTA.solve
    monkeypatch.setattr(af.AdaptiveALISTA, "solve", interrupted)
    Path("x.npy").write_text("earlier")
    before = contents()
    # A shell's background job starts with Ctrl-C ignored.
    usual = signal.signal(signal.SIGINT, signal.default_int_handler)
    status = main(["decode", "decoder", "b.npy", "-o", "x.npy", "--report", "report.csv"])
    signal.signal(signal.SIGINT, usual)
    assert (status, capsys.readouterr().err) == (130, "alista-fast: error: interrupted\n")
    assert contents() == before


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("", "required: COMMAND"),
        ("fly", "invalid choice"),
        ("fit D.npy", "-o/--output; see `alista-fast fit --help`"),
        ("fit D.npy -o out --layers many", "invalid int value"),
        ("fit D.npy -o out --sparsity 5", "sparsity is 5.0"),
        ("fit D.npy -o out --model LISTA --nonnegative", "do not apply to LISTA"),
        ("fit D.npy -o out --device abacus", "cannot use abacus"),
        ("fit D.npy -o D.npy", "would overwrite D.npy"),
        ("fit D.npy -o none/out", "there is no folder"),
        ("fit complex.npy -o out --dtype float32", "complex.npy is complex"),
        ("decode decoder none.npy -o x.npy", "No such file or directory: 'none.npy'"),
        ("decode b.npy decoder -o x.npy", "b.npy is not a model"),
        ("decode denoiser b.npy -o x.npy", "use `alista-fast denoise`"),
        ("decode decoder b.npy -o x.xlsx", "must end in one of"),
        ("decode decoder b.npy -o ./b.npy", "would overwrite b.npy"),
        ("decode decoder b.npy -o soft.npy", "would overwrite b.npy"),
        ("decode decoder b.npy -o hard.npy", "would overwrite b.npy"),
        ("decode decoder b.npy -o x.csv --report x.csv", "would overwrite x.csv"),
        ("decode decoder b.npy -o x.npy --signals-in columns", "length 32, in columns"),
        ("decode decoder b.npy -o x.npy --variable b", "has no variables"),
        ("decode decoder square.npy -o x.npy", "--signals-in rows or --signals-in columns"),
        ("decode decoder complex.npy -o x.npy", "--dtype complex64"),
    ],
)
def test_an_error_is_one_line_and_changes_nothing(command, message, capsys):
    np.save("square.npy", D[:, :32])
    np.save("complex.npy", 1j * SIGNALS)
    af.ConvALISTA(np.ones((1, 1, 2, 2))).save("denoiser")
    os.symlink("b.npy", "soft.npy")
    os.link("b.npy", "hard.npy")
    before = contents()
    assert main(command.split()) != 0
    (line,) = capsys.readouterr().err.splitlines()
    assert line.startswith("alista-fast: error: ")
    assert message in line
    assert contents() == before


def test_info_says_why_cuda_is_not_in_use(capsys, monkeypatch):
    monkeypatch.setattr(torch.version, "cuda", None)
    monkeypatch.setattr(sys, "argv", ["alista-fast", "info"])
    with pytest.raises(SystemExit, match="0"):
        runpy.run_module("alista_fast", run_name="__main__")
    printed = capsys.readouterr().out
    assert "simd128" in printed
    assert f"not in use: torch {torch.__version__} was built without CUDA" in printed


def test_info_describes_a_saved_model(capsys):
    succeed("info decoder")
    assert "32 x 64" in capsys.readouterr().out
