"""The operator that runs a stack of layers, with its hand-written gradient.

Everything here is real, and has one batch axis. Without D, W and G, `b` is the first layer's u.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from alista_fast._ops import native
from alista_fast._ops.checks import expect, expect_groups, for_kernel
from alista_fast._ops.products import exact_matmul
from alista_fast._ops.registration import define_operator
from alista_fast._ops.sparse_product import skipping_zeros

_MOST_ATOMS = 2**26  # The kernels address one signal's scratch rows with 32 bits.
# Values in each per-layer record of the backward pass: within a CPU's cache, or filling a GPU.
_MOST_RECORDED = {"cpu": 2**21, "cuda": 2**26}


class Inputs(NamedTuple):
    """The operator's tensors. The kernels read W and G, and D where G is None."""

    b: Tensor
    D: Any
    W: Any
    gram: Tensor | None
    gamma: Tensor
    theta: Tensor | None
    beta: Tensor | None
    slope: Tensor | None
    support: Tensor | None
    atom_weight: Any
    signal_weight: Tensor | None
    fitted_range: Tensor | None
    start: Tensor | None
    start_previous: Tensor | None


BATCHED = ("b", "signal_weight", "start", "start_previous")
_RECORDED = frozenset(("D", "W", "atom_weight"))  # Their gradients need a row for each layer.
_SCALARS = ("gamma", "theta", "beta", "slope")


def stack_fields(
    inputs: Sequence[Any], group: int, flags: int, reads_atoms: bool = False
) -> tuple[Any, ...]:
    """Checks the `Inputs`, and lays them out as `Stack` in csrc/stack/params.h."""
    b, D, W, gram, gamma, theta, beta, slope, support, weight, *rest = inputs
    signal_weight, fitted_range, start, start_previous = rest
    dtype, device = b.dtype, b.device
    if dtype is not torch.float32 and dtype is not torch.float64:
        raise TypeError(f"b has dtype {dtype}, but must have torch.float32 or torch.float64")
    batch, measurements = b.shape
    atoms = measurements if W is None else W.shape[1]
    per_layer = gamma.shape
    (layers,) = per_layer
    if not (0 < atoms <= _MOST_ATOMS and 0 < measurements <= _MOST_ATOMS and layers > 0):
        raise ValueError(
            f"there are {measurements} measurements, {atoms} atoms and {layers} layers, but there "
            f"must be from 1 to {_MOST_ATOMS} of each"
        )
    if D is not None and W is None:
        raise ValueError("W is None, but is needed with D")
    if D is not None and gram is None and measurements > atoms:
        raise ValueError(f"gram is None, but is needed for a D of shape {(measurements, atoms)}")
    if group != 1:
        expect_groups(group, atoms)
    W, weight_stride = _matrix("W", W, (measurements, atoms), dtype, device)
    gram, gram_stride = _matrix("gram", gram, (atoms, atoms), dtype, device)
    by_atom = D.T if D is not None and (reads_atoms or gram is None) else None
    weight_shape = (atoms,) if weight is None or weight.ndim == 1 else (layers, atoms)
    return (
        b.contiguous().resolve_neg(),
        W,
        gram,
        for_kernel("D.T", by_atom, (atoms, measurements), dtype, device),
        for_kernel("gamma", gamma, per_layer, dtype, device),
        for_kernel("theta", theta, per_layer, dtype, device),
        for_kernel("beta", beta, per_layer, dtype, device),
        for_kernel("s", slope, per_layer, dtype, device),
        for_kernel("support", support, per_layer, torch.int64, device),
        for_kernel("atom_weight", weight, weight_shape, dtype, device),
        for_kernel("signal_weight", signal_weight, (batch,), dtype, device),
        for_kernel("fitted_range", fitted_range, (3,), dtype, device),
        for_kernel("start", start, (batch, atoms), dtype, device),
        for_kernel("start_previous", start_previous, (batch, atoms), dtype, device),
        weight_stride,
        gram_stride,
        atoms if len(weight_shape) == 2 else 0,
        batch,
        measurements,
        atoms,
        layers,
        group,
        flags,
    )


def _matrix(
    name: str, matrix: Tensor | None, shape: tuple[int, int], dtype: Any, device: torch.device
) -> tuple[Tensor | None, int]:
    """A checked matrix and the stride of its rows, which may be padded."""
    if matrix is None:
        return None, 0
    expect(name, matrix, shape, dtype, device)
    row_stride, column_stride = matrix.stride()
    if column_stride == 1:
        return matrix.resolve_neg(), row_stride
    return matrix.contiguous().resolve_neg(), shape[1]


def _empty_outputs(*args: Any) -> tuple[Tensor, Tensor]:
    b, W, keep_previous = args[0], args[2], args[-1]
    batch, atoms = b.shape[0], (b if W is None else W).shape[1]
    return b.new_empty((batch, atoms)), b.new_empty((batch, atoms if keep_previous else 0))


