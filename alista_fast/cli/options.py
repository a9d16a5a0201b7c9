"""Options that several commands have."""

import argparse

import torch

from alista_fast._ops.native import cuda_obstacle

WAYS = ("rows", "columns")


def add_device(parser: argparse.ArgumentParser) -> None:
    """Adds --device, which refuses a GPU that cannot be used."""
    parser.add_argument("--device", type=_device, default="cpu", help="cpu (default), or cuda")


def why_not_cuda() -> str | None:
    """What keeps torch or the kernels from a GPU, or None if nothing does."""
    reasons = [cuda_obstacle()]
    if torch.version.cuda is None:
        reasons.insert(0, f"torch {torch.__version__} was built without CUDA")
    elif not torch.cuda.is_available():
        reasons.insert(0, "torch finds no GPU")
    return ", and ".join(filter(None, reasons)) or None


def _device(name: str) -> torch.device:
    try:
        device = torch.device(name)
        if device.type == "cuda" and (reason := why_not_cuda()):
            raise RuntimeError(reason)
        torch.zeros(1, device=device).item()
    except (AssertionError, ImportError, RuntimeError) as error:
        reason = str(error).partition("\n")[0]
        raise argparse.ArgumentTypeError(f"cannot use {name}: {reason}") from None
    return device
