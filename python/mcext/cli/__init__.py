"""The `mcext` command. Each subcommand is a module with `add_arguments` and `run`."""

import argparse
import sys
from collections.abc import Sequence
from importlib import import_module

from mcext._base.text import printable

COMMANDS = {
    "demo": "estimate a small model's values, and minimise a function",
    "predict": "estimate a policy's values in an environment",
    "control": "learn a table of actions for an environment",
    "evaluate": "estimate from a log what new policies would earn",
    "improve": "find the best policy that a log supports",
    "minimize": "minimise a Python function, or the number that a program prints",
    "show": "show the progress and the best trials of a checkpoint",
    "search": "train a network with an evolution strategy",
    "config": "print the versions, the build and the CPU level",
}


def main(argv: Sequence[str] | None = None) -> int:
    """Run one subcommand and return the exit status."""
    words = sys.argv[1:] if argv is None else argv
    arguments = _parser(words[0] if words else None).parse_args(words)
    try:
        return arguments.run(arguments) or 0
    except (ValueError, TypeError, OSError, ImportError, MemoryError) as error:
        message = "\n".join(
            map(printable, [*str(error).split("\n"), *getattr(error, "__notes__", ())])
        )
        print(f"mcext {arguments.command}: {message}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130


def _parser(chosen: str | None) -> argparse.ArgumentParser:
    """Only the chosen subcommand is imported, since each loads a part of mcext."""
    parser = argparse.ArgumentParser(
        prog="mcext", description="Monte-Carlo reinforcement learning and evolution strategies."
    )
    commands = parser.add_subparsers(dest="command", required=True)
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary)
        if name == chosen:
            module = import_module(f"{__name__}.{name}")
            command.description = module.__doc__
            module.add_arguments(command)
            command.set_defaults(run=module.run)
    return parser
