"""Decodes a file of signals with a saved decoder."""

import argparse
import itertools
import math
import mmap
import sys
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from tqdm import tqdm

import alista_fast as af
from alista_fast.atomic import replacing
from alista_fast.cli.arrays.reading import in_columns, read_array
from alista_fast.cli.arrays.source import Source
from alista_fast.cli.arrays.writing import Codes, expect_new, writer_for
from alista_fast.cli.options import WAYS, add_device
from alista_fast.models.base import Decoder

_CHUNK_VALUES = 2**21  # in the signals and codes that are in memory at once
_FAILURES_NAMED = 10


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("decoder", type=Path, help="a file from `alista-fast fit` or from `save`")
    add("signals", type=Path, help="a .npy file of any size, or a .npz, .mat or .csv file")
    add("-o", "--output", type=Path, required=True, help="the codes, in any of those formats")
    add("--signals-in", choices=WAYS, help="how the signals lie, if their shape does not say")
    add("--report", type=Path, metavar="CSV", help="write how well each signal converged")
    add_device(parser)
    Source.add_arguments(parser)


def run(arguments: argparse.Namespace) -> None:
    write = writer_for(arguments.output)
    expect_new(arguments.output, arguments.decoder, arguments.signals)
    if arguments.report:
        expect_new(arguments.report, arguments.decoder, arguments.signals, arguments.output)
    decoder = af.load(arguments.decoder, arguments.device)
    if not isinstance(decoder, Decoder):
        raise ValueError(f"{arguments.decoder} holds a model for images; use `alista-fast denoise`")
    source = Source.from_arguments(arguments.signals, arguments)
    array = read_array(source)
    length, atoms = decoder.dictionary.measurements, decoder.dictionary.atoms
    columns = in_columns(source, array.shape, length, arguments.signals_in, "signals")
    if array.dtype.kind == "c" and not decoder.dictionary.is_complex:
        raise ValueError(
            f"{source.path} is complex, but the decoder is real; fit one with --dtype complex64"
        )
    signals = array.T if columns else array
    count = math.prod(signals.shape[:-1])

    with ExitStack() as stack:
        output = stack.enter_context(replacing(arguments.output))
        tally = _Tally(
            stack.enter_context(replacing(arguments.report)) if arguments.report else None
        )
        bar = stack.enter_context(tqdm(total=count, desc="decode", unit=" signals", disable=None))

        def decoded(chunk: np.ndarray) -> np.ndarray:
            x, info = decoder.solve(chunk)
            tally.add(info)
            bar.update(len(chunk))
            return x

        chunks = map(decoded, _chunks(signals, max(1, _CHUNK_VALUES // (length + atoms))))
        first = next(chunks)
        shape = (*signals.shape[:-1], atoms)
        write(output, Codes(shape, first.dtype, columns, itertools.chain([first], chunks)))
    way = "columns" if columns else "rows"
    print(f"Wrote {arguments.output}: {count} codes of length {atoms}, in {way}")
    if tally.failures:
        print(f"alista-fast: warning: {tally}", file=sys.stderr)


def _chunks(signals: np.ndarray, size: int) -> Iterator[np.ndarray]:
    """Copies of the (..., N) signals as rows, `size` at a time. No signals give one empty chunk."""
    signals = np.atleast_2d(signals)
    batch = signals.shape[:-1]
    mapping: Any = signals
    while isinstance(mapping, np.ndarray):
        mapping = mapping.base
    for start in range(0, math.prod(batch) or 1, size):
        # Not by reshaping, which would copy the whole of an array in Fortran's order.
        rows = np.arange(start, min(start + size, math.prod(batch)))
        yield signals[np.unravel_index(rows, batch)]
        if isinstance(mapping, mmap.mmap):  # Or the pages read would count as this process's.
            mapping.madvise(mmap.MADV_DONTNEED)


class _Tally:
    """Counts the signals that did not converge, and writes a line about each signal to a report."""

    def __init__(self, report: BinaryIO | None) -> None:
        self.signals = self.failures = 0
        self._first_failures: list[int] = []
        self._report = report
        if report:
            report.write(b"signal,converged,residual,layers\n")

    def add(self, info: Any) -> None:
        numbers = self.signals + np.arange(len(info.converged))
        failed = numbers[~info.converged]
        self.signals += len(numbers)
        self.failures += len(failed)
        self._first_failures += failed[: _FAILURES_NAMED - len(self._first_failures)].tolist()
        if self._report:
            table = np.column_stack((numbers, info.converged, info.residual, info.layers))
            np.savetxt(self._report, table, "%d,%d,%.6g,%d")

    def __str__(self) -> str:
        named = ", ".join(map(str, self._first_failures))
        more = ", ... (--report lists all)" if self.failures > _FAILURES_NAMED else ""
        return (
            f"{self.failures} of {self.signals} signals did not converge, so their codes may be "
            f"wrong. Counting from 0, they are {named}{more}"
        )