def _forward(*args: Any) -> tuple[Tensor, Tensor]:
    *inputs, group, flags, keep_previous = args
    fields = stack_fields(inputs, group, flags)
    x, previous = _empty_outputs(*args)
    native.call("stack_forward", x, (*fields, x, previous if keep_previous else None))
    return x, previous


def _backward(needed: Sequence[bool], d_x: Tensor, d_previous: Tensor, *args: Any) -> list[Tensor]:
    *tensors, group, flags, keep_previous = args
    inputs = Inputs(*tensors)
    wanted = [name for name, wants in zip(Inputs._fields, needed, strict=True) if wants]
    d_outputs = d_x, d_previous if keep_previous else None
    size = max(1, _MOST_RECORDED[d_x.device.type] // (len(inputs.gamma) * d_x.shape[1]))
    if len(inputs.b) > size and not _RECORDED.isdisjoint(wanted):
        found = _gradients_in_chunks(size, wanted, inputs, *d_outputs, group, flags)
    else:
        found = _chunk_gradients(wanted, inputs, *d_outputs, group, flags)
    if "D" in wanted:
        found["D"] = exact_matmul(inputs.W, found["through_gram"].T)
    if "W" in wanted:
        found["W"] += exact_matmul(inputs.D, found["through_gram"])
    return [found[name] for name in wanted]


def _gradients_in_chunks(
    size: int,
    wanted: Sequence[str],
    inputs: Inputs,
    d_x: Tensor,
    d_previous: Tensor | None,
    *options: int,
) -> dict[str, Tensor]:
    """Takes `size` signals at a time, and sums them in order, which keeps the result repeatable."""
    sums: dict[str, Tensor] = {}
    parts: dict[str, list[Tensor]] = {name: [] for name in BATCHED if name in wanted}
    for first in range(0, len(inputs.b), size):
        rows = slice(first, first + size)
        chunk = inputs._replace(
            **{name: t[rows] for name in BATCHED if (t := getattr(inputs, name)) is not None}
        )
        d_outputs = d_x[rows], None if d_previous is None else d_previous[rows]
        for name, part in _chunk_gradients(wanted, chunk, *d_outputs, *options).items():
            if name in parts:
                parts[name].append(part)
            else:
                sums[name] = sums[name].add_(part) if name in sums else part
    return sums | {name: torch.cat(chunks) for name, chunks in parts.items()}


def _chunk_gradients(
    wanted: Sequence[str],
    inputs: Inputs,
    d_x: Tensor,
    d_previous: Tensor | None,
    group: int,
    flags: int,
) -> dict[str, Tensor]:
    """The gradients from some signals. D's, and part of W's, are left as that of G = DᵀW."""
    fields = stack_fields(inputs, group, flags)
    b, W, layers = inputs.b, inputs.W, len(inputs.gamma)
    batch, atoms = codes = len(b), (b if W is None else W).shape[1]

    asked = set(wanted)

    def output(shape: tuple[int, ...], *users: str) -> Any:
        return None if asked.isdisjoint(users) else b.new_empty(shape)

    d_scalars = b.new_empty((batch, len(_SCALARS), layers))
    d_correlation = output(codes, "b", "W")
    weight_shape = () if inputs.atom_weight is None else inputs.atom_weight.shape
    d_atom_weight = output((batch, *weight_shape), "atom_weight")
    found = {
        "signal_weight": output((batch,), "signal_weight"),
        "start": output(codes, "start"),
        "start_previous": output(codes, "start_previous"),
    }
    gram_inputs, d_updates = (output((batch * layers, atoms), "D", "W") for _ in range(2))
    native.call(
        "stack_backward",
        b,
        (
            *fields,
            for_kernel("the gradient of x", d_x, codes, b.dtype, b.device),
            for_kernel("the gradient of x_previous", d_previous, codes, b.dtype, b.device),
            d_scalars,
            d_correlation,
            d_atom_weight,
            *found.values(),
            gram_inputs,
            d_updates,
        ),
    )
    sums = map(Tensor.clone, d_scalars.sum(0).unbind())  # Outputs must not share memory.
    found |= {name: total for name, total in zip(_SCALARS, sums, strict=True) if name in asked}
    if "b" in wanted:
        found["b"] = d_correlation if W is None else exact_matmul(d_correlation, W.T)
    if "W" in wanted:
        found["W"] = exact_matmul(b.T, d_correlation)
    if gram_inputs is not None:
        found["through_gram"] = skipping_zeros(gram_inputs.T, d_updates)
    if d_atom_weight is not None:
        found["atom_weight"] = d_atom_weight.sum(0)
    return {name: gradient for name, gradient in found.items() if gradient is not None}


stack = define_operator(
    "stack",
    tensors=", ".join(
        f"Tensor{'' if name in ('b', 'gamma') else '?'} {name}" for name in Inputs._fields
    ),
    options="int group, int flags, bool keep_previous",
    outputs=2,
    batched=BATCHED,
    forward=_forward,
    backward=_backward,
    empty_outputs=_empty_outputs,
)
"""Takes the `Inputs` and the options, and returns x and x_previous, which is empty unless kept."""
