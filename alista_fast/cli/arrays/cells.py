"""Splits a text table into cells, and reads the numbers in them."""

import csv
import re
from collections.abc import Callable
from typing import NamedTuple

from alista_fast.cli.arrays.source import Source

Number = float | complex

_COMMENT = re.compile(r'[#%](\s|$|[#%])|"?sep=.\"?\s*$')
_QUOTED = re.compile(r'"[^"]*"')
_LINES_SAMPLED = 50
_COMMA_DECIMAL = re.compile(r"[-+−]?\d+(\.\d{3})*(,\d+([eE][-+]?\d+)?)?")
_IMAGINARY = re.compile(r"\(?([^()]*[\d.][^()]*?)\*?[ijI]\)?")


class Row(NamedTuple):
    """The cells of a line, and its number in the file."""

    line: int
    cells: list[str]


def read_rows(source: Source) -> tuple[list[Row], str]:
    """The rows that hold anything, without their empty last cells, and what separated the cells."""
    # Only labels can hold anything but ASCII, so their encoding does not matter.
    text = source.path.read_text(encoding="utf-8-sig", errors="replace")
    if "\0" in text:
        raise ValueError(f"{source.path} is not UTF-8 text; save it as CSV, .npy, .npz or .mat")
    lines = text.replace("\x1a", "").split("\n")
    skipped = source.skip_rows or 0
    lines = ["" if i < skipped or _COMMENT.match(line) else line for i, line in enumerate(lines)]
    delimiter = _delimiter(source, [line for line in lines if line.strip()][-_LINES_SAMPLED:])
    if delimiter == " ":
        lines = [" ".join(line.split()) for line in lines]
    reader = csv.reader((f"{line}\n" for line in lines), delimiter=delimiter, skipinitialspace=True)
    rows = []
    for fields in reader:
        cells = [cell.strip() for cell in fields[source.skip_columns :]]
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            rows.append(Row(reader.line_num, cells))
    return rows, delimiter


def _delimiter(source: Source, last_lines: list[str]) -> str:
    """The separator in the table's lower half, where no title or header can mislead."""
    lines = [_QUOTED.sub("_", line).strip() for line in last_lines[len(last_lines) // 2 :]]
    for delimiter in ";\t|":
        # A tab after each comma is only spacing.
        if any(delimiter in line.replace(",\t", ",") for line in lines):
            return delimiter
    if source.decimal == "comma" or not any("," in line for line in lines):
        return "," if any("_,_" in line for line in lines) else " "
    if source.decimal is None and all(_COMMA_DECIMAL.fullmatch(line) for line in lines):
        raise ValueError(
            f"{source.path} has lines such as {max(lines, key=len)!r}, which may be one number or "
            f"two; say which with {source.option('decimal')} comma or point"
        )
    return ","


def number_reader(
    source: Source, rows: list[Row], delimiter: str
) -> Callable[[str], Number | None]:
    """A function that gives a cell's number, or None, with the decimal mark of this table."""
    mark = {"point": ".", "comma": ",", None: None}[source.decimal] or _decimal_mark(
        source, rows, delimiter
    )
    other = "," if mark == "." else "."
    grouped = _grouped(f"[{other}'’ \u00a0\u202f]", mark)

    def read(cell: str) -> Number | None:
        if grouped.fullmatch(cell):
            cell = re.sub(rf"[^-−\d{mark}]", "", cell)
        return None if other in cell else _number(cell.replace(mark, "."))

    return read


def _grouped(separator: str, mark: str) -> re.Pattern[str]:
    return re.compile(rf"[-+−]?[1-9]\d{{0,2}}({separator}\d{{3}})+([{mark}]\d*)?")


def _decimal_mark(source: Source, rows: list[Row], delimiter: str) -> str:
    """The mark of the first number that can be read in one way only."""
    doubtful = None
    for row in reversed(rows):
        for cell in row.cells:
            if "." not in cell and "," not in cell:
                continue
            marks = [mark for mark in ".," if _can_have_mark(cell, mark)]
            if len(marks) == 1:
                return marks[0]
            # Semicolons come from the countries where 1.234 may be a whole number.
            if marks and ("," in cell or delimiter == ";"):
                doubtful = f"{source.path}, line {row.line}: {cell!r}"
    if doubtful:
        raise ValueError(
            f"{doubtful} may have decimals or thousands; "
            f"give the decimal mark with {source.option('decimal')} comma or point"
        )
    return "."


def _can_have_mark(cell: str, mark: str) -> bool:
    other = "," if mark == "." else "."
    if other in cell:
        return _grouped(f"[{other}]", mark).fullmatch(cell) is not None
    return _number(cell.replace(mark, ".")) is not None


def _number(cell: str) -> Number | None:
    if "_" in cell:  # Python would read the label 1_2 as 12.
        return None
    try:
        return float(cell)
    except ValueError:
        cell = cell.replace("−", "-")
    try:
        if imaginary := _IMAGINARY.fullmatch(cell):
            return complex(imaginary[1].replace(" ", "").replace("+-", "-") + "j")
        return float(cell)
    except ValueError:
        return None
