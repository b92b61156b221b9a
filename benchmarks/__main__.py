"""Measure the speed and accuracy that the manual cites."""

import argparse
import sys
from importlib import import_module
from types import ModuleType

# Each command is a module with `add_arguments(parser)` and `main(args)`.
_COMMANDS = {
    "speed": "time core functions against their peers",
    "quality": "reproduce the accuracy figures of the method chapters",
    "calibration": "measure the size and power of every significance test",
    "scaling": "measure the time and memory of every public function at several sizes",
    "pages": "time every page, tab and lab in Chromium",
    "load": "simulate a class of 30 on one server",
}


def parse_command(arguments: list[str]) -> tuple[ModuleType, argparse.Namespace]:
    """Return the module of the command that ``arguments`` name, and its parsed options."""
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    subparsers = parser.add_subparsers(dest="command", required=True)
    for name, summary in _COMMANDS.items():
        subparsers.add_parser(name, help=summary, add_help=False)
    # Only the chosen command is imported, so that `speed` runs without Playwright.
    args, command_arguments = parser.parse_known_args(arguments)
    command = import_module(f"benchmarks.{args.command}")
    command_parser = argparse.ArgumentParser(
        f"{parser.prog} {args.command}", description=command.__doc__
    )
    command.add_arguments(command_parser)
    return command, command_parser.parse_args(command_arguments)


if __name__ == "__main__":
    command, args = parse_command(sys.argv[1:])
    command.main(args)
