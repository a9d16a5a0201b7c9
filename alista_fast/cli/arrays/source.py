"""A file to read, with the options that settle what it leaves open."""

import argparse
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

_OPTIONS: dict[str, dict[str, Any]] = {
    "variable": {"metavar": "NAME", "help": "which array of a .mat or .npz file to read"},
    "skip-rows": {"type": int, "metavar": "K", "help": "a text file's lines before the numbers"},
    "skip-columns": {"type": int, "metavar": "K", "help": "its columns before the numbers"},
    "decimal": {"choices": ("point", "comma"), "help": "its decimal mark"},
}


@dataclass(frozen=True)
class Source:
    """Where an array is. A command with several files gives the options of each a prefix."""

    path: Path
    variable: str | None = None
    skip_rows: int | None = None
    skip_columns: int | None = None
    decimal: str | None = None
    prefix: str = ""

    @staticmethod
    def add_arguments(parser: argparse.ArgumentParser, prefix: str = "") -> None:
        """Adds the options. Only those without a prefix are listed in the help."""
        group = parser.add_argument_group("where a file is ambiguous")
        for name, settings in _OPTIONS.items():
            hidden: dict[str, Any] = {"help": argparse.SUPPRESS} if prefix else {}
            group.add_argument(f"--{prefix}{name}", **settings | hidden)

    @classmethod
    def from_arguments(cls, path: Path, arguments: argparse.Namespace, prefix: str = "") -> Self:
        """The file with the options that `add_arguments` added."""
        values = [getattr(arguments, (prefix + name).replace("-", "_")) for name in _OPTIONS]
        variable, skip_rows, skip_columns, decimal = values
        for name, value in zip(_OPTIONS, values, strict=True):
            if isinstance(value, int) and value < 0:
                raise ValueError(f"--{prefix}{name} is {value}, but must not be negative")
        return cls(path, variable, skip_rows, skip_columns, decimal, prefix)

    def option(self, name: str) -> str:
        """An option as the user would type it for this file."""
        return f"--{self.prefix}{name}"
