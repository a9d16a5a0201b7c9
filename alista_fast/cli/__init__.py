"""The `alista-fast` command. Each subcommand is a module with `add_arguments` and `run`."""

import argparse
import signal
import sys
import warnings
from collections.abc import Sequence
from typing import Any, NoReturn

from alista_fast.cli import decode, demo, denoise, fit, info

_COMMANDS: tuple[Any, ...] = (fit, decode, denoise, demo, info)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise argparse.ArgumentError(None, f"{message}; see `{self.prog} --help`")


def main(argv: Sequence[str] | None = None) -> int:
    """Runs one subcommand, and returns the exit status."""
    parser = _Parser(prog="alista-fast", description="Fast sparse recovery.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for module in _COMMANDS:
        name = module.__name__.rpartition(".")[2]
        command = commands.add_parser(name, help=module.__doc__, description=module.__doc__)
        module.add_arguments(command)
        command.set_defaults(run=module.run)
    # Being terminated then removes a partial output, as Ctrl-C does.
    on_terminate = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        arguments = parser.parse_args(argv)
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: _say("warning", str(message))
            arguments.run(arguments)
    except argparse.ArgumentError as error:
        return _fail(str(error), 2)
    except KeyboardInterrupt:
        return _fail("interrupted", 130)
    except (ImportError, MemoryError, OSError, RuntimeError, TypeError, ValueError) as error:
        return _fail(str(error) or type(error).__name__, 1)
    finally:
        signal.signal(signal.SIGTERM, on_terminate)
    return 0


def _say(kind: str, message: str) -> None:
    print(f"alista-fast: {kind}:", *message.split(), file=sys.stderr)


def _fail(message: str, status: int) -> int:
    _say("error", message)
    return status
