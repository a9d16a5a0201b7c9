"""Trains a decoder for a dictionary, and saves it."""

import argparse
from pathlib import Path
from typing import Any

import numpy as np

import alista_fast as af
from alista_fast.atomic import expect_writable
from alista_fast.cli.arrays.reading import in_columns, read_array
from alista_fast.cli.arrays.source import Source
from alista_fast.cli.arrays.writing import expect_new
from alista_fast.cli.options import WAYS, add_device

_MODELS = ("AdaptiveALISTA", "ALISTA", "LISTA", "LISTACP", "LISTACPSS", "TiLISTA")
_EXAMPLES = ("codes", "signals")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("dictionary", type=Path, help="D, in a .npy, .npz, .mat or .csv file")
    add("-o", "--output", type=Path, required=True, help="the decoder, a .safetensors file")
    add("--atoms-in", choices=WAYS, default="columns", help="how D lies (default: columns)")
    add_device(parser)

    add = parser.add_argument_group("the decoder").add_argument
    add("--model", choices=_MODELS, default=_MODELS[0], help="(default: %(default)s)")
    add("--layers", type=int, default=16, metavar="K", help="(default: %(default)s)")
    add("--nonnegative", action="store_true", help="the codes are never negative")
    add("--group-size", type=int, default=1, metavar="G", help="atoms that are non-zero together")
    dtypes = ("float32", "float64", "complex64", "complex128")
    add("--dtype", choices=dtypes, help="what to compute in (default: that of D)")

    add = parser.add_argument_group("the training").add_argument
    add("--sparsity", type=float, help="the fraction of non-zeros in a code (default: unknown)")
    add("--snr-db", type=float, metavar="DB", help="inf for no noise (default: unknown)")
    add("--codes", type=Path, metavar="FILE", help="example codes, in place of --sparsity")
    add("--signals", type=Path, metavar="FILE", help="measurements, of those codes if given")
    for what in _EXAMPLES:
        add(f"--{what}-in", choices=WAYS, help=f"how the {what} lie, if their shape does not say")
    add("--steps", type=int, help="how many optimiser steps to take")
    add("--seed", type=int, default=0, help="the same seed gives the same decoder")

    Source.add_arguments(parser)
    for what in _EXAMPLES:
        Source.add_arguments(parser, f"{what}-")
    parser.epilog = "For the examples, these last options are --codes-variable and so on."


def run(arguments: argparse.Namespace) -> None:
    expect_new(arguments.output, arguments.dictionary, arguments.codes, arguments.signals)
    expect_writable(arguments.output)
    D = _dictionary(arguments)
    measurements, atoms = D.shape
    model = af.fit(
        _model(D, arguments).to(arguments.device),
        sparsity=arguments.sparsity,
        snr_db=arguments.snr_db,
        codes=_examples("codes", atoms, arguments),
        signals=_examples("signals", measurements, arguments),
        seed=arguments.seed,
        steps=arguments.steps,
    )
    model.save(arguments.output)
    print(
        f"Wrote {arguments.output}: {arguments.model} in {D.dtype}, "
        f"for signals of length {measurements} and {atoms} atoms"
    )


def _dictionary(arguments: argparse.Namespace) -> np.ndarray:
    path = arguments.dictionary
    D = read_array(Source.from_arguments(path, arguments))
    if D.ndim != 2:
        raise ValueError(f"{path} has shape {D.shape}, but a dictionary is a matrix")
    # MATLAB stores doubles as integers where it can.
    dtype = np.dtype(
        arguments.dtype or np.result_type(D, np.float32 if D.dtype.kind in "fc" else float)
    )
    if D.dtype.kind == "c" and dtype.kind != "c":
        raise ValueError(f"--dtype is {dtype}, but {path} is complex")
    return (D.T if arguments.atoms_in == "rows" else D).astype(dtype)


def _model(D: np.ndarray, arguments: argparse.Namespace) -> Any:
    if arguments.model == "AdaptiveALISTA":
        return af.AdaptiveALISTA(D, arguments.layers, arguments.nonnegative, arguments.group_size)
    if arguments.nonnegative or arguments.group_size != 1:
        raise ValueError(f"--nonnegative and --group-size do not apply to {arguments.model}")
    return getattr(af, arguments.model)(D, arguments.layers)


def _examples(what: str, length: int, arguments: argparse.Namespace) -> np.ndarray | None:
    if (path := getattr(arguments, what)) is None:
        return None
    source = Source.from_arguments(path, arguments, f"{what}-")
    array = read_array(source)
    way = getattr(arguments, f"{what}_in")
    return array.T if in_columns(source, array.shape, length, way, what) else array
