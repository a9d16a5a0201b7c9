"""The text that Octave's `save` writes by default, whatever the file is called.

Each variable is a line `# name: NAME`, more lines `# key: value`, and then its numbers.
"""

import math
import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from alista_fast.cli.arrays.variables import Variable

_NAME = re.compile(r"^# name: (.*)\n(?=# type: )", re.MULTILINE)
_KEY = re.compile(r"^# (\w+): (.*)$", re.MULTILINE)
_NUMERIC = re.compile(
    r"(global )?(float |sparse |u?int\d+ )?(complex |bool )?(diagonal )?(matrix|scalar)|bool"
)


def is_octave_text(start: bytes) -> bool:
    """Whether a file that starts so is of this kind."""
    return re.search(rb"^# name: .*\n# type: ", start, re.MULTILINE) is not None


def octave_variables(path: Path) -> dict[str, Variable]:
    """Every variable but text. A field of a struct is named as in Octave, such as `data.b`."""
    _, *parts = _NAME.split(path.read_text(encoding="utf-8", errors="replace"))
    blocks = zip(parts[::2], parts[1::2], strict=True)
    return dict(found for name, text in blocks for found in _in_block(name, text, blocks))


def _in_block(
    name: str, text: str, following: Iterator[tuple[str, str]]
) -> Iterator[tuple[str, Variable]]:
    """The variables in one block. A container's members are the blocks that follow it."""
    keys = dict(_KEY.findall(text))
    kind, words = keys["type"], _KEY.sub("", text).split()
    shape = tuple(int(keys[key]) for key in ("rows", "columns") if key in keys)
    if "string" in kind:
        return
    if "ndims" in keys:
        axes = int(keys["ndims"])
        shape, words = tuple(map(int, words[:axes])), words[axes:]
    if _NUMERIC.fullmatch(kind):
        yield name, Variable(shape, partial(_array, keys, shape, words))
        return
    members: list[tuple[str, Variable]] = []
    for _ in range(math.prod(shape) if kind.endswith("cell") else int(keys.get("length", 0))):
        field, inner = next(following)
        members += _in_block(f"{name}.{field}", inner, following)
    yield from members if kind.endswith("scalar struct") else [(name, Variable(()))]


def _array(keys: dict[str, str], shape: tuple[int, ...], words: list[str]) -> np.ndarray:
    kind = keys["type"]
    # A complex number is written (re,im), and NA is a kind of NaN.
    parts = " ".join(words).translate(str.maketrans("(,)", "   ")).replace("NA", "NaN")
    values = np.array(parts.split(), np.float32 if "float" in kind else np.float64)
    if "sparse" in kind:
        entries = values.reshape(int(keys["nnz"]), 4 if "complex" in kind else 3)
        values = entries[:, 2:].ravel()
    if "complex" in kind:
        values = values.view(np.result_type(values, np.complex64))
    if "sparse" not in kind and "diagonal" not in kind:
        return values.reshape(shape, order="F" if "ndims" in keys else "C")
    array = np.zeros(shape, values.dtype)
    if "sparse" in kind:
        array[tuple(entries[:, :2].astype(int).T - 1)] = values
    else:
        array[np.diag_indices(min(shape))] = values
    return array
