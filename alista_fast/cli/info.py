"""Prints the versions, the backends, and why CUDA is or is not in use."""

import argparse
import platform
from importlib import metadata
from pathlib import Path

import numpy as np
import torch

import alista_fast as af
from alista_fast._ops.native import INSTRUCTION_SETS, backend_name
from alista_fast.cli.options import why_not_cuda
from alista_fast.storage.format import VERSION


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", type=Path, nargs="?", help="describe this saved model instead")


def run(arguments: argparse.Namespace) -> None:
    if arguments.model:
        print(af.load(arguments.model))
        return
    facts = {
        "alista-fast": _own_version(),
        "file format": VERSION,
        "Python": f"{platform.python_version()} on {platform.system()} {platform.machine()}",
        "torch": torch.__version__,
        "NumPy": np.__version__,
        "CPU backend": f"{backend_name(torch.device('cpu'))}, of {', '.join(INSTRUCTION_SETS)}",
        "threads": torch.get_num_threads(),
        "CUDA": _cuda(),
    }
    for name, fact in facts.items():
        print(f"{name:<13}{fact}")


def _own_version() -> str:
    try:
        return metadata.version("alista-fast")
    except metadata.PackageNotFoundError:
        return "not installed; running from its source folder"


def _cuda() -> str:
    if reason := why_not_cuda():
        return f"not in use: {reason}"
    names = (torch.cuda.get_device_name(index) for index in range(torch.cuda.device_count()))
    return f"in use for tensors on a GPU and with --device cuda: {', '.join(names)}"
