"""The `alista-fast` command. Each subcommand is a module with `add_arguments` and `run`."""

import argparse
import sys
from collections.abc import Sequence
from typing import Any

_COMMANDS: tuple[Any, ...] = ()


def main(argv: Sequence[str] | None = None) -> int:
    """Runs one subcommand, and returns the exit status."""
    parser = argparse.ArgumentParser(prog="alista-fast", description="Fast sparse recovery.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for module in _COMMANDS:
        name = module.__name__.rpartition(".")[2]
        command = commands.add_parser(name, help=module.__doc__, description=module.__doc__)
        module.add_arguments(command)
        command.set_defaults(run=module.run)
    arguments = parser.parse_args(argv)
    try:
        arguments.run(arguments)
    except (OSError, TypeError, ValueError) as error:
        print("alista-fast: error:", " ".join(str(error).split()), file=sys.stderr)
        return 1
    return 0
