"""The one door to the compiled kernels, and the choice of backend."""

import os
from collections.abc import Callable
from functools import cache
from typing import Any

import torch
from torch import Tensor

from alista_fast import _C

# In the order of the enum in csrc/bindings.cpp.
BACKENDS = ("simd128", "avx2", "avx512", "cuda")
_CUDA = BACKENDS.index("cuda")

INSTRUCTION_SETS = tuple(name for i, name in enumerate(BACKENDS[:_CUDA]) if _C.can_run(i))
"""What this processor can run, slowest first."""


def _chosen_instruction_set() -> int:
    name = os.environ.get("ALISTA_FAST_ISA") or INSTRUCTION_SETS[-1]
    if name not in INSTRUCTION_SETS:
        raise ValueError(f"ALISTA_FAST_ISA is {name!r}, but this machine runs {INSTRUCTION_SETS}")
    return BACKENDS.index(name)


# The tests replace these two, to run each instruction set and the CUDA emulator on CPU tensors.
module: Any = _C
host_backend = _chosen_instruction_set()


@cache
def cuda_obstacle() -> str | None:
    """Why the CUDA kernels cannot run here, or None if they can."""
    return _C.cuda_obstacle()


def has_kernels(tensor: Tensor) -> bool:
    """Whether the tensor's device is served by the kernels. Others use the reference."""
    return tensor.is_cpu or tensor.is_cuda or tensor.is_meta


def backend_name(device: torch.device) -> str:
    """What runs the ops on a device."""
    return {"cpu": BACKENDS[host_backend], "cuda": "cuda"}.get(device.type, "reference")


def call(kernel: str, like: Tensor, fields: tuple[Any, ...]) -> None:
    """Runs a kernel of csrc/kernels.h in the dtype and on the device of `like`.

    `fields` fill the kernel's struct in order: tensors, None, ints and floats. The kernel trusts
    them, so the caller has checked each tensor's shape, dtype, device and layout.
    """
    is_double = like.dtype is torch.float64
    run = getattr(module, kernel)
    if like.is_cpu:
        run(fields, is_double, host_backend, torch.get_num_threads(), 0, 0, None)
        return
    if obstacle := cuda_obstacle():
        raise RuntimeError(f"cannot run on {like.device}: {obstacle}")
    device = like.device
    # What compiled graphs call. torch.cuda.current_stream takes several microseconds more.
    stream = torch._C._cuda_getCurrentRawStream(device.index)
    run(fields, is_double, _CUDA, 1, device.index, stream, _allocator(device))


def _allocator(device: torch.device) -> Callable[[int], Tensor]:
    # Torch reuses memory in stream order, so it may be freed while the kernel is still queued.
    return lambda size: torch.empty(size, dtype=torch.uint8, device=device)
