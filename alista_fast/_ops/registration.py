"""Makes a pair of kernels behave like one of torch's own differentiable operators."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad

_NAMESPACE = "alista_fast"
_PLAIN_TYPES = (Tensor, torch.nn.Parameter)

Operator = Callable[..., tuple[Tensor, ...]]


def define_operator(
    name: str,
    *,
    tensors: str,
    options: str = "",
    outputs: int = 1,
    batched: Sequence[str] = (),
    forward: Callable[..., Sequence[Tensor]],
    backward: Callable[..., Sequence[Tensor]],
    empty_outputs: Callable[..., Sequence[Tensor]],
) -> Operator:
    """Registers `alista_fast::name` with autograd, `vmap`, `torch.compile` and `torch.export`.

    Args:
        name: The operator's name. Its gradient is registered as `name_backward`.
        tensors: The schema of the leading arguments, such as "Tensor b, Tensor? W".
        options: The schema of the others, such as "int group, bool exact".
        outputs: How many tensors it returns.
        batched: The tensors whose first axis is the batch, as every output's must then be.
        forward: Maps `(*tensors, *options)` to new, contiguous outputs.
        backward: Maps `(needed, *output_gradients, *tensors, *options)` to a new, contiguous
            gradient for each tensor that `needed` marks. Only the inputs are saved for it.
        empty_outputs: Like `forward`, but only allocates.

    Returns:
        A function of `(*tensors, *options)`, by position, that returns a tuple of tensors.
    """
    names = [argument.split()[-1] for argument in tensors.split(",")]
    count = len(names)
    arguments = f"{tensors}, {options}" if options else tensors
    gradients = ", ".join(f"Tensor gradient_{i}" for i in range(outputs))

    def empty_gradients(needed: Sequence[bool], *rest: Any) -> list[Tensor]:
        inputs = rest[outputs : outputs + count]
        return [t.new_empty(t.shape) for t, wanted in zip(inputs, needed, strict=True) if wanted]

    def checked_backward(needed: Sequence[bool], *rest: Any) -> Sequence[Tensor]:
        for argument, tensor, wanted in zip(names, rest[outputs:], needed, strict=False):
            if wanted and tensor is None:
                raise ValueError(f"the gradient of {argument} is needed, but {argument} is None")
        return backward(needed, *rest)

    is_batched = [argument in batched for argument in names]
    forward_op = _register(name, arguments, forward, empty_outputs, is_batched)
    backward_op = _register(
        f"{name}_backward",
        f"bool[] needed, {gradients}, {arguments}",
        checked_backward,
        empty_gradients,
    )

    class Backward(torch.autograd.Function):
        generate_vmap_rule = True

        @staticmethod
        def forward(*args: Any) -> tuple[Tensor, ...]:
            return tuple(backward_op([flag == "1" for flag in args[0]], *args[1:]))

        @staticmethod
        def setup_context(ctx: Any, inputs: Any, output: Any) -> None:
            pass

        backward = jvp = staticmethod(_refuse)

    def setup_context(ctx: Any, inputs: Sequence[Any], output: Any) -> None:
        ctx.save_for_backward(*inputs[:count])
        ctx.options = inputs[count:]

    def differentiate(ctx: Any, *output_gradients: Tensor) -> tuple[Tensor | None, ...]:
        needed = list(ctx.needs_input_grad[:count])
        # Autograd's zeros, as from the gradient of sgn, can have no memory for a kernel to read.
        given = (g.clone() if g._is_zerotensor() else g for g in output_gradients)
        args = (*given, *ctx.saved_tensors, *ctx.options)
        if torch.is_grad_enabled():
            # A string, unlike a list, is one leaf to the vmap rule that torch generates.
            found = Backward.apply("".join("1" if wanted else "0" for wanted in needed), *args)
        else:
            found = (backward if is_plain(args) else backward_op)(needed, *args)
        remaining = iter(found)
        return tuple(next(remaining) if wanted else None for wanted in ctx.needs_input_grad)

    def run(*args: Any) -> tuple[Tensor, ...]:
        return tuple((forward if is_plain(args) else forward_op)(*args))

    # Function.apply asks for the signature on every call, which is slow unless it is stored.
    run.__signature__ = inspect.signature(run)  # type: ignore[attr-defined]
    methods: dict[str, Any] = {
        "forward": run,
        "setup_context": setup_context,
        "backward": differentiate,
        "jvp": _refuse,
    }
    function: Any = type(
        name.title().replace("_", ""),
        (torch.autograd.Function,),
        {"generate_vmap_rule": True} | {key: staticmethod(f) for key, f in methods.items()},
    )
    # Compiled and exported graphs hold the operator itself, so it needs the same gradient.
    torch.library.register_autograd(
        f"{_NAMESPACE}::{name}",
        lambda ctx, gradients: differentiate(ctx, *gradients),
        setup_context=setup_context,
    )

    def operator(*args: Any) -> tuple[Tensor, ...]:
        if is_traced():
            return tuple(forward_op(*args))
        # The dispatcher and Function.apply each take about as long as decoding a signal.
        if is_plain(args) and not (torch.is_grad_enabled() and _any_requires_grad(args)):
            return forward(*args)  # type: ignore[return-value]
        return function.apply(*args)

    return operator


def is_traced() -> bool:
    """Whether a graph is being recorded."""
    return torch.compiler.is_compiling() or torch._C._get_tracing_state() is not None


def is_exporting_to_onnx() -> bool:
    """Whether a graph is being recorded for a runtime that has none of these operators."""
    return torch.compiler.is_exporting() and torch.onnx.is_in_onnx_export()


def is_plain(args: Sequence[Any]) -> bool:
    """Whether the tensors are what they seem, with no transform or tracer waiting for the call."""
    if (
        torch._C._are_functorch_transforms_active()
        or torch._C._len_torch_dispatch_stack()
        or forward_ad._current_level >= 0
    ):
        return False
    for value in args:
        if value is not None and type(value) not in _PLAIN_TYPES and isinstance(value, Tensor):
            return False
    first = args[0]
    return not first.is_meta and torch._C._has_storage(first)


def _refuse(ctx: Any, *_: Any) -> Any:
    raise RuntimeError(
        "alista_fast's kernels have no second derivative and no forward-mode derivative; "
        'use alista_fast.reference or engine="reference"'
    )


def _any_requires_grad(args: Sequence[Any]) -> bool:
    return any(isinstance(value, Tensor) and value.requires_grad for value in args)


def _register(
    name: str,
    arguments: str,
    kernel: Callable[..., Sequence[Tensor]],
    fake: Callable[..., Sequence[Tensor]],
    is_batched: Sequence[bool] = (),
) -> Any:
    qualified = f"{_NAMESPACE}::{name}"
    torch.library.define(qualified, f"({arguments}) -> Tensor[]")
    torch.library.impl(qualified, ("cpu", "cuda"), lambda *args: list(kernel(*args)))
    torch.library.register_fake(qualified, lambda *args: list(fake(*args)))
    op = getattr(getattr(torch.ops, _NAMESPACE), name).default
    torch.library.register_vmap(
        qualified, lambda info, axes, *args: _map(op, is_batched, info.batch_size, axes, args)
    )
    return op


def _map(
    op: Any, is_batched: Sequence[bool], size: int, axes: Sequence[Any], args: Sequence[Any]
) -> tuple[list[Tensor], list[int]]:
    """The vmap rule: one call if the mapped axis can join the batch, and a loop otherwise."""
    mapped = [isinstance(axis, int) for axis in axes]
    moved = [a.movedim(axis, 0) if m else a for a, axis, m in zip(args, axes, mapped, strict=True)]
    joins = [*is_batched, *[False] * (len(args) - len(is_batched))]
    if all(join for join, m in zip(joins, mapped, strict=True) if m):
        folded = [
            (a if m else a.expand(size, *a.shape)).flatten(0, 1) if join and a is not None else a
            for a, m, join in zip(moved, mapped, joins, strict=True)
        ]
        results = [result.unflatten(0, (size, -1)) for result in op(*folded)]
    else:
        calls = [
            op(*(a[i] if m else a for a, m in zip(moved, mapped, strict=True))) for i in range(size)
        ]
        results = [torch.stack(parts) for parts in zip(*calls, strict=True)]
    return results, [0] * len(results)
