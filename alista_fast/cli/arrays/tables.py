"""Finds the block of numbers in a text table, under its titles and beside its labels."""

import re
from typing import NamedTuple

import numpy as np

from alista_fast.cli.arrays.cells import Number, number_reader, read_rows
from alista_fast.cli.arrays.source import Source

_MISSING = re.compile(r"|-+|\?|n/?a|null|none|#.*[!?]|#n/a|#+", re.IGNORECASE)
_LABEL = re.compile(r"[^\W\d].*|\d+[-/:.]\d+[-/:.]\d.*|\d+:\d\d")  # a name, date or time
_INDEX_NAME = re.compile(r"id|index|idx|time|timestamp|label|class|no\.?|#", re.IGNORECASE)
_SUMMARY = re.compile(r"(grand |sub)?(totals?|sum|mean|average):?", re.IGNORECASE)


class _Row(NamedTuple):
    line: int
    cells: list[str]
    numbers: list[Number | None]


def _columns(rows: list[_Row], kept: slice) -> list[_Row]:
    return [_Row(line, cells[kept], numbers[kept]) for line, cells, numbers in rows]


def read_table(source: Source) -> np.ndarray:
    """The numbers of a CSV file, or of one with semicolons, tabs or spaces."""
    cells, delimiter = read_rows(source)
    read = number_reader(source, cells, delimiter)
    rows = [_Row(*row, [read(cell) for cell in row.cells]) for row in cells]
    while rows and not any(row.cells[0] for row in rows):
        rows = _columns(rows, slice(1, None))

    header = None
    while rows and source.skip_rows is None and _is_heading(rows, header):
        header = rows.pop(0)
    if not rows:
        raise ValueError(f"{source.path} holds no table of numbers")
    # Between spaces, the words of a title would count as columns.
    if header and delimiter != " " and len(header.cells) > max(len(row.cells) for row in rows):
        raise ValueError(f"{source.path}: the column {header.cells[-1]!r} has no values")
    while _are_names(rows, -1):
        rows = _columns(rows, slice(-1))
    corner = header.cells[0] if header else None
    if has_labels := source.skip_columns is None and (corner == "" or _are_names(rows, 0)):
        if _SUMMARY.fullmatch(label := rows[-1].cells[0]):
            raise ValueError(f"{source.path}, line {rows[-1].line}: remove the row of {label!r}")
        rows = _columns(rows, slice(1, None))

    array = _as_array(source, rows, first_column=1 + (source.skip_columns or has_labels))
    if source.skip_rows is None and header is None and _is_axis(array[0]):
        raise _doubt(source, "row", "is evenly spaced", rows[0].line)
    if source.skip_columns is None and not has_labels:
        if corner and _INDEX_NAME.fullmatch(corner):
            raise _doubt(source, "column", f"is called {corner!r}", 1)
        if _is_axis(array[:, 0]):
            raise _doubt(source, "column", "is evenly spaced", 1)
    return array


def _is_heading(rows: list[_Row], above: _Row | None) -> bool:
    """Whether the first row is a title or names the columns."""
    _, cells, numbers = rows[0]
    if all(number is None for number in numbers):
        return not all(_MISSING.fullmatch(cell) for cell in cells)
    # As pandas numbers its columns, with nothing above the index.
    return above is None and not cells[0] and numbers[1:] == list(range(len(cells) - 1))


def _are_names(rows: list[_Row], column: int) -> bool:
    """Whether a column beside others holds nothing but words, dates or times."""
    return all(
        len(cells) > 1
        and numbers[column] is None
        and _LABEL.fullmatch(cells[column])
        and not _MISSING.fullmatch(cells[column])
        for _, cells, numbers in rows
    )


def _as_array(source: Source, rows: list[_Row], first_column: int) -> np.ndarray:
    first = rows[0]
    for line, cells, numbers in rows:
        if None in numbers:
            column = numbers.index(None)
            found = f"{cells[column]!r} is not a number" if cells[column] else "the cell is empty"
            raise ValueError(
                f"{source.path}, line {line}, column {first_column + column}: {found}. Correct it, "
                f"or leave labels out with {source.option('skip-rows')} or "
                f"{source.option('skip-columns')}"
            )
        if len(cells) != len(first.cells):
            raise ValueError(
                f"{source.path}: line {line} has {len(cells)} numbers, "
                f"but line {first.line} has {len(first.cells)}"
            )
    return np.array([row.numbers for row in rows])


def _is_axis(values: np.ndarray) -> bool:
    """Whether the values look like an index, times or wavelengths, and not like data."""
    if len(values) < 3 or not np.isfinite(values).all():
        return False
    steps = np.diff(values)
    return bool(steps[0] != 0 and np.allclose(steps, steps[0], rtol=0.02, atol=0))


def _doubt(source: Source, axis: str, reason: str, count: int) -> ValueError:
    option = source.option(f"skip-{axis}s")
    return ValueError(
        f"{source.path}: the first {axis} {reason}, so it may hold labels; "
        f"leave it out with {option} {count}, or keep it with {option} {count - 1}"
    )
