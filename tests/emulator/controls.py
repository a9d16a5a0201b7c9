"""Loads the emulator's module, and steers it through the C functions of controls.cpp."""

import ctypes
import importlib.util
from functools import cache
from pathlib import Path

from tests.emulator.build import SANITIZING, build_emulator

ORDERS = ("forward", "reverse", "shuffle")


def load_module(path: Path):
    spec = importlib.util.spec_from_file_location(path.stem, path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


class Emulator:
    def __init__(self, path: Path):
        self.module = load_module(path)
        self.library = ctypes.CDLL(str(path))
        self.library.emulator_barriers.restype = ctypes.c_char_p
        self.library.emulator_probe.restype = ctypes.c_char_p

    def configure(self, order: str, *, seed: int = 1, drop: str = "") -> None:
        """Orders the blocks, warps and lanes. `drop` is one of `barriers()`, to be ignored."""
        self.library.emulator_configure(ORDERS.index(order), seed, drop.encode())

    def barriers(self) -> list[str]:
        """The "file:line" of each barrier that a kernel has reached since `configure`."""
        return self.library.emulator_barriers().decode().splitlines()


@cache
def load_emulator() -> Emulator:
    return Emulator(build_emulator(SANITIZING))
